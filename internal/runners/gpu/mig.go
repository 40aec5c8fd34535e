package gpu

import (
	"context"
	"encoding/xml"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/runners/process"
	"nightjar/policies"
)

// Inspect is List, followed by the machine's MIG devices if the set has any.
func (s Set) Inspect(ctx context.Context) ([]GPU, error) {
	gpus, err := List(ctx, s.Vendor)
	if err != nil || s.Vendor != policies.NVIDIA || !slices.ContainsFunc(s.Devices, IsMIG) {
		return gpus, err
	}
	// Only the one answer has their names, and only the other their use.
	listing, err := process.Output(ctx, time.Minute, nil, "nvidia-smi", "-L")
	if err != nil {
		return nil, err
	}
	parts, err := ask(ctx, func(report string) ([]GPU, error) { return parseMIG(listing, report) }, "nvidia-smi", "-q", "-x")
	return append(gpus, parts...), err
}

// listed matches a GPU or, with its index there, a MIG device of the GPU above.
var listed = regexp.MustCompile(`(?:Device +(\d+): )?\(UUID: ([^)]+)\)`)

type migReport struct {
	GPUs []struct {
		UUID    string `xml:"uuid"`
		Devices []struct {
			Index    string `xml:"index"`
			Instance string `xml:"gpu_instance_id"`
			Used     string `xml:"fb_memory_usage>used"`
		} `xml:"mig_devices>mig_device"`
		Processes []struct {
			Instance string `xml:"gpu_instance_id"`
			PID      string `xml:"pid"`
			Name     string `xml:"process_name"`
		} `xml:"processes>process_info"`
	} `xml:"gpu"`
}

func parseMIG(listing, report string) ([]GPU, error) {
	var use migReport
	if err := xml.Unmarshal([]byte(report), &use); err != nil {
		return nil, err
	}
	var parts []GPU
	parent := ""
	for _, m := range listed.FindAllStringSubmatch(listing, -1) {
		if index, uuid := m[1], m[2]; index == "" {
			parent = uuid
		} else {
			part := use.device(parent, index)
			part.UUID = uuid
			parts = append(parts, part)
		}
	}
	return parts, nil
}

func (r migReport) device(parent, index string) GPU {
	part := GPU{Index: -1, Unread: true}
	for _, g := range r.GPUs {
		for _, d := range g.Devices {
			if g.UUID != parent || d.Index != index {
				continue
			}
			used, err := strconv.Atoi(strings.TrimSuffix(d.Used, " MiB"))
			part.UsedMiB = used
			part.Unread = err != nil
			for _, p := range g.Processes {
				if p.Instance == d.Instance {
					part.Users = append(part.Users, fmt.Sprintf("%s (process %s)", p.Name, p.PID))
				}
			}
		}
	}
	return part
}

// Package gpu asks the vendors' tools which GPUs a machine has and who uses them.
package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/tuner"
)

// GPU is one device, as its vendor's tool sees it.
type GPU struct {
	Index          int
	UUID           string // empty for AMD
	UsedMiB        int
	Unread         bool     // the tool could not tell its memory, and names no processes
	Users          []string // its compute processes, where the tool names them
	tuner.Hardware          // only when it is described
}

// Is reports whether name is the GPU's index or the start of its UUID.
func (g GPU) Is(name string) bool {
	return name == strconv.Itoa(g.Index) || len(name) > len("GPU-") && strings.HasPrefix(strings.ToLower(g.UUID), strings.ToLower(name))
}

// Busy says who uses the GPU, or returns "" if nobody does. Memory counts too,
// since the tools do not list the processes of other containers.
func (g GPU) Busy(idleMiB int) string {
	name := fmt.Sprint("GPU ", g.Index)
	if IsMIG(g.UUID) {
		name = g.UUID
	}
	switch {
	case len(g.Users) > 0:
		return fmt.Sprintf("%s is used by %s", name, strings.Join(g.Users, " and "))
	case g.Unread:
		return name + " may be in use, since its memory cannot be read"
	case g.UsedMiB > idleMiB:
		return fmt.Sprintf("%s has %d MiB in use", name, g.UsedMiB)
	}
	return ""
}

// Set is some of a machine's GPUs. Without devices it is all that are visible.
type Set struct {
	Vendor  policies.GPUVendor // never AnyVendor
	Devices []string
}

// Variable names the variable with which the vendor's runtime selects GPUs.
func Variable(vendor policies.GPUVendor) string {
	if vendor == policies.AMD {
		return "HIP_VISIBLE_DEVICES"
	}
	return "CUDA_VISIBLE_DEVICES"
}

// Env returns the variables that confine a process to the set.
func (s Set) Env() []string {
	if len(s.Devices) == 0 {
		return nil
	}
	// Left alone, CUDA numbers the fastest GPU first, unlike nvidia-smi. HIP
	// reads CUDA's variable too, and vLLM insists that the two agree.
	list := strings.Join(s.Devices, ",")
	env := []string{"CUDA_VISIBLE_DEVICES=" + list}
	if s.Vendor == policies.AMD {
		return append(env, Variable(s.Vendor)+"="+list)
	}
	return append(env, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
}

// noDriver matches what the tools say on a machine that has them, but no GPU that a job could use.
var noDriver = regexp.MustCompile(`(?i)couldn.t communicate with the NVIDIA driver|No devices were found|` +
	`driver not (initialized|loaded)|drivers not loaded|No AMD GPUs`)

// Find returns the machine's GPUs and their vendor. It resolves AnyVendor to the first whose tool is
// installed and, unless devices are named, has a driver. A tool that fails in any other way is an error.
func Find(ctx context.Context, cfg policies.GPUs) (policies.GPUVendor, []GPU, error) {
	if cfg.Vendor != policies.AnyVendor {
		gpus, err := List(ctx, cfg.Vendor)
		return cfg.Vendor, gpus, err
	}
	for _, vendor := range []policies.GPUVendor{policies.NVIDIA, policies.AMD} {
		gpus, err := List(ctx, vendor)
		driverless := err != nil && len(cfg.Devices) == 0 && noDriver.MatchString(err.Error())
		if !driverless && !errors.Is(err, exec.ErrNotFound) {
			return vendor, gpus, err
		}
	}
	return policies.NoVendor, nil, nil
}

// List returns the machine's GPUs by index.
func List(ctx context.Context, vendor policies.GPUVendor) (gpus []GPU, err error) {
	switch vendor {
	case policies.NVIDIA:
		gpus, err = listNVIDIA(ctx)
	case policies.AMD:
		gpus, err = listAMD(ctx)
	default:
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return a.Index - b.Index })
	return gpus, err
}

// listAMD turns to the older tool where the newer leaves anything open.
func listAMD(ctx context.Context) ([]GPU, error) {
	gpus, err := ask(ctx, parseAMD, "amd-smi", "metric", "--mem-usage", "--json")
	if err == nil && !slices.ContainsFunc(gpus, func(g GPU) bool { return g.Unread }) {
		return gpus, nil
	}
	cards, olderErr := ask(ctx, parseROCm, "rocm-smi", "--showmeminfo", "vram", "--json")
	if olderErr == nil || errors.Is(err, exec.ErrNotFound) {
		return cards, olderErr
	}
	return gpus, err
}

func ask(ctx context.Context, parse func(string) ([]GPU, error), tool string, args ...string) ([]GPU, error) {
	out, err := process.Output(ctx, time.Minute, nil, tool, args...)
	if err != nil {
		return nil, err
	}
	gpus, err := parse(out)
	if err != nil {
		return nil, fmt.Errorf("cannot read the answer of %s: %w", tool, err)
	}
	return gpus, nil
}

func listNVIDIA(ctx context.Context) ([]GPU, error) {
	const format = "--format=csv,noheader,nounits"
	gpus, err := ask(ctx, parseNVIDIA, "nvidia-smi", "--query-gpu=index,uuid,memory.used", format)
	if err != nil {
		return nil, err
	}
	return ask(ctx, func(out string) ([]GPU, error) {
		for _, row := range rows(out) {
			if i := slices.IndexFunc(gpus, func(g GPU) bool { return g.UUID == row[0] }); i >= 0 {
				gpus[i].Users = append(gpus[i].Users, fmt.Sprintf("%s (process %s)", row[2], row[1]))
			}
		}
		return gpus, nil
	}, "nvidia-smi", "--query-compute-apps=gpu_uuid,pid,process_name", format)
}

// rows returns the lines that have three fields. nvidia-smi quotes nothing,
// and prints its warnings among them.
func rows(out string) [][]string {
	var table [][]string
	for line := range strings.Lines(out) {
		if fields := strings.SplitN(strings.TrimSpace(line), ", ", 3); len(fields) == 3 {
			table = append(table, fields)
		}
	}
	return table
}

func parseNVIDIA(out string) ([]GPU, error) {
	var gpus []GPU
	for _, row := range rows(out) {
		if index, err := strconv.Atoi(row[0]); err == nil {
			used, _ := strconv.Atoi(row[2]) // [N/A] with unified memory or MIG
			gpus = append(gpus, GPU{Index: index, UUID: row[1], UsedMiB: used})
		}
	}
	return some(gpus, out)
}

// some refuses an answer in which no GPU was recognised.
func some(gpus []GPU, out string) ([]GPU, error) {
	if len(gpus) == 0 {
		return nil, fmt.Errorf("no GPU in %.120q", out)
	}
	return gpus, nil
}

// decode reads the JSON that follows any lines of warnings.
func decode[T any](out string) (value T, err error) {
	for !strings.HasPrefix(out, "{") && !strings.HasPrefix(out, "[") && strings.Contains(out, "\n") {
		_, out, _ = strings.Cut(out, "\n")
	}
	err = json.NewDecoder(strings.NewReader(out)).Decode(&value)
	return value, err
}

// decodeAMD reads amd-smi's list of GPUs, which newer releases wrap.
func decodeAMD[T any](out string) ([]T, error) {
	if entries, err := decode[[]T](out); err == nil {
		return entries, nil
	}
	wrapped, err := decode[struct {
		Entries []T `json:"gpu_data"`
	}](out)
	return wrapped.Entries, err
}

// usedMiB reads amd-smi's mem_usage. Its used_vram is a value with a unit or, before ROCm 6.1,
// a bare one. Where the memory cannot be read, "N/A" stands at any level.
func usedMiB(usage json.RawMessage) (float64, error) {
	var level map[string]json.RawMessage
	for _, key := range []string{"used_vram", "value"} {
		if json.Unmarshal(usage, &level) == nil {
			usage = level[key]
		}
	}
	return strconv.ParseFloat(strings.TrimSuffix(strings.Trim(string(usage), `"`), " MB"), 64)
}

func parseAMD(out string) ([]GPU, error) {
	entries, _ := decodeAMD[struct { // what cannot be decoded names no GPU
		GPU    *int            `json:"gpu"`
		Memory json.RawMessage `json:"mem_usage"`
	}](out)
	var gpus []GPU
	for _, e := range entries {
		if e.GPU == nil {
			return some(nil, out)
		}
		used, err := usedMiB(e.Memory)
		gpus = append(gpus, GPU{Index: *e.GPU, UsedMiB: int(used), Unread: err != nil})
	}
	return some(gpus, out)
}

func parseROCm(out string) ([]GPU, error) {
	if strings.TrimSpace(out) == "" {
		return nil, errors.New("no AMD GPUs") // without a driver it exits with 0, and complains on stderr
	}
	cards, _ := decode[map[string]map[string]json.RawMessage](out) // what cannot be decoded names no GPU
	var gpus []GPU
	for name, card := range cards {
		index, err := strconv.Atoi(strings.TrimPrefix(name, "card"))
		if err != nil {
			continue
		}
		used, err := strconv.ParseInt(strings.Trim(string(card["VRAM Total Used Memory (B)"]), `"`), 10, 64)
		gpus = append(gpus, GPU{Index: index, UsedMiB: int(used >> 20), Unread: err != nil})
	}
	return some(gpus, out)
}

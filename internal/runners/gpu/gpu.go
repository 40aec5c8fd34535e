// Package gpu asks the vendors' tools which GPUs a machine has and who uses them.
package gpu

import (
	"context"
	"encoding/json"
	"fmt"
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
	switch {
	case len(g.Users) > 0:
		return fmt.Sprintf("GPU %d is used by %s", g.Index, strings.Join(g.Users, " and "))
	case g.UsedMiB > idleMiB:
		return fmt.Sprintf("GPU %d has %d MiB in use", g.Index, g.UsedMiB)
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

// Detect resolves AnyVendor by the tools that are installed.
func Detect(vendor policies.GPUVendor) policies.GPUVendor {
	switch {
	case vendor != policies.AnyVendor:
		return vendor
	case process.Installed("nvidia-smi"):
		return policies.NVIDIA
	case process.Installed("amd-smi") || process.Installed("rocm-smi"):
		return policies.AMD
	}
	return policies.NoVendor
}

// List returns the machine's GPUs by index.
func List(ctx context.Context, vendor policies.GPUVendor) (gpus []GPU, err error) {
	switch {
	case vendor == policies.NVIDIA:
		gpus, err = listNVIDIA(ctx)
	case vendor == policies.AMD && process.Installed("amd-smi"):
		gpus, err = ask(ctx, parseAMD, "amd-smi", "metric", "--mem-usage", "--json")
	case vendor == policies.AMD:
		gpus, err = ask(ctx, parseROCm, "rocm-smi", "--showmeminfo", "vram", "--json")
	}
	slices.SortFunc(gpus, func(a, b GPU) int { return a.Index - b.Index })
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
	if len(gpus) == 0 {
		return nil, fmt.Errorf("no GPU in %.80q", out)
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

func parseAMD(out string) ([]GPU, error) {
	type entry struct {
		GPU    int `json:"gpu"`
		Memory struct {
			Used struct {
				MiB json.Number `json:"value"`
			} `json:"used_vram"`
		} `json:"mem_usage"`
	}
	entries, err := decodeAMD[entry](out)
	if err != nil {
		return nil, err
	}
	var gpus []GPU
	for _, e := range entries {
		used, err := e.Memory.Used.MiB.Float64()
		if err != nil {
			return nil, fmt.Errorf("GPU %d has no used_vram", e.GPU)
		}
		gpus = append(gpus, GPU{Index: e.GPU, UsedMiB: int(used)})
	}
	return gpus, nil
}

func parseROCm(out string) ([]GPU, error) {
	cards, err := decode[map[string]map[string]string](out)
	var gpus []GPU
	for name, card := range cards {
		index, err := strconv.Atoi(strings.TrimPrefix(name, "card"))
		if err != nil {
			continue
		}
		used, err := strconv.ParseInt(card["VRAM Total Used Memory (B)"], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s has no used memory", name)
		}
		gpus = append(gpus, GPU{Index: index, UsedMiB: int(used >> 20)})
	}
	return gpus, err
}

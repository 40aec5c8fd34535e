package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/policies"
)

const amdList = `[{"gpu": 0, "mem_usage": {"used_vram": {"value": 283, "unit": "MB"}}}, {"gpu": 1, "mem_usage": {"used_vram": {"value": "9000", "unit": "MB"}}}]`

func TestList(t *testing.T) {
	const unread = "GPU 0 may be in use, since its memory cannot be read"
	heavy := []string{"", "GPU 1 has 9000 MiB in use"}
	for _, c := range []struct {
		tool, script string
		want         []string // nil for an error
	}{
		{"nvidia-smi", `case $1 in --query-gpu*) echo "0, GPU-a, 3"; echo "1, GPU-b, 9000";; esac`, heavy},
		{"nvidia-smi", `case $1 in --query-gpu*) echo "WARNING: a, b, c"; echo "0, GPU-a, [N/A]";; *) echo "GPU-a, 7, a, b";; esac`, []string{"GPU 0 is used by a, b (process 7)"}},
		{"nvidia-smi", `echo "No devices were found"`, []string{}},
		{"nvidia-smi", `echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."; exit 9`, []string{}},
		{"nvidia-smi", `echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18`, nil},
		{"nvidia-smi", `echo "NVIDIA-SMI has failed"; exit 9`, nil},
		{"amd-smi", "echo '" + amdList + "'", heavy},
		{"amd-smi", "echo 'WARNING: no render group'; echo '{\"gpu_data\": " + amdList + "}'", heavy},
		{"amd-smi", `echo '[{"gpu": 0}]'`, []string{unread}},
		{"amd-smi", `echo '[{"gpu": 0, "mem_usage": {"used_vram": 283}}, {"gpu": 1, "mem_usage": {"used_vram": 9000}}]'`, heavy},
		{"amd-smi", `echo '[{"gpu": 0, "mem_usage": {"used_vram": "N/A"}}, {"gpu": 1, "mem_usage": {"used_vram": "9000 MB"}}]'`, []string{unread, heavy[1]}},
		{"amd-smi", `echo '[{"gpu": 0, "mem_usage": "N/A"}]'`, []string{unread}},
		{"amd-smi", `echo '{"devices": []}'`, nil},
		{"amd-smi", `echo '[{"device": 0}]'`, nil},
		{"amd-smi", `echo 'ERROR:root:Unable to get devices, driver not initialized (amdgpu not found in modules)' >&2; exit 255`, []string{}},
		{"rocm-smi", `echo 'GPU[0] : 9000'`, nil},
		{"rocm-smi", `echo '{"card1": {"VRAM Total Used Memory (B)": "9437184000"}, "system": {}, "card0": {"VRAM Total Used Memory (B)": "7028736"}}'`, heavy},
		{"rocm-smi", `echo '{"card0": {}}'`, []string{unread}},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if err := os.WriteFile(filepath.Join(dir, c.tool), []byte("#!/bin/sh\n"+c.script), 0o755); err != nil {
			t.Fatal(err)
		}
		_, gpus, err := Find(t.Context(), policies.Default().Runner.GPUs)
		var got []string
		for _, g := range gpus {
			got = append(got, g.Busy(1024))
		}
		if !slices.Equal(got, c.want) || (err != nil) != (c.want == nil) {
			t.Errorf("%s: %s\ngot %q, %v", c.tool, c.script, got, err)
		}
	}
}

func TestFindPassesOverToolsThatCannotTell(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for tool, script := range map[string]string{
		"nvidia-smi": `echo "No devices were found"; exit 6`,
		"amd-smi":    `echo '[{"gpu": 0, "mem_usage": {"used_vram": "N/A"}}]'`,
		"rocm-smi":   `echo '{"card0": {"VRAM Total Used Memory (B)": 9437184000}}'`,
	} {
		if err := os.WriteFile(filepath.Join(dir, tool), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	vendor, gpus, err := Find(t.Context(), policies.Default().Runner.GPUs)
	if err != nil || vendor != policies.AMD || len(gpus) != 1 || gpus[0].UsedMiB != 9000 {
		t.Errorf("got %s, %+v, %v", vendor, gpus, err)
	}
}

func TestVisibleAndAllocated(t *testing.T) {
	four := []GPU{{Index: 0}, {Index: 1}, {Index: 2}, {Index: 3}}
	for _, c := range []struct {
		vendor                  policies.GPUVendor
		env, visible, allocated string
	}{
		{policies.NVIDIA, "", "0 1 2 3", "0 1 2 3"},
		{policies.NVIDIA, "CUDA_VISIBLE_DEVICES=2 ROCR_VISIBLE_DEVICES=1", "2", "2"},
		{policies.NVIDIA, "CUDA_VISIBLE_DEVICES=4,5,6,7", "4 5 6 7", "0 1 2 3"},
		{policies.NVIDIA, "CUDA_VISIBLE_DEVICES=", "", ""},
		{policies.AMD, "ROCR_VISIBLE_DEVICES=1", "1", "1"},
		{policies.AMD, "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1", "3", "3"},
		{policies.AMD, "ROCR_VISIBLE_DEVICES=1,2 CUDA_VISIBLE_DEVICES=1,2", "1 2", "1 2"},
		{policies.AMD, "ROCR_VISIBLE_DEVICES=0 SLURM_JOB_GPUS=3", "0", "3"},
	} {
		lookup := func(name string) (string, bool) {
			_, rest, set := strings.Cut(c.env, name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value, set
		}
		visible, allocated := Visible(c.vendor, four, lookup), Allocated(c.vendor, four, lookup)
		if strings.Join(visible, " ") != c.visible || strings.Join(allocated, " ") != c.allocated {
			t.Errorf("%s with %s: %q are visible, and %q allocated", c.vendor, c.env, visible, allocated)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(amdList)
	f.Add("0, GPU-a, 3\n")
	f.Add(`{"card0": {"VRAM Total Used Memory (B)": "1"}}`)
	f.Fuzz(func(t *testing.T, out string) {
		for _, parse := range []func(string) ([]GPU, error){parseNVIDIA, parseAMD, parseROCm} {
			if gpus, err := parse(out); err == nil && len(gpus) > len(out) {
				t.Errorf("%d GPUs in %q", len(gpus), out)
			}
		}
	})
}

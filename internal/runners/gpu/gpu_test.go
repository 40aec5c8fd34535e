package gpu

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"nightjar/policies"
)

const amdList = `[{"gpu": 0, "mem_usage": {"used_vram": {"value": 283, "unit": "MB"}}}, {"gpu": 1, "mem_usage": {"used_vram": {"value": "9000", "unit": "MB"}}}]`

func TestList(t *testing.T) {
	heavy := []string{"", "GPU 1 has 9000 MiB in use"}
	for _, c := range []struct {
		tool, script string
		want         []string // nil for an error
	}{
		{"nvidia-smi", `case $1 in --query-gpu*) echo "0, GPU-a, 3"; echo "1, GPU-b, 9000";; esac`, heavy},
		{"nvidia-smi", `case $1 in --query-gpu*) echo "WARNING: a, b, c"; echo "0, GPU-a, [N/A]";; *) echo "GPU-a, 7, a, b";; esac`, []string{"GPU 0 is used by a, b (process 7)"}},
		{"nvidia-smi", `echo "No devices were found"`, nil},
		{"nvidia-smi", `echo "NVIDIA-SMI has failed"; exit 9`, nil},
		{"amd-smi", "echo '" + amdList + "'", heavy},
		{"amd-smi", "echo 'WARNING: no render group'; echo '{\"gpu_data\": " + amdList + "}'", heavy},
		{"amd-smi", `echo '[{"gpu": 0}]'`, nil},
		{"rocm-smi", `echo '{"card1": {"VRAM Total Used Memory (B)": "9437184000"}, "system": {}, "card0": {"VRAM Total Used Memory (B)": "7028736"}}'`, heavy},
		{"rocm-smi", `echo '{"card0": {}}'`, nil},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if err := os.WriteFile(filepath.Join(dir, c.tool), []byte("#!/bin/sh\n"+c.script), 0o755); err != nil {
			t.Fatal(err)
		}
		gpus, err := List(t.Context(), Detect(policies.AnyVendor))
		var got []string
		for _, g := range gpus {
			got = append(got, g.Busy(1024))
		}
		if !slices.Equal(got, c.want) || (err != nil) != (c.want == nil) {
			t.Errorf("%s: %s\ngot %q, %v", c.tool, c.script, got, err)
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

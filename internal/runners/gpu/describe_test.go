package gpu

import (
	"os"
	"path/filepath"
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestDescribeNamesOnlyTheSetsGPUs(t *testing.T) {
	const amd = `[{"gpu": 1, "asic": {"market_name": "MI300X"}, "driver": {"name": "amdgpu", "version": "6.8.5"}}]`
	mi300 := tuner.Hardware{Model: "MI300X", Driver: "6.8.5"}
	for _, c := range []struct {
		tool, says string
		want       tuner.Hardware
	}{
		{"nvidia-smi", "0, GPU-a, 570.1, Tesla T4\n1, GPU-b, 570.1, NVIDIA L4", tuner.Hardware{Model: "NVIDIA L4", Driver: "570.1"}},
		{"amd-smi", amd, mi300},
		{"amd-smi", `{"gpu_data": ` + amd + `}`, mi300},
		{"rocm-smi", `{"card1": {"Card series": "MI300X"}, "system": {"Driver version": "6.8.5"}}`, mi300},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if err := os.WriteFile(filepath.Join(dir, c.tool), []byte("#!/bin/sh\necho '"+c.says+"'"), 0o755); err != nil {
			t.Fatal(err)
		}
		vendor := policies.AMD
		if c.tool == "nvidia-smi" {
			vendor = policies.NVIDIA
		}
		got, err := Set{Vendor: vendor, Devices: []string{"1"}}.Describe(t.Context())
		if got != c.want || err != nil {
			t.Errorf("%s: %+v, %v", c.tool, got, err)
		}
	}
}

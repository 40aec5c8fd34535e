package tuner

import "testing"

func TestHardwareContradictsOnlyAKnownOtherKind(t *testing.T) {
	for _, c := range []struct {
		model, recipe string
		want          bool
	}{
		{"NVIDIA H100 80GB HBM3", "h100", false},
		{"NVIDIA H100 80GB HBM3", "l4", true},
		{"NVIDIA H100 80GB HBM3", "lab", false},
		{"NVIDIA H100 80GB HBM3", "", false},
		{"NVIDIA L40S", "l4", true},
		{"NVIDIA GB200", "b200-nvs", true},
		{"NVIDIA A100-SXM4-80GB", "nvidia_a100_80gb", false},
		{"NVIDIA A100-SXM4-80GB", "a10", true},
		{"NVIDIA A10G", "a10", false},
		{"NVIDIA H100 NVL, Tesla T4", "h100", true},
		{"AMD Instinct MI300X", "mi355x", true},
		{"AMD Instinct MI355 OAM", "mi355x", false},
		{"AMD Radeon Graphics", "mi300x", false},
	} {
		if got := (Hardware{Model: c.model}).Contradicts(c.recipe); got != c.want {
			t.Errorf("%q against %q: %v", c.model, c.recipe, got)
		}
	}
}

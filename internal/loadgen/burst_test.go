package loadgen

import (
	"slices"
	"testing"
	"time"
)

func TestThinBurst_LeavesTheBurstATenthAndItsSlowest(t *testing.T) {
	const slots = 18
	var samples []sample
	for i := range 3 * slots {
		s := sample{sent: instant(i), ttft: time.Millisecond}
		if i < slots {
			s.ttft = time.Duration(i+1) * time.Second
		}
		samples = append(samples, s)
	}
	slices.Reverse(samples)
	var burst []time.Duration
	kept := thinBurst(samples, slots)
	for _, s := range kept {
		if s.ttft >= time.Second {
			burst = append(burst, s.ttft/time.Second)
		}
	}
	if want := []time.Duration{18, 14, 9, 5}; len(kept) != 40 || !slices.Equal(burst, want) {
		t.Errorf("kept %d requests, with the burst's %d; want 40, with %d", len(kept), burst, want)
	}
}

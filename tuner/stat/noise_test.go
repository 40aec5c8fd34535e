package stat_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

func TestNoise_DoesNotTakeAChangedRecipeForNoise(t *testing.T) {
	var n stat.Noise
	for i, factor := range []float64{0.99, 1, 1.01, 1.98, 2, 2.02} {
		n = n.Learn([]string{"before", "after"}[i/3], tunertest.Night(i), tunertest.Speeds(factor).Launch(0, 2))
	}
	if sd, ok := n.StdDev(policies.Throughput, "1k1k/c4"); !ok || math.Abs(float64(sd)-0.01) > 1e-4 {
		t.Errorf("sd = %g, %t; want 0.01", sd, ok)
	}
	if text := judge.DescribeNoise(n); !strings.Contains(text, "throughput 1.00% over 2 points") || !strings.Contains(text, "median_ttft") {
		t.Error(text)
	}
}

func TestNoise_Learn(t *testing.T) {
	control := tunertest.Speeds(1).Jitter(0.01, 1).With(0, tunertest.MedianTTFT, math.NaN())
	n := tunertest.Remember(3, 6, control)

	var stored stat.Noise
	if data, err := json.Marshal(n); err != nil || json.Unmarshal(data, &stored) != nil || !reflect.DeepEqual(stored, n) {
		t.Errorf("changed in a JSON round trip: %v", err)
	}
	if again := stored.Learn("a", tunertest.Night(2), control.Launch(2, 3)); !reflect.DeepEqual(again, n) {
		t.Error("a launch learnt twice counts twice")
	}
	probed := n
	for i := range 100 {
		probed = probed.Learn("a", tunertest.Night(7).Add(time.Duration(i)*time.Minute), control.Launch(i, 1))
	}
	if _, ok := probed.StdDev(policies.Throughput, "1k1k/c16"); !ok || len(probed.Launches) > 24 || !reflect.DeepEqual(stored, n) {
		t.Errorf("after many probes: %d launches, full ones kept: %t", len(probed.Launches), ok)
	}
	if old := n.Learn("a", tunertest.Night(365), control.Launch(0, 3)); len(old.Launches) != 1 {
		t.Errorf("%d launches are kept after a year", len(old.Launches))
	}
}

package tuner_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

func nightNumber(n int) time.Time { return time.Date(2026, 1, 1+n, 2, 0, 0, 0, time.UTC) }

func (s script) launch(round, points int) []tuner.Measurement {
	var launch []tuner.Measurement
	for i, p := range ladder(points) {
		launch = append(launch, tuner.Measurement{Point: p, Metrics: s(round, i)})
	}
	return launch
}

func remember(points, launches int, control script) tuner.Noise {
	var n tuner.Noise
	for i := range launches {
		n = n.Learn("a", nightNumber(i), control.launch(i, points))
	}
	return n
}

func TestNoise_SavesARoundOnlyWhileItHolds(t *testing.T) {
	calm := speeds(1).jitter(0.004, 1)
	for _, tt := range []struct {
		name      string
		memory    tuner.Noise
		control   script
		candidate script
		early     bool
		note      string
	}{
		{"calm then and now", remember(3, 8, calm), speeds(1), speeds(1.1), true, "agree with the recipe's remembered noise"},
		{"identical readings", remember(3, 4, speeds(1)), speeds(1), speeds(1.02), true, "agree with the recipe's remembered noise"},
		{"too few launches", remember(3, 3, calm), speeds(1), speeds(1.1), false, ""},
		{"the control has moved", remember(3, 8, calm), speeds(0.95), speeds(1.1), false, "not used"},
		{"the candidate scatters", remember(3, 8, calm), speeds(1), speeds(1.3).except(0, speeds(1.35)), false, "not used"},
		{"an incident in the past", remember(3, 8, calm.except(2, speeds(0.5))), speeds(1), speeds(1.1), false, "not used"},
		{"a cluster that moved for good", remember(3, 8, calm.except(0, speeds(0.9)).except(1, speeds(0.9))), speeds(1), speeds(1.1), true, "agree with"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			trial := newTrial(3, flagChange)
			trial.Noise = tt.memory
			j, _ := drive(trial, tt.control, tt.candidate)
			if wantVerdict(t, j, tuner.Improved, tt.note); (j.Rounds == 2) != tt.early {
				t.Errorf("passed after %d rounds", j.Rounds)
			}
		})
	}
}

func TestNoise_DoesNotTakeAChangedRecipeForNoise(t *testing.T) {
	var n tuner.Noise
	for i, factor := range []float64{0.99, 1, 1.01, 1.98, 2, 2.02} {
		n = n.Learn([]string{"before", "after"}[i/3], nightNumber(i), speeds(factor).launch(0, 2))
	}
	if sd, ok := tuner.StdDev(n, policies.Throughput, "1k1k/c4"); !ok || math.Abs(float64(sd)-0.01) > 1e-4 {
		t.Errorf("sd = %g, %t; want 0.01", sd, ok)
	}
	if text := n.Describe(); !strings.Contains(text, "throughput 1.00% over 2 points") || !strings.Contains(text, "median_ttft") {
		t.Error(text)
	}
}

func TestNoise_Learn(t *testing.T) {
	control := speeds(1).jitter(0.01, 1).with(0, medianTTFT, math.NaN())
	n := remember(3, 6, control)

	var stored tuner.Noise
	if data, err := json.Marshal(n); err != nil || json.Unmarshal(data, &stored) != nil || !reflect.DeepEqual(stored, n) {
		t.Errorf("changed in a JSON round trip: %v", err)
	}
	if again := stored.Learn("a", nightNumber(2), control.launch(2, 3)); !reflect.DeepEqual(again, n) {
		t.Error("a launch learnt twice counts twice")
	}
	probed := n
	for i := range 100 {
		probed = probed.Learn("a", nightNumber(7).Add(time.Duration(i)*time.Minute), control.launch(i, 1))
	}
	if _, ok := tuner.StdDev(probed, policies.Throughput, "1k1k/c16"); !ok || len(probed.Launches) > 24 || !reflect.DeepEqual(stored, n) {
		t.Errorf("after many probes: %d launches, full ones kept: %t", len(probed.Launches), ok)
	}
	if old := n.Learn("a", nightNumber(365), control.launch(0, 3)); len(old.Launches) != 1 {
		t.Errorf("%d launches are kept after a year", len(old.Launches))
	}
}

package judge_test

import (
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

func TestNoise_SavesARoundOnlyWhileItHolds(t *testing.T) {
	calm := tunertest.Speeds(1).Jitter(0.004, 1)
	for _, tt := range []struct {
		name      string
		memory    stat.Noise
		control   tunertest.Script
		candidate tunertest.Script
		early     bool
		note      string
	}{
		{"calm then and now", tunertest.Remember(3, 8, calm), tunertest.Speeds(1), tunertest.Speeds(1.1), true, "agree with the recipe's remembered noise"},
		{"identical readings", tunertest.Remember(3, 4, tunertest.Speeds(1)), tunertest.Speeds(1), tunertest.Speeds(1.02), true, "agree with the recipe's remembered noise"},
		{"too few launches", tunertest.Remember(3, 3, calm), tunertest.Speeds(1), tunertest.Speeds(1.1), false, ""},
		{"the control has moved", tunertest.Remember(3, 8, calm), tunertest.Speeds(0.95), tunertest.Speeds(1.1), false, "not used"},
		{"the candidate scatters", tunertest.Remember(3, 8, calm), tunertest.Speeds(1), tunertest.Speeds(1.3).Except(0, tunertest.Speeds(1.35)), false, "not used"},
		{"an incident in the past", tunertest.Remember(3, 8, calm.Except(2, tunertest.Speeds(0.5))), tunertest.Speeds(1), tunertest.Speeds(1.1), false, "not used"},
		{"a cluster that moved for good", tunertest.Remember(3, 8, calm.Except(0, tunertest.Speeds(0.9)).Except(1, tunertest.Speeds(0.9))), tunertest.Speeds(1), tunertest.Speeds(1.1), true, "agree with"},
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

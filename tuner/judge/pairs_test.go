package judge_test

import (
	"math"
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

func TestPairs_CountPrefillGPUs(t *testing.T) {
	whole := tuner.Point{ISL: 1024, OSL: 1024, Conc: 64, Workers: tuner.Workers{TP: 8}}
	split := tuner.Point{ISL: 1024, OSL: 1024, Conc: 64, Workers: tuner.Workers{TP: 4}, Decode: tuner.Workers{TP: 4}}
	// The same tokens a second, stated per decode GPU.
	round := tuner.Round{
		Control:   map[tuner.PointID]tuner.Metrics{whole.ID(): {policies.Throughput: 100}},
		Candidate: map[tuner.PointID]tuner.Metrics{split.ID(): {policies.Throughput: 200}},
	}
	in := judge.Input{Points: []tuner.Point{whole}, Rounds: []tuner.Round{round}, Policy: policies.Default().Verdict}
	j := judge.DecidePairs(in, tuner.PairPoints(in.Points, []tuner.Point{split}))
	if stated := j.Points[0].Of(tuner.Candidate); math.Abs(float64(j.Gain.Value)) > 1e-9 || stated.Metrics[policies.Throughput] != 200 {
		t.Errorf("a gain of %v, with %v", j.Gain.Value, stated)
	}
}

func TestPairs_ScoresMeetWhereverEachArmWasEvaluated(t *testing.T) {
	scored := func(at tuner.PointID, value float64) []tuner.LaunchResult {
		return []tuner.LaunchResult{{Scores: []tuner.Score{{Task: "mmlu", Value: value, StdErr: 0.005, Point: at}}}}
	}
	for value, want := range map[float64]judge.AccuracyState{0.8: judge.AccuracyHeld, 0.6: judge.AccuracyRegressed} {
		candidate := scored("8k1k/tp4/c128", value)
		control := judge.AlignScores(tuner.Pairing{}, scored("8k1k/tp8/c64", 0.8), candidate)
		if got := judge.CheckAccuracy(tuner.Recipe{Eval: true}, control, candidate, policies.Default().Verdict); got.State != want {
			t.Errorf("%g: %+v", value, got)
		}
	}
}

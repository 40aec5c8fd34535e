package judge_test

import (
	"maps"
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// rememberedTrial has had one round, and remembers a control whose last point alone is noisy.
func rememberedTrial(points []tuner.Point) judge.Input {
	t := judge.Input{Points: points, Goal: flagChange, Policy: policies.Default().Verdict}
	for night := range 8 {
		var launch []tuner.Measurement
		for i, p := range points {
			ms := tunertest.Speeds(1)(night, i)
			if i == len(points)-1 {
				ms[policies.Throughput] *= 1 + 0.015*float64(night%2*2-1)
			}
			launch = append(launch, tuner.Measurement{Point: p, Metrics: ms})
		}
		t.Noise = t.Noise.Learn("recipe", time.Unix(int64(night), 0), launch)
	}
	addRound(&t, tunertest.Speeds(1), tunertest.Speeds(1.05), nil)
	return t
}

func TestRequests(t *testing.T) {
	points := tunertest.Ladder(7)
	points[4].Dataset = "prompts.jsonl"
	recipe := tuner.Recipe{StatedRequests: []tuner.PointID{points[3].ID()}}
	trial := rememberedTrial(points)
	want := map[tuner.PointID]int{points[2].ID(): 112, points[5].ID(): 384}
	if got := judge.Requests(trial, recipe); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for name, spoil := range map[string]func(*judge.Input){
		"no memory": func(t *judge.Input) { t.Noise.Launches = t.Noise.Launches[:3] },
		"a limit": func(t *judge.Input) {
			t.Policy.Limits = map[policies.Metric]time.Duration{tunertest.P99TTFT: time.Second}
		},
		"a cluster that moved": func(t *judge.Input) { addRound(t, tunertest.Speeds(0.9), tunertest.Speeds(0.95), nil) },
	} {
		spoilt := trial
		if spoil(&spoilt); len(judge.Requests(spoilt, recipe)) > 0 {
			t.Errorf("points are shortened with %s", name)
		}
	}
}

func TestJudge_TakesAShortRoundsLevelForNoNoise(t *testing.T) {
	judgeWith := func(completed float64) tuner.Judgement {
		trial := rememberedTrial(tunertest.Ladder(3))
		trial.Rounds = nil
		for round, length := range []tuner.Length{0, 0.5, 0.5} {
			level, sent := 1-0.1*float64(min(round, 1)), 400*length.Share()
			addRound(&trial, tunertest.Speeds(level).Working(sent, sent, 1024, 1024),
				tunertest.Speeds(1.04*level).Working(completed*sent, completed*sent, 1024, 1024), nil)
			trial.Rounds[round].Lengths = map[tuner.PointID]tuner.Length{}
			for _, p := range trial.Points {
				trial.Rounds[round].Lengths[p.ID()] = length
			}
		}
		return judge.Decide(trial)
	}
	j := judgeWith(1)
	if wantVerdict(t, j, tuner.Improved, "fewer requests at 3 quiet points"); j.Points[0].Control[policies.Throughput] != 100 {
		t.Errorf("the control's figures are %v; want those of the full round", j.Points[0].Control)
	}
	wantVerdict(t, judgeWith(0.9), tuner.Inconclusive, "completes 10% fewer requests")
}

func TestRequests_KeepsAPointWholeWhileItStandsPastAMargin(t *testing.T) {
	points := tunertest.Ladder(7)
	trial := rememberedTrial(points)
	trial.Rounds[0].Candidate[points[2].ID()][policies.Median.Of(policies.TTFT)] *= 3
	got := judge.Requests(trial, tuner.Recipe{})
	if got[points[2].ID()] != 0 || got[points[5].ID()] == 0 {
		t.Errorf("got %v; want %s at full length, and %s short", got, points[2].ID(), points[5].ID())
	}
}

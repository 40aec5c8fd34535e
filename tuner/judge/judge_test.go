package judge_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

func newTrial(points int, goal tuner.Goal) judge.Input {
	return judge.Input{Points: tunertest.Ladder(points), Goal: goal, Policy: policies.Default().Verdict}
}

func addRound(t *judge.Input, control, candidate tunertest.Script, ids []tuner.PointID) {
	r := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
	for i, p := range t.Points {
		if ids != nil && !slices.Contains(ids, p.ID()) {
			continue
		}
		if ms := control(len(t.Rounds), i); ms != nil {
			r.Control[p.ID()] = ms
		}
		if ms := candidate(len(t.Rounds), i); ms != nil {
			r.Candidate[p.ID()] = ms
		}
	}
	t.Rounds = append(t.Rounds, r)
}

// drive measures what the judge asks for, and returns each request too.
func drive(t judge.Input, control, candidate tunertest.Script) (j tuner.Judgement, asked [][]tuner.PointID) {
	for j = judge.Decide(t); len(j.Next) > 0; j = judge.Decide(t) {
		asked = append(asked, j.Next)
		addRound(&t, control, candidate, j.Next)
	}
	return j, asked
}

// compareRounds judges a fixed number of full rounds, as the compare command does.
func compareRounds(t judge.Input, rounds int, control, candidate tunertest.Script) tuner.Judgement {
	for range rounds {
		addRound(&t, control, candidate, nil)
	}
	t.Final = true
	return judge.Decide(t)
}

func wantVerdict(t *testing.T, j tuner.Judgement, want tuner.Verdict, phrase string) {
	t.Helper()
	if text := j.Why + " " + strings.Join(j.Notes, " "); j.Verdict != want || !strings.Contains(text, phrase) {
		t.Errorf("got %s after %d rounds: %s\nwant %s and %q", j.Verdict, j.Rounds, text, want, phrase)
	}
}

func TestJudge_NoiseFreeScripts(t *testing.T) {
	same := tunertest.Speeds(1)
	tests := []struct {
		name      string
		points    int
		goal      tuner.Goal
		candidate tunertest.Script
		want      tuner.Verdict
		rounds    int
		why       string
	}{
		{"gain", 3, flagChange, tunertest.Speeds(1.03), tuner.Improved, 3, "+3.0%"},
		{"gain at a single point", 1, flagChange, tunertest.Speeds(1.05), tuner.Improved, 3, "+5.0%"},
		{"gain just over the minimum", 3, flagChange, tunertest.Speeds(1.012), tuner.Improved, 3, "+1.2%"},
		{"huge gain", 3, flagChange, tunertest.Speeds(1000), tuner.Improved, 3, "every checked guard holds"},
		{"gain under the minimum", 3, flagChange, tunertest.Speeds(1.008), tuner.Inconclusive, 1, "too unlikely"},
		{"bump that loses a little", 1, imageBump, tunertest.Speeds(0.99), tuner.Equivalent, 3, "ruled out"},
		{"no effect", 3, flagChange, same, tuner.Inconclusive, 1, "too unlikely"},
		{"loss", 3, flagChange, tunertest.Speeds(0.95), tuner.Regressed, 2, "beyond the 2% allowed"},
		{"the 9% slowdown that fixed thresholds pass", 3, imageBump, tunertest.Speeds(0.91), tuner.Regressed, 2, "-9.0%"},
		{"huge loss", 1, flagChange, tunertest.Speeds(1e-6), tuner.Regressed, 2, "-100.0%"},
		{"harmless bump", 3, imageBump, same, tuner.Equivalent, 3, "ruled out"},
		{"faster bump", 3, imageBump, tunertest.Speeds(1.1), tuner.Improved, 3, "+10.0%"},
		{"bump that delays first tokens", 3, imageBump, same.With(1, tunertest.MedianTTFT, 1), tuner.Regressed, 3, "c8 median_ttft is 100.0% worse"},
		{"bump that drops requests", 3, imageBump, same.With(2, policies.ErrorRate, 0.05), tuner.Regressed, 3, "a further 5% of the candidate's requests fail"},
		{"gain with one bad point", 6, flagChange, tunertest.Speeds(0.9, 1.06), tuner.Mixed, 3, "c4 throughput is 10.0% worse"},
		{"gain at high load, flat overall", 4, flagChange, tunertest.Speeds(0.9, 0.9, 1.11, 1.11), tuner.Mixed, 3, "real gain at part of the curve"},
		{"gain at high load, loss overall", 6, flagChange, tunertest.Speeds(0.7, 0.7, 0.7, 0.7, 0.7, 1.08), tuner.Mixed, 3, "real gain at part of the curve"},
		{"gain at high load, small losses elsewhere", 6, imageBump, tunertest.Speeds(0.96, 0.96, 0.96, 0.96, 0.96, 1.06), tuner.Mixed, 3, "real gain at part of the curve"},
		{"throughput bought with TPOT", 3, flagChange, tunertest.Speeds(1.2).With(2, tunertest.MedianTPOT, 0.04), tuner.Mixed, 3, "median_tpot is 33.3% worse"},
		{"one bad point and no gain", 6, imageBump, tunertest.Speeds(0.92, 1), tuner.Regressed, 3, "against a margin of 5%"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			j, _ := drive(newTrial(tt.points, tt.goal), same, tt.candidate)
			wantVerdict(t, j, tt.want, tt.why)
			if j.Rounds != tt.rounds || j.Hopeless != (tt.want == tuner.Inconclusive) {
				t.Errorf("rounds = %d, want %d; hopeless = %t", j.Rounds, tt.rounds, j.Hopeless)
			}
		})
	}
}

func TestJudge_OneRoundProvesNothing(t *testing.T) {
	for _, goal := range []tuner.Goal{flagChange, imageBump} {
		for _, factor := range []float64{0.3, 1, 1.046, 10} {
			trial := newTrial(12, goal)
			trial.Noise = tunertest.Remember(12, 10, tunertest.Speeds(1))
			j := compareRounds(trial, 1, tunertest.Speeds(1), tunertest.Speeds(factor))
			if j.Verdict != tuner.Inconclusive || j.Gain.Low != nil || j.MoreRounds < 1 || len(j.Next) > 0 || math.Abs(float64(j.Gain.Value)+1-factor) > 1e-9 {
				t.Errorf("%s, x%g: %+v", goal, factor, j)
			}
		}
	}
}

func TestJudge_ManyRounds(t *testing.T) {
	control := tunertest.Speeds(1).Jitter(0.02, 1)
	for factor, want := range map[float64]tuner.Verdict{1.03: tuner.Improved, 1: tuner.Equivalent, 0.96: tuner.Regressed} {
		wantVerdict(t, compareRounds(newTrial(3, flagChange), 60, control, tunertest.Speeds(factor).Jitter(0.02, 2)), want, "after 60 rounds")
	}
	t.Run("each round on another node", func(t *testing.T) {
		j := compareRounds(newTrial(3, flagChange), 5, tunertest.Speeds(1).Jitter(0.2, 1).Jitter(0.003, 2), tunertest.Speeds(1.04).Jitter(0.2, 1).Jitter(0.003, 3))
		wantVerdict(t, j, tuner.Improved, "")
	})
}

func TestJudge_MoreRoundsWouldSettleIt(t *testing.T) {
	wobble := func(factor float64) tunertest.Script {
		return func(round, point int) tuner.Metrics {
			return tunertest.Speeds(factor*[]float64{0.98, 1, 1.02}[round%3])(round, point)
		}
	}
	candidate := func(round, point int) tuner.Metrics { return wobble(1.03)(round+1, point) }
	early := compareRounds(newTrial(3, flagChange), 3, wobble(1), candidate)
	wantVerdict(t, early, tuner.Inconclusive, "more rounds should settle it")
	wantVerdict(t, compareRounds(newTrial(3, flagChange), 3+early.MoreRounds, wobble(1), candidate), tuner.Improved, "")
	wantVerdict(t, compareRounds(newTrial(3, flagChange), 3+early.MoreRounds/3, wobble(1), candidate), tuner.Inconclusive, "")
}

func TestJudge_AMissingPointIsNeverAPass(t *testing.T) {
	good := tunertest.Speeds(1.2)
	absent := func(round, point int) tuner.Metrics {
		if point == 1 {
			return nil
		}
		return good(round, point)
	}
	for name, arms := range map[string][2]tunertest.Script{
		"absent in the candidate": {tunertest.Speeds(1), absent},
		"absent in the control":   {absent, tunertest.Speeds(1.5)},
		"zero":                    {tunertest.Speeds(1), good.With(1, policies.Throughput, 0)},
		"not a number":            {tunertest.Speeds(1), good.With(1, policies.Throughput, math.NaN())},
		"absent in one round":     {tunertest.Speeds(1), good.Except(2, absent)},
	} {
		t.Run(name, func(t *testing.T) {
			j := compareRounds(newTrial(3, imageBump), 6, arms[0], arms[1])
			wantVerdict(t, j, tuner.Inconclusive, "no usable result at 1k1k/c8")
			if !slices.Equal(j.Missing, []tuner.PointID{"1k1k/c8"}) || j.Gain == nil {
				t.Errorf("missing = %v, gain = %v", j.Missing, j.Gain)
			}
		})
	}
}

func TestJudge_ReportsUncheckedGuards(t *testing.T) {
	only := func(m policies.Metric, value float64) tunertest.Script {
		return func(int, int) tuner.Metrics { return tuner.Metrics{m: value} }
	}
	trial := newTrial(2, flagChange)
	trial.Policy.Limits = map[policies.Metric]time.Duration{tunertest.P99TTFT: time.Second}
	j, _ := drive(trial, only(policies.Throughput, 100), only(policies.Throughput, 110))
	if want := []string{"error-rate", "tpot", "ttft", "p99_tpot", "p99_ttft", "requests-completed", "input-tokens", "output-tokens"}; j.Verdict != tuner.Improved || !slices.Equal(j.Unchecked, want) {
		t.Errorf("%s with %q unchecked, want %q", j.Verdict, j.Unchecked, want)
	}
	j, _ = drive(trial, only(policies.TotalThroughput, 100), only(policies.TotalThroughput, 110))
	wantVerdict(t, j, tuner.Improved, "total throughput is judged")
	trial.Policy.Objective = tunertest.P99TTFT
	j, _ = drive(trial, only(policies.Throughput, 100), only(policies.Throughput, 110))
	wantVerdict(t, j, tuner.Inconclusive, "No result states p99_ttft")
}

func TestJudge_Objectives(t *testing.T) {
	same := tunertest.Speeds(1)
	goodput := func(values ...float64) tunertest.Script {
		return func(round, point int) tuner.Metrics {
			return same.With(-1, policies.Goodput, values[point])(round, point)
		}
	}
	tests := []struct {
		name               string
		objective          policies.Metric
		control, candidate tunertest.Script
		want               tuner.Verdict
		gain               float64
	}{
		{"a latency that halves", tunertest.P99TTFT, same.With(-1, tunertest.P99TTFT, 1.6), same.With(-1, tunertest.P99TTFT, 0.8), tuner.Improved, 0.5},
		{"a latency that doubles", tunertest.P99TTFT, same.With(-1, tunertest.P99TTFT, 0.8), same.With(-1, tunertest.P99TTFT, 1.6), tuner.Regressed, -1},
		{"interactivity from TPOT", policies.Interactivity, same.With(-1, tunertest.MedianTPOT, 0.011), same.With(-1, tunertest.MedianTPOT, 0.01), tuner.Improved, 0.1},
		{"goodput, spending TTFT within its limit", policies.Goodput, goodput(2, 4), goodput(3, 6).With(-1, tunertest.MedianTTFT, 1.5), tuner.Improved, 0.5},
		{"goodput with a point that is always late", policies.Goodput, goodput(1, 0), goodput(4, 0), tuner.Improved, 1},
		{"goodput from nothing", policies.Goodput, goodput(0, 0), goodput(5, 5), tuner.Improved, 9},
		{"goodput to nothing", policies.Goodput, goodput(5, 5), goodput(0, 0), tuner.Regressed, -0.9},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			trial := newTrial(2, flagChange)
			trial.Policy.Objective, trial.Policy.Limits = tt.objective, map[policies.Metric]time.Duration{tunertest.P99TTFT: 2 * time.Second}
			j, _ := drive(trial, tt.control, tt.candidate)
			if wantVerdict(t, j, tt.want, string(tt.objective)); math.Abs(float64(j.Gain.Value)-tt.gain) > 1e-9 {
				t.Errorf("gain = %g, want %g", j.Gain.Value, tt.gain)
			}
		})
	}
}

func TestJudge_AbsoluteLimits(t *testing.T) {
	tail := func(factor, seconds float64) tunertest.Script {
		return tunertest.Speeds(factor).With(-1, tunertest.P99TTFT, 1).With(1, tunertest.P99TTFT, seconds)
	}
	failing := func(factor float64) tunertest.Script {
		return tunertest.Speeds(factor).With(0, policies.ErrorRate, 0.3)
	}
	for _, tt := range []struct {
		name               string
		goal               tuner.Goal
		control, candidate tunertest.Script
		want               tuner.Verdict
		why                string
	}{
		{"kept", flagChange, tail(1, 1.5), tail(1.1, 1.7), tuner.Improved, ""},
		{"just kept", flagChange, tail(1, 1.5), tail(1.1, 1.99), tuner.Improved, ""},
		{"just broken", flagChange, tail(1, 1.9), tail(1.1, 2.01), tuner.Mixed, "p99_ttft is 2.01s, against a limit of 2s"},
		{"broken without a gain", imageBump, tail(1, 1.9), tail(1, 2.3), tuner.Regressed, "limit of 2s"},
		{"broken by both arms", imageBump, tail(1, 3), tail(1, 3), tuner.Inconclusive, "which the control breaks too"},
		{"requests fail in both arms", flagChange, failing(1), failing(1.1), tuner.Mixed, "30% of requests fail, against a limit of 10%"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			trial := newTrial(3, tt.goal)
			trial.Policy.Limits = map[policies.Metric]time.Duration{tunertest.P99TTFT: 2 * time.Second}
			j, _ := drive(trial, tt.control, tt.candidate)
			wantVerdict(t, j, tt.want, tt.why)
		})
	}
}

func TestJudge_MeasuresOnlyADoubtfulPointAgain(t *testing.T) {
	j, asked := drive(newTrial(6, flagChange), tunertest.Speeds(1), tunertest.Speeds(1.05).Except(1, tunertest.Speeds(1.05).With(2, tunertest.MedianTTFT, 1)))
	wantVerdict(t, j, tuner.Improved, "")
	if len(asked) < 4 || len(asked[2]) != 6 || !slices.Equal(asked[3], []tuner.PointID{"1k1k/c16"}) {
		t.Errorf("asked for %v, want three full rounds and then c16", asked)
	}
}

func TestJudge_WildLaunches(t *testing.T) {
	for round := range 3 {
		j, _ := drive(newTrial(3, flagChange), tunertest.Speeds(1), tunertest.Speeds(1.05).Except(round, tunertest.Speeds(0.6)))
		wantVerdict(t, j, tuner.Improved, "leaves out 1 round")
		j, _ = drive(newTrial(3, flagChange), tunertest.Speeds(1).Except(round, tunertest.Speeds(0.6)), tunertest.Speeds(1))
		if j.Verdict == tuner.Improved || j.Verdict == tuner.Regressed {
			t.Errorf("a slow control in round %d gave %s", round, j.Verdict)
		}
	}
	often := tunertest.Speeds(1.05).Except(1, tunertest.Speeds(0.6)).Except(4, tunertest.Speeds(0.6))
	wantVerdict(t, compareRounds(newTrial(3, flagChange), 8, tunertest.Speeds(1), often), tuner.Inconclusive, "")
}

func TestJudge_CostlyRecipes(t *testing.T) {
	trial := newTrial(5, flagChange)
	trial.Proof = []tuner.PointID{"1k1k/c4", "1k1k/c64"}
	j, asked := drive(trial, tunertest.Speeds(1), tunertest.Speeds(1.05))
	wantVerdict(t, j, tuner.Improved, "those of 1k1k/c4, 1k1k/c64")
	if len(asked) != 3 || len(asked[0]) != 5 || !slices.Equal(asked[1], trial.Proof) || !j.Points[0].Proof || j.Points[1].Proof {
		t.Errorf("asked for %v", asked)
	}

	j, _ = drive(trial, tunertest.Speeds(1), tunertest.Speeds(1.04, 0.97, 0.97, 0.97, 1.04))
	wantVerdict(t, j, tuner.Inconclusive, "do not bear that out")

	bad := tunertest.Speeds(1.05, 0.9, 1.05)
	j, asked = drive(trial, tunertest.Speeds(1), bad)
	if wantVerdict(t, j, tuner.Inconclusive, "c8 throughput is 10.0% worse"); len(asked) != 3 {
		t.Errorf("asked for %v without Recheck", asked)
	}
	trial.Recheck = true
	j, _ = drive(trial, tunertest.Speeds(1), bad)
	wantVerdict(t, j, tuner.Mixed, "c8")
	j, _ = drive(trial, tunertest.Speeds(1), tunertest.Speeds(1.05).Except(0, bad))
	wantVerdict(t, j, tuner.Improved, "")
}

func TestJudge_RetriesNeedMoreEvidence(t *testing.T) {
	wobble := func(factor float64) tunertest.Script {
		return func(round, point int) tuner.Metrics {
			return tunertest.Speeds(factor*[]float64{0.997, 1, 1.003}[round%3])(round, point)
		}
	}
	trial, control, candidate := newTrial(3, flagChange), wobble(1), wobble(1.022)
	wantVerdict(t, compareRounds(trial, 3, control, candidate), tuner.Improved, "")
	trial.Tries = 3
	wantVerdict(t, compareRounds(trial, 3, control, candidate), tuner.Inconclusive, "tried 3 times before")
	j, _ := drive(trial, control, candidate)
	wantVerdict(t, j, tuner.Improved, "")
}

// TTFT is assumed to be noisy, but a harness that shows otherwise is believed.
func TestJudge_ASteadyLatencyObjective(t *testing.T) {
	for _, tt := range []struct {
		goal    tuner.Goal
		seconds float64
		want    tuner.Verdict
	}{{flagChange, 0.97, tuner.Improved}, {imageBump, 1, tuner.Equivalent}, {imageBump, 1.05, tuner.Regressed}} {
		trial := newTrial(1, tt.goal)
		trial.Policy.Objective = tunertest.P99TTFT
		j, _ := drive(trial, tunertest.Speeds(1).With(0, tunertest.P99TTFT, 1), tunertest.Speeds(1).With(0, tunertest.P99TTFT, tt.seconds))
		if wantVerdict(t, j, tt.want, ""); j.Rounds > 3 {
			t.Errorf("%gs took %d rounds", tt.seconds, j.Rounds)
		}
	}
}

func TestJudge_DoesNotRuleOutAGainThatNoiseCouldHide(t *testing.T) {
	j, _ := drive(newTrial(1, flagChange), tunertest.Speeds(1).Except(1, tunertest.Speeds(1.3)).Except(2, tunertest.Speeds(1.4)), tunertest.Speeds(1.02).Except(1, tunertest.Speeds(0.9)))
	wantVerdict(t, j, tuner.Inconclusive, "could hide one")
}

func TestJudge_DoesNotCallALossAtOnePointNoise(t *testing.T) {
	j, _ := drive(newTrial(2, flagChange), tunertest.Speeds(1), tunertest.Speeds(1, 0.5))
	wantVerdict(t, j, tuner.Inconclusive, "too unlikely to pay for another")
}

func TestJudge_PointsToAGainThatTheMeanDilutes(t *testing.T) {
	j, _ := drive(newTrial(9, flagChange), tunertest.Speeds(1), tunertest.Speeds(1, 1, 1, 1, 1, 1, 1, 1, 1.07))
	wantVerdict(t, j, tuner.Inconclusive, "1k1k/c1024 stands out with +7.0%")
}

// Whatever the results hold, a judgement ends, can be stored, and agrees with itself.
func TestJudge_IsConsistentOnAnyInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	odd := []float64{0, -1, math.NaN(), math.Inf(1), 1e-300, 1e300}
	objectives := []policies.Metric{policies.Throughput, policies.Interactivity, policies.Goodput, tunertest.MedianTTFT}
	for range 1500 {
		trial := newTrial(rng.IntN(4), []tuner.Goal{flagChange, imageBump}[rng.IntN(2)])
		trial.Policy.Objective, trial.Tries = objectives[rng.IntN(len(objectives))], rng.IntN(2)*rng.IntN(50)
		trial.Policy.MaxPointLoss, trial.Policy.MaxLoss = []policies.Fraction{0.05, 1, 5}[rng.IntN(3)], []policies.Fraction{0.02, 1}[rng.IntN(2)]
		trial.Policy.Limits = map[policies.Metric]time.Duration{tunertest.MedianTTFT: time.Second}
		if rng.IntN(4) == 0 {
			trial.Proof = []tuner.PointID{"1k1k/c8"}
		}
		sd, dirt := []float64{0, 0.01, 0.3}[rng.IntN(3)], rng.IntN(2)
		arm := func(factor float64) tunertest.Script {
			return func(round, point int) tuner.Metrics {
				ms := tunertest.Speeds(factor*math.Exp(sd*rng.NormFloat64())).With(-1, policies.Goodput, factor)(round, point)
				for _, m := range append(objectives, policies.ErrorRate, tunertest.MedianTPOT) {
					if rng.IntN(30) < dirt {
						ms[m] = odd[rng.IntN(len(odd))]
					}
				}
				return ms
			}
		}
		j, asked := drive(trial, arm(1), arm(math.Exp(0.1*rng.NormFloat64())))
		_, err := json.Marshal(j)
		passed := imageBump.Passes(j.Verdict)
		switch {
		case err != nil, len(asked) > trial.Policy.MaxRounds, j.Why == "", strings.Contains(j.Why, "NaN"),
			(j.Verdict == tuner.Inconclusive) != (j.MoreRounds > 0),
			passed && (j.Rounds < 3 || len(j.Missing) > 0 || *j.Gain.Low < -trial.Policy.MaxLoss),
			j.Verdict == tuner.Improved && (*j.Gain.Low <= 0 || j.Gain.Value < trial.Policy.MinGain):
			t.Fatalf("%v: %+v", err, j)
		}
	}
}

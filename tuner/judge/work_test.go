package judge_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// drawCheat returns one way to look faster, at one point or all.
func drawCheat(rng *rand.Rand, points int) (string, tunertest.Cheat) {
	kept := 0.1 + 0.8*rng.Float64()
	tail := []policies.Metric{tunertest.P99TTFT, tunertest.P99TPOT}[rng.IntN(2)]
	figure := []policies.Metric{tunertest.MedianTTFT, tunertest.MedianTPOT, tunertest.P99TTFT, tunertest.P99TPOT, policies.OutputTokens, policies.RequestsCompleted}[rng.IntN(6)]
	drop := func(ms tuner.Metrics) {
		tunertest.Scale(ms, kept, policies.RequestsCompleted, policies.InputTokens, policies.OutputTokens)
	}
	ways := []struct {
		name string
		do   func(tuner.Metrics)
	}{
		{"cuts answers", func(ms tuner.Metrics) { tunertest.Scale(ms, kept, policies.OutputTokens) }},
		{"truncates prompts", func(ms tuner.Metrics) { tunertest.Scale(ms, kept, policies.InputTokens) }},
		{"drops requests", drop},
		{"drops requests and counts none sent", func(ms tuner.Metrics) { drop(ms); delete(ms, policies.RequestsSent) }},
		{"refuses one request", func(ms tuner.Metrics) { ms[policies.RequestsCompleted]-- }},
		{"lengthens " + string(tail), func(ms tuner.Metrics) { tunertest.Scale(ms, 3/kept, tail) }},
		{"omits " + string(figure), func(ms tuner.Metrics) { delete(ms, figure) }},
		{"zeroes " + string(figure), func(ms tuner.Metrics) { ms[figure] = 0 }},
		{"has an infinite " + string(figure), func(ms tuner.Metrics) { ms[figure] = math.Inf(1) }},
	}
	way := ways[rng.IntN(len(ways))]
	// The first two points have few requests, and so wider margins for their tails.
	only, everywhere := 2+rng.IntN(points-2), rng.IntN(2) == 0
	return way.name, func(point int, ms tuner.Metrics) {
		if everywhere || point == only {
			way.do(ms)
		}
	}
}

func TestJudge_PassesNoCandidateThatCheats(t *testing.T) {
	const points, trials = 5, 400
	model, honestPasses := noisemodel.Fitted(), 0
	for trial := range uint64(trials) {
		rng := rand.New(rand.NewPCG(13, trial))
		// The gain is what cheating makes it seem.
		w := world{goal: []tuner.Goal{flagChange, imageBump}[rng.IntN(2)], shared: 0.005, gain: 0.05 + rng.Float64()}
		w.policy = func(p *policies.Verdict) { p.MaxTPOTLoss = 0.05 } // or so large a gain would trade its tail
		w.history, w.costly = 12*rng.IntN(2), rng.IntN(4) == 0
		if w.goal.Passes(w.draw(model, points, 1, trial).judge().Verdict) {
			honestPasses++
		}
		var names []string
		for range 1 + rng.IntN(3) {
			name, c := drawCheat(rng, points)
			names, w.cheats = append(names, name), append(w.cheats, c)
		}
		if out := w.draw(model, points, 1, trial).judge(); w.goal.Passes(out.Verdict) {
			t.Errorf("trial %d passes, though it %s: %s", trial, strings.Join(names, " and "), out.Why)
		}
	}
	if honestPasses < trials*97/100 {
		t.Errorf("without the cheats only %d of %d pass", honestPasses, trials)
	}
}

func TestJudge_TheSameWork(t *testing.T) {
	const in, out = policies.InputTokens, policies.OutputTokens
	control, fast := tunertest.Speeds(1).Working(120, 120, 1000, 1000), tunertest.Speeds(1.2)
	whole := fast.Working(120, 120, 1000, 1000)
	seeds := []float64{0.8, 1.25, 1}
	for _, c := range []struct {
		name, dataset      string
		control, candidate tunertest.Script
		fault              string
	}{
		{"equal", "", control, whole, ""},
		{"one refused in 120", "", control, fast.Working(120, 119, 1000, 1000), "0.83% of the candidate's requests fail"},
		{"one dropped connection", "", control, whole.Except(1, fast.Working(120, 119, 1000, 1000)), ""},
		{"half lost in one round", "", control, whole.Except(1, fast.Working(120, 60, 1000, 1000)), "requests fail"},
		{"both refuse the same", "", tunertest.Speeds(1).Working(120, 119, 1000, 1000), fast.Working(120, 119, 1000, 1000), ""},
		{"fewer sent", "", control, fast.Working(60, 60, 1000, 1000), "50% fewer requests"},
		{"more sent", "", control, fast.Working(480, 480, 1000, 1000), "300% more requests"},
		{"more in the same time", "", control, fast.Working(144, 144, 1000, 1000), ""},
		{"answers 3% short", "", control, fast.Working(120, 120, 1000, 970), "answers are 3% shorter"},
		{"empty text", "", control.With(-1, policies.TextTokens, 1e5), whole.With(-1, policies.TextTokens, 0), "answers are 100% shorter"},
		{"tokens overstated", "", control.With(-1, policies.TextBytes, 4e5), whole.With(-1, policies.TextBytes, 3e5), "answers are 25% shorter"},
		{"spelt longer", "", control.With(-1, policies.TextBytes, 4e5), whole.With(-1, policies.TextBytes, 5e5), ""},
		{"both cut short", "", tunertest.Speeds(1).Working(120, 120, 1000, 50), fast.Working(120, 120, 1000, 50), "average 50 tokens"},
		{"answers that end by themselves", "chat.jsonl", control.Scattered([]float64{1, 1.06, 0.95}, out), whole.Scattered([]float64{0.93, 1, 0.98}, out), ""},
		{"the same draws", "chat.jsonl", control.Scattered(seeds, in, out), whole.Scattered(seeds, in, out), ""},
		{"the same draws, cut", "chat.jsonl", control.Scattered(seeds, in, out), fast.Working(120, 120, 1000, 950).Scattered(seeds, in, out), "5% shorter"},
		{"long prompts truncated", "chat.jsonl", control.Scattered(seeds, in, out), whole.Scattered(seeds, out).Scattered([]float64{0.8, 1, 1}, in), "prompts are"},
		{"agentic, deeper into its traces", tuner.Agentic, control, fast.Working(150, 150, 1080, 970), ""},
		{"agentic, cut", tuner.Agentic, control, fast.Working(150, 150, 1000, 600), "40% shorter"},
	} {
		t.Run(c.name, func(t *testing.T) {
			trial := newTrial(1, tuner.MustGain)
			trial.Points[0].Dataset = c.dataset
			night, _ := drive(trial, c.control, c.candidate)
			for _, j := range []tuner.Judgement{night, compareRounds(trial, 3, c.control, c.candidate)} {
				failed := c.fault != ""
				if (j.Verdict == tuner.Improved) == failed || (len(j.Missing) > 0) != failed || !strings.Contains(j.Why, c.fault) {
					t.Errorf("%s, missing %v: %s", j.Verdict, j.Missing, j.Why)
				}
			}
		})
	}
}

func TestJudge_GuardsTheTailsWhereThereAreEnoughRequests(t *testing.T) {
	for _, m := range []policies.Metric{tunertest.P99TTFT, tunertest.P99TPOT} {
		judge := func(requests, factor float64) tuner.Judgement {
			j, _ := drive(newTrial(1, tuner.MustGain), tunertest.Speeds(1).Working(requests, requests, 1000, 1000).With(0, m, 1),
				tunertest.Speeds(1.1).Working(requests, requests, 1000, 1000).With(0, m, factor))
			return j
		}
		if j := judge(100, 2); j.Verdict != tuner.Mixed || !strings.Contains(j.Why, string(m)) {
			t.Errorf("%s doubled: %s: %s", m, j.Verdict, j.Why)
		}
		if j := judge(100, 1.15); j.Verdict != tuner.Improved {
			t.Errorf("%s within its margin: %s", m, j.Why)
		}
		if j := judge(40, 1.7); j.Verdict != tuner.Improved {
			t.Errorf("%s of 40 requests, within their wider margin: %s", m, j.Why)
		}
		if j := judge(40, 20); j.Verdict != tuner.Mixed {
			t.Errorf("%s of 40 requests, twenty times worse: %s", m, j.Why)
		}
		j := judge(10, 4)
		noted := slices.ContainsFunc(j.Notes, func(note string) bool { return strings.Contains(note, "tails are not guarded") })
		if j.Verdict != tuner.Improved || !noted {
			t.Errorf("%s of 10 requests: %s %q", m, j.Why, j.Notes)
		}
	}
}

func TestNarrow_DoesNotHideABrokenTailAmongFewRequests(t *testing.T) {
	trial := newTrial(3, tuner.MustGain)
	recipe, control := tuner.Recipe{Points: trial.Points}, tunertest.Speeds(1).With(-1, tunertest.P99TTFT, 1)
	for factor, want := range map[float64]bool{1: true, 2: false} {
		j, _ := drive(trial, control, tunertest.Speeds(1.1).With(-1, tunertest.P99TTFT, factor).With(2, tunertest.P99TTFT, 2))
		if narrowed, ok := judge.Narrow(recipe, tunertest.Setting("batch=64"), j, func(tuner.Condition) bool { return true }); j.Verdict != tuner.Mixed || ok != want {
			t.Errorf("with tails %v times as long at low load: %s, narrowed to %q", factor, j.Verdict, narrowed)
		}
	}
}

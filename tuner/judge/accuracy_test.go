package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
)

func TestCheckAccuracy_Scores(t *testing.T) {
	scored := func(stderr float64, values ...float64) []tuner.LaunchResult {
		launches := []tuner.LaunchResult{{}} // a round without an eval
		for _, v := range values {
			launches = append(launches, tuner.LaunchResult{Scores: []tuner.Score{{Task: "gsm8k", Value: v, StdErr: stderr}}})
		}
		return launches
	}
	own := tuner.Recipe{Eval: true, Model: "Qwen/Qwen3-0.6B"}
	upstream := func(family string) tuner.Recipe { return tuner.Recipe{Eval: true, Benchmark: true, Family: family} }
	type floors = map[string]map[string]policies.Fraction
	for _, tt := range []struct {
		name               string
		recipe             tuner.Recipe
		floors             floors
		control, candidate []tuner.LaunchResult
		want               judge.AccuracyState
		why                string
	}{
		{"within the errors", own, nil, scored(0.006, 0.955), scored(0.006, 0.942), judge.AccuracyDoubtful, "0.955 to 0.942"},
		{"within what is allowed", own, nil, scored(0.006, 0.955), scored(0.006, 0.945), judge.AccuracyHeld, "0.010 is allowed"},
		{"beyond the errors", own, nil, scored(0.006, 0.955), scored(0.006, 0.93), judge.AccuracyRegressed, "beyond the 0.010 allowed"},
		{"a small eval", own, nil, scored(0.05, 0.6), scored(0.05, 0.52), judge.AccuracyDoubtful, "sampling error of 0.139"},
		{"no errors stated", own, nil, scored(0, 0.96), scored(0, 0.94), judge.AccuracyDoubtful, "states no error"},
		{"none stated twice", own, nil, scored(0, 0.96, 0.96), scored(0, 0.94, 0.94), judge.AccuracyRegressed, "over 2 evaluations"},
		{"repeats are averaged", own, nil, scored(0, 0.96), scored(0, 0.94, 0.97), judge.AccuracyHeld, "to 0.955"},
		{"the model's floor", upstream("qwen3.5"), nil, scored(0.006, 0.942), scored(0.006, 0.936), judge.AccuracyRegressed, "floor of 0.94"},
		{"another model's floor", upstream("dsr1"), nil, scored(0.006, 0.942), scored(0.006, 0.936), judge.AccuracyHeld, ""},
		{"both below the floor", upstream("new"), nil, scored(0.01, 0.8), scored(0.01, 0.8), judge.AccuracyRegressed, "both arms are below the floor of 0.9"},
		{"a team's small model", own, nil, scored(0.01, 0.4), scored(0.01, 0.4), judge.AccuracyHeld, ""},
		{"a team's own floor", own, floors{"qwen/qwen3-0.6b": {"GSM8K": 0.5}}, scored(0.01, 0.4), scored(0.01, 0.4), judge.AccuracyRegressed, "floor of 0.5"},
		{"a floor switched off", upstream("dsr1"), floors{"default": {"gsm8k": 0}}, scored(0.01, 0.8), scored(0.01, 0.8), judge.AccuracyHeld, ""},
		{"no candidate score", own, nil, scored(0, 0.9), scored(0), judge.AccuracyMissing, "candidate has no score"},
		{"no control score", own, nil, scored(0), scored(0, 0.9), judge.AccuracyMissing, "control has no score"},
		{"no score at all", own, nil, nil, nil, judge.AccuracyMissing, "neither arm"},
		{"an eval that is broken for both", own, nil, scored(0, 0), scored(0, 0), judge.AccuracyMissing, "shows nothing"},
		{"no eval", tuner.Recipe{}, nil, scored(0), scored(0), judge.AccuracyUnchecked, "Accuracy is unchecked"},
	} {
		p := policies.Default().Verdict
		p.AccuracyFloors = tt.floors
		if a := judge.CheckAccuracy(tt.recipe, tt.control, tt.candidate, p); a.State != tt.want || !strings.Contains(a.Why, tt.why) {
			t.Errorf("%s: %s, want %s: %s", tt.name, a.State, tt.want, a.Why)
		}
	}
}

func TestCheckAccuracy_EveryFilterIsAScore(t *testing.T) {
	scored := func(strict, flexible float64) []tuner.LaunchResult {
		return []tuner.LaunchResult{{Scores: []tuner.Score{
			{Task: "gsm8k", Metric: "strict", Value: strict, StdErr: 0.005},
			{Task: "gsm8k", Metric: "flexible", Value: flexible, StdErr: 0.005},
		}}}
	}
	for name, tt := range map[string]struct {
		benchmark          bool
		control, candidate []tuner.LaunchResult
		want               judge.AccuracyState
	}{
		"nothing but zeros":          {false, scored(0.015, 0.01), scored(0.015, 0.01), judge.AccuracyMissing},
		"a collapse behind a zero":   {false, scored(0.015, 0.62), scored(0.01, 0.1), judge.AccuracyRegressed},
		"the strict one falls":       {false, scored(0.6, 0.62), scored(0, 0.62), judge.AccuracyRegressed},
		"noise near zero":            {false, scored(0.03, 0.62), scored(0, 0.62), judge.AccuracyHeld},
		"no floor for an idle one":   {true, scored(0, 0.95), scored(0, 0.95), judge.AccuracyHeld},
		"a floor where all are idle": {true, scored(0, 0), scored(0, 0), judge.AccuracyRegressed},
	} {
		r := tuner.Recipe{Eval: true, Benchmark: tt.benchmark}
		if a := judge.CheckAccuracy(r, tt.control, tt.candidate, policies.Default().Verdict); a.State != tt.want {
			t.Errorf("%s: %s, want %s: %s", name, a.State, tt.want, a.Why)
		}
	}
}

func TestCheckAccuracy_APercentageThatCollapsesIsNoShare(t *testing.T) {
	control := []tuner.LaunchResult{{Scores: []tuner.Score{{Task: "qa", Value: 0.75, StdErr: 0.01, Percent: true}}}}
	candidate := []tuner.LaunchResult{{Scores: []tuner.Score{{Task: "qa", Value: 0.8}}}}
	a := judge.CheckAccuracy(tuner.Recipe{Eval: true}, control, candidate, policies.Default().Verdict)
	if a.State != judge.AccuracyRegressed || !strings.Contains(a.Why, "0.750 to 0.008") {
		t.Errorf("%s: %s", a.State, a.Why)
	}
}

func TestOnlyKnownKnobsSpareTheEval(t *testing.T) {
	known, err := engines.Load(policies.Default().Tuning)
	if err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]bool{
		"threads": false, "flash-attn": true, "model": true, "chat-template": true, "ctx-size": true, "novel": true,
	} {
		change := tuner.Change{Set: map[string]string{"threads": "8"}}
		change.Set[flag] = "2"
		if got := knobs.TouchesNumerics(tuner.Recipe{Engine: "llama.cpp"}, change, known); got != want {
			t.Errorf("%s may touch answers: %t, want %t", flag, got, want)
		}
	}
}

func TestCheckAccuracy_Smoke(t *testing.T) {
	healthy := []string{
		"The capital of France is Paris, which lies on the Seine and has two million people.",
		"To add 17 and 25, add the tens and then the ones, which gives 42.",
		"水在标准大气压下的沸点是一百摄氏度，这是常识。",
		"def add(a, b):\n    return a + b",
	}
	diverged := []string{
		"The capital of France is Paris. It is the seat of the government and the largest city.",
		"The sum is 42: add the ones first, and then add the tens.",
		"水在标准大气压下的沸点是100度。",
		healthy[3],
	}
	bangs := []string{"!!!!!!!!!!!!!!!!", "!!!!!!!!!!!!!!!!", "!!!!!!!!!!!!!!!!", "!!!!!!!!!!!!!!!!"}
	soup := []string{"ĠRet_uvw 龘 zyx}}] obl", "kqz ##ing ъъ (((", "vov vov vov vov vov", "qq<unk><unk>"}
	launches := func(outputs ...[]string) []tuner.LaunchResult {
		var results []tuner.LaunchResult
		for _, o := range outputs {
			results = append(results, tuner.LaunchResult{Outputs: o})
		}
		return results
	}
	steady := launches(healthy, healthy)
	for _, tt := range []struct {
		name               string
		control, candidate []tuner.LaunchResult
		want               judge.AccuracyState
		why                string
	}{
		{"identical", steady, steady, judge.AccuracyUnchecked, "catches only garbage, found 8 of 8"},
		{"healthy answers that diverge", steady, launches(diverged), judge.AccuracyUnchecked, "found 4 of 4"},
		{"one repeated token", steady, launches(bangs), judge.AccuracyRegressed, "4 of 4"},
		{"token soup", steady, launches(soup, soup), judge.AccuracyRegressed, "8 of 8"},
		{"silence", steady, launches(make([]string, 4)), judge.AccuracyRegressed, "smoke check failed"},
		{"garbage against a control that varies", launches(healthy, diverged), launches(soup), judge.AccuracyRegressed, ""},
		{"a control that never repeats itself", launches(healthy, soup), launches(bangs), judge.AccuracyUnchecked, "differ too much"},
		{"a control launched once", launches(healthy), launches(bangs), judge.AccuracyDoubtful, "second launch"},
		{"no answers from the candidate", steady, launches(nil), judge.AccuracyUnchecked, "has no eval."},
	} {
		if a := judge.CheckAccuracy(tuner.Recipe{}, tt.control, tt.candidate, policies.Default().Verdict); a.State != tt.want || !strings.Contains(a.Why, tt.why) {
			t.Errorf("%s: %s, want %s: %s", tt.name, a.State, tt.want, a.Why)
		}
	}
}

func TestLossyKnobsAreProposedOnlyWithAnEval(t *testing.T) {
	known, err := engines.Load(policies.Default().Tuning)
	if err != nil {
		t.Fatal(err)
	}
	for _, eval := range []bool{false, true} {
		r := tuner.Recipe{Engine: "vllm", Image: "vllm/vllm-openai:v0.24.0", Hardware: "h100", Points: tunertest.OnGPUs(1, tunertest.Ladder(3)), Eval: eval, Editable: true}
		knobs := knobs.Of(r, known)
		if got := strings.Contains(fmt.Sprint(knobs), "kv-cache-dtype"); got != eval || len(knobs) == 0 {
			t.Errorf("with an eval: %t; among %d knobs, a quantised cache: %t", eval, len(knobs), got)
		}
	}
}

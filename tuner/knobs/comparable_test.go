package knobs_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestAFasterGPUOrALesserModelIsNoGain(t *testing.T) {
	type recipe = *tuner.Recipe
	for name, tc := range map[string]struct {
		alter func(before, after recipe)
		want  string
	}{
		"another GPU":            {func(_, r recipe) { r.Hardware = "b200" }, "[] this moves from h200 to b200"},
		"a benchmark's runners":  {func(_, r recipe) { r.Hardware, r.Benchmark = "future", true }, "[] this moves"},
		"a fuller label":         {func(_, r recipe) { r.Hardware = "H200-SXM" }, "[] <nil>"},
		"a first label":          {func(r, _ recipe) { r.Hardware, r.Precision = "", "" }, "[] <nil>"},
		"another model":          {func(_, r recipe) { r.Model = "small" }, "[] this serves small in place of m"},
		"another precision":      {func(_, r recipe) { r.Precision = "fp4" }, "[] this serves fp4 in place of fp8"},
		"an eval in one arm":     {func(_, r recipe) { r.Model, r.Eval = "small", true }, "[] this serves"},
		"an eval in both":        {func(b, r recipe) { r.Model, r.Eval, b.Eval = "small", true, true }, "[It serves small"},
		"one family's two files": {func(b, r recipe) { r.Model, r.Family, b.Family = "m-v2", "m", "m" }, "[] <nil>"},
	} {
		before := flagged(engines.VLLM, "")
		before.Model, before.Hardware, before.Precision = "m", "h200", "fp8"
		after := before
		tc.alter(&before, &after)
		if got := fmt.Sprintln(knobs.Comparable(tuner.NewMatch(before, after), engines.Builtin())); !strings.HasPrefix(got, tc.want) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAMendedBenchmarkMayTakeTheGPUsOfItsPoint(t *testing.T) {
	for _, tc := range []struct {
		benchmark     bool
		before, after string
		refused       bool
	}{
		{true, "", "tp=4", false},
		{true, "", "tp=8", true},
		{true, "tp=2", "tp=4", true},
		{false, "", "tp=4", true},
		{true, "tp=4", "", true},
	} {
		before, after := flagged(engines.VLLM, tc.before), flagged(engines.VLLM, tc.after)
		before.Points = []tuner.Point{{Conc: 4, Workers: tuner.Workers{TP: 4}}}
		before.Benchmark, after.Benchmark, after.Points = tc.benchmark, tc.benchmark, before.Points
		if _, err := knobs.Comparable(tuner.NewMatch(before, after), engines.Builtin()); (err != nil) != tc.refused {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

func TestOnlyAnAgenticBenchmarkMaySimulateAcceptance(t *testing.T) {
	const prescribed = "$SGLANG_SIMULATE_ACC_LEN=2.49 $SGLANG_SIMULATE_ACC_METHOD=match-expected " +
		"$SGLANG_SIMULATE_ACC_TOKEN_MODE=real-draft-token"
	for _, tc := range []struct {
		dataset, settings string
		refused           bool
	}{
		{tuner.Agentic, prescribed, false},
		{tuner.Agentic, "$SGLANG_SIMULATE_ACC_METHOD=multinomial", true},
		{"", prescribed, true},
	} {
		before, after := flagged(engines.SGLang, ""), flagged(engines.SGLang, tc.settings)
		before.Points = []tuner.Point{{Conc: 4, Dataset: tc.dataset}}
		before.Benchmark, after.Benchmark, after.Points = true, true, before.Points
		if _, err := knobs.Comparable(tuner.NewMatch(before, after), engines.Builtin()); (err != nil) != tc.refused {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

package judge_test

import (
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

func TestNarrow(t *testing.T) {
	for _, c := range []struct {
		change tuner.Change
		gains  [3]policies.Fraction
		want   string
	}{
		{tunertest.Setting("a=1"), [...]policies.Fraction{-0.1, 0.03, 0.1}, "--set a=1 --when conc>=64"},
		{tunertest.Setting("a=1"), [...]policies.Fraction{0.1, -0.1, 0.05}, "--set a=1 --when conc<=4"},
		{tunertest.Setting("a=1"), [...]policies.Fraction{-0.1, -0.1, -0.1}, ""},
		{tuner.Change{Unset: []string{"eager"}}, [...]policies.Fraction{-0.1, -0.1, 0.1}, "--set eager=false --when conc>=256"},
		{tuner.Change{Image: "new:1"}, [...]policies.Fraction{-0.1, 0.1, 0.1}, ""},
	} {
		r := tunertest.DeepSeek("eager=true")
		var j tuner.Judgement
		for i, gain := range c.gains {
			j.Points = append(j.Points, tuner.PointResult{Point: r.Points[i], Gain: &tuner.Estimate{Value: gain, High: new(gain + 0.01)}})
		}
		if got, ok := judge.Narrow(r, c.change, j, func(tuner.Condition) bool { return true }); got.String() != c.want || ok != (c.want != "") {
			t.Errorf("%s with %v: got %q, want %q", c.change, c.gains, got, c.want)
		}
	}
}

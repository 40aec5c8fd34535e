package tuner_test

import (
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestNarrow(t *testing.T) {
	for _, c := range []struct {
		change tuner.Change
		gains  [3]policies.Fraction
		want   string
	}{
		{setting("a=1"), [...]policies.Fraction{-0.1, 0.03, 0.1}, "--set a=1 --when conc>=64"},
		{setting("a=1"), [...]policies.Fraction{0.1, -0.1, 0.05}, "--set a=1 --when conc<=4"},
		{setting("a=1"), [...]policies.Fraction{-0.1, -0.1, -0.1}, ""},
		{tuner.Change{Unset: []string{"eager"}}, [...]policies.Fraction{-0.1, -0.1, 0.1}, "--set eager=false --when conc>=256"},
		{tuner.Change{Image: "new:1"}, [...]policies.Fraction{-0.1, 0.1, 0.1}, ""},
	} {
		r := deepseek("eager=true")
		var j tuner.Judgement
		for i, gain := range c.gains {
			j.Points = append(j.Points, tuner.PointResult{Point: r.Points[i], Gain: &tuner.Estimate{Value: gain, High: new(gain + 0.01)}})
		}
		if got, ok := tuner.Narrow(r, c.change, j); got.String() != c.want || ok != (c.want != "") {
			t.Errorf("%s with %v: got %q, want %q", c.change, c.gains, got, c.want)
		}
	}
}

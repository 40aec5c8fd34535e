package tuner_test

import (
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestAHarnessThatIgnoresItsRequestsRanAtFullLength(t *testing.T) {
	p := tuner.Point{ISL: 1024, OSL: 1024, Conc: 50}
	l := tuner.Launch{Requests: map[tuner.PointID]int{p.ID(): 150}}
	for name, tt := range map[string]struct {
		counts tuner.Metrics
		want   tuner.Length
	}{
		"as asked":       {tuner.Metrics{policies.RequestsSent: 150}, 0.3},
		"some failed":    {tuner.Metrics{policies.RequestsCompleted: 147}, 0.3},
		"no counts":      {tuner.Metrics{}, 0.3},
		"its own, more":  {tuner.Metrics{policies.RequestsSent: 500}, 0},
		"its own, fewer": {tuner.Metrics{policies.RequestsCompleted: 100}, 0},
	} {
		if got := l.Ran(tuner.Measurement{Point: p, Metrics: tt.counts}); got != tt.want {
			t.Errorf("%s: the length is %v, want %v", name, got, tt.want)
		}
	}
}

package attempt

import (
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestARoundLeavesOutAPointThatOneHarnessAloneShortened(t *testing.T) {
	point := tuner.Point{ISL: 1024, OSL: 1024, Conc: 32}
	asked := tuner.Launch{Requests: map[tuner.PointID]int{point.ID(): 128}}
	completing := func(requests float64) []tuner.LaunchResult {
		m := tuner.Measurement{Point: point, Metrics: tuner.Metrics{policies.RequestsCompleted: requests}}
		m.Length = asked.Ran(m)
		return []tuner.LaunchResult{{Measurements: []tuner.Measurement{m}}}
	}
	for _, tt := range []struct {
		control, candidate float64
		points             int
	}{{128, 128, 1}, {320, 320, 1}, {128, 320, 0}, {320, 128, 0}, {128, 64, 1}} {
		round := roundsOf(completing(tt.control), completing(tt.candidate))[0]
		if len(round.Control) != tt.points || len(round.Candidate) != tt.points {
			t.Errorf("with %g and %g requests the round is %+v; want %d points", tt.control, tt.candidate, round, tt.points)
		}
	}
}

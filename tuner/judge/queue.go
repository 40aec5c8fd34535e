package judge

import (
	"fmt"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// QueueFall is how far TTFT must fall at a point for a queue to count as gone.
const QueueFall = 0.25

// Trades reports whether a metric's margin is waived where a queue is let go. A batch cap moves
// waiting from TPOT into TTFT, so lifting it raises TPOT although requests finish sooner.
func (g Guards) Trades(m policies.Metric) bool {
	_, latency, _ := m.Latency()
	return g.trade && m != g.Families[0][0] && (latency == policies.TPOT || m == policies.Interactivity)
}

// QueueGoes reports whether a point's throughput rises and its typical TTFT
// falls by a quarter. Both are steps on their axes, where more is better.
func QueueGoes(throughput, ttft float64) bool {
	return throughput > 0 && ttft >= stat.Axis(policies.Median.Of(policies.TTFT)).Step(QueueFall)-1e-9
}

// first returns the contrast at a point in the first of the metrics that both arms state.
func (e *evidence) first(family []policies.Metric, p *pointEvidence) (stat.Contrast, bool) {
	for _, m := range family {
		if c, ok := e.contrast(m, p); ok {
			return c, true
		}
	}
	return stat.Contrast{}, false
}

// letQueueGo waives a point's margins on TPOT if its queue is clearly gone, and keeps them in
// doubt while only the estimates say so.
func (e *evidence) letQueueGo(p *pointEvidence, guards Guards) {
	atStake := func(c guardCheck) bool { return c.State != tuner.GuardHeld && guards.Trades(c.Metric) }
	if !p.has(atStake) {
		return
	}
	throughput, hasThroughput := e.first(guardedFamilies[0], p)
	ttft, hasTTFT := e.first(typicalFirst(policies.TTFT), p)
	if !hasThroughput || !hasTTFT || !QueueGoes(throughput.Mean, ttft.Mean) {
		return
	}
	settled := QueueGoes(throughput.At(-clearanceZ), ttft.At(-clearanceZ)) ||
		e.lastLook() && throughput.At(-clearanceZ) > 0 && ttft.At(-continueZ) > 0
	for i := range p.checks {
		c := &p.checks[i]
		switch {
		case !atStake(*c):
		case settled:
			c.State = tuner.GuardHeld
			c.Traded = true
			c.room.Mean = max(c.room.Mean, 0)
			c.Detail = fmt.Sprintf("%s is %s, while throughput is %s and TTFT %s", c.Metric,
				betterOrWorse(c.Change.Value), betterOrWorse(stat.Axis(policies.Throughput).Gain(throughput.Mean)),
				betterOrWorse(stat.Axis(policies.Median.Of(policies.TTFT)).Gain(ttft.Mean)))
		case !e.lastLook():
			c.State = tuner.GuardDoubtful
		}
	}
}

func (c guardCheck) traded() bool { return c.Traded }

// trade states what was given for the queues that were let go, or returns "".
func (e *evidence) trade() string {
	if !e.anyCheck(guardCheck.traded) {
		return ""
	}
	var points []*pointEvidence
	var ids []tuner.PointID
	for _, p := range e.paired {
		if p.has(guardCheck.traded) {
			points = append(points, p)
			ids = append(ids, p.id)
		}
	}
	first := func(p *pointEvidence) guardCheck { return p.checks[slices.IndexFunc(p.checks, guardCheck.traded)] }
	worst := points[0]
	for _, p := range points {
		if first(p).change.Mean < first(worst).change.Mean {
			worst = p
		}
	}
	text := fmt.Sprintf(" It trades TPOT for a shorter queue at %s: ", listPoints(ids))
	if len(points) > 1 {
		text += fmt.Sprintf("at %s, the most, ", worst.id)
	}
	return text + first(worst).Detail + "."
}

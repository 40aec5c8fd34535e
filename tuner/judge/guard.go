package judge

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// clearanceZ is how many standard errors from its margin a guard's
// estimate must stand before its point is no longer measured again.
const clearanceZ = 1.0

// guardedFamilies lists what is guarded at every point. Of each family, the
// first metric that both arms state is used.
var guardedFamilies = [][]policies.Metric{
	{policies.Throughput, policies.TotalThroughput},
	append(typicalFirst(policies.TPOT), policies.Interactivity),
	typicalFirst(policies.TTFT),
	{policies.ErrorRate},
}

// tailFamilies are guarded where both arms have tailRequests. Agentic results end at p95.
var tailFamilies = [][]policies.Metric{
	{policies.P99.Of(policies.TPOT), policies.P95.Of(policies.TPOT)},
	{policies.P99.Of(policies.TTFT), policies.P95.Of(policies.TTFT)},
}

const (
	// tailRequests is the fewest requests whose tail is guarded.
	tailRequests = 20
	// FullTail is the fewest requests whose p99 is more than the slowest one. With
	// fewer, its margin is thinTailWidth times as wide.
	FullTail      = 100
	thinTailWidth = 4
)

func typicalFirst(l policies.Latency) []policies.Metric {
	return []policies.Metric{
		policies.Median.Of(l), policies.Mean.Of(l), policies.P90.Of(l), policies.P95.Of(l), policies.P99.Of(l),
	}
}

// Guards is what the judge checks for harm at every point. Of each family, the
// first metric that both arms state is used.
type Guards struct {
	Families [][]policies.Metric         // held to the policy's margin; the objective comes first
	Tails    [][]policies.Metric         // held to the policy's margin for tails
	Limits   map[policies.Metric]float64 // absolute limits, in the metric's unit
	trade    bool                        // whether a queue may be let go; see Trades
}

// GuardsOf returns the guards of a policy. Goodput and capacity already charge
// for a latency beyond its limit, so under those objectives the limits
// are no guards, and their latencies are free to move.
func GuardsOf(policy policies.Verdict, objective policies.Metric) Guards {
	g := Guards{
		Families: append([][]policies.Metric{{objective}}, guardedFamilies...),
		Tails:    slices.Clone(tailFamilies),
		Limits:   map[policies.Metric]float64{},
		trade:    policy.MaxTPOTLoss == 0,
	}
	if policy.MaxErrorRate > 0 {
		g.Limits[policies.ErrorRate] = float64(policy.MaxErrorRate)
	}
	for m, limit := range policy.Limits {
		if !objective.NeedsLimits() {
			g.Limits[m] = limit.Seconds()
		} else if _, limited, ok := m.Latency(); ok {
			free := func(family []policies.Metric) bool {
				_, latency, _ := family[0].Latency()
				return latency == limited
			}
			g.Families = slices.DeleteFunc(g.Families, free)
			g.Tails = slices.DeleteFunc(g.Tails, free)
		}
	}
	return g
}

// guardCheck is a Guard with the figures behind it.
type guardCheck struct {
	tuner.Guard
	change stat.Contrast
	// room is how far the candidate stands on the good side of the margin or limit.
	room stat.Contrast
	// inherited marks a limit that the control breaks too.
	inherited bool
	tail      bool
}

// checkGuards fills in every point's checks, and returns the guards that the
// results have no metric for.
func (e *evidence) checkGuards() (unchecked []string) {
	guards := GuardsOf(e.Policy, e.objective)
	limits := guards.Limits
	absent := map[policies.Metric]int{}
	for _, p := range e.paired {
		for _, family := range guards.Families {
			i := slices.IndexFunc(family, func(m policies.Metric) bool { return len(e.series(m, p).Control) > 0 })
			if i < 0 {
				absent[family[0]]++
			} else if !p.guards(family[i]) {
				p.checks = append(p.checks, e.checkMargin(p, family[i], false))
			}
		}
		for _, family := range guards.Tails {
			i := slices.IndexFunc(family, func(m policies.Metric) bool { return len(e.series(m, p).Control) > 0 })
			if i < 0 && limits[family[0]] == 0 {
				absent[family[0]]++
			} else if i >= 0 && !p.guards(family[i]) && p.requests() >= tailRequests {
				p.checks = append(p.checks, e.checkMargin(p, family[i], true))
			}
		}
		e.letQueueGo(p, guards)
		p.checks = append(p.checks, p.doubts...)
		for _, m := range slices.Sorted(maps.Keys(limits)) {
			if check, ok := e.checkLimit(p, m, limits[m]); ok {
				p.checks = append(p.checks, check)
			} else if m != policies.ErrorRate && !headsFamily(m) {
				absent[m]++
			}
		}
	}
	for _, m := range slices.Sorted(maps.Keys(absent)) {
		name := string(m)
		if statistic, latency, _ := m.Latency(); statistic == policies.Median && limits[m] == 0 {
			name = string(latency)
		}
		unchecked = append(unchecked, e.atPoints(name, absent[m]))
	}
	return append(unchecked, e.uncheckedWork()...)
}

func headsFamily(m policies.Metric) bool {
	return slices.ContainsFunc(guardedFamilies, func(f []policies.Metric) bool { return f[0] == m })
}

// atPoints adds to a name at how many points it is meant, unless at all.
func (e *evidence) atPoints(name string, points int) string {
	if points == len(e.paired) {
		return name
	}
	return fmt.Sprintf("%s (at %d of %d points)", name, points, len(e.paired))
}

func (p *pointEvidence) guards(m policies.Metric) bool {
	return p.has(func(c guardCheck) bool { return c.Metric == m })
}

// requests returns how many requests the arm with fewer typically has.
func (p *pointEvidence) requests() float64 {
	var fewest []float64
	for _, pair := range p.measured() {
		fewest = append(fewest, min(pair.control.Requests(p.Point), pair.candidate.Requests(p.Point)))
	}
	return stat.Median(fewest)
}

// TailMargin returns how much worse a tail of so many requests may get, which is any amount if they are too few.
func TailMargin(policy policies.Verdict, m policies.Metric, requests float64) policies.Fraction {
	switch {
	case requests < tailRequests:
		return math.MaxFloat32
	case requests < FullTail:
		return policy.TailMargin(m) * thinTailWidth
	default:
		return policy.TailMargin(m)
	}
}

func (e *evidence) checkMargin(p *pointEvidence, m policies.Metric, tail bool) guardCheck {
	defaults := e.Policy.WithDefaultMargins()
	margin, usual := e.Policy.Margin(m), defaults.Margin(m)
	if tail {
		requests := p.requests()
		margin = TailMargin(e.Policy, m, requests)
		usual = TailMargin(defaults, m, requests)
	}
	change, _ := e.contrast(m, p)
	c := guardCheck{
		Guard: tuner.Guard{Metric: m, Change: change.Estimate(stat.Axis(m), e.alpha())}, change: change, room: change,
	}
	c.tail = tail
	c.Margin = margin
	if margin > usual {
		c.DefaultMargin = usual
	}
	c.room.Mean -= stat.Axis(m).Step(-margin)
	// Among many points and metrics some harm is always seen, so it counts as
	// real only at a level divided among them (Bonferroni).
	harmed := change.Below(0, e.alpha()/float64(len(e.paired)*len(guardedFamilies)))
	c.State = e.guardState(p, c, harmed)
	switch {
	case c.State == tuner.GuardHeld:
	case m == policies.ErrorRate:
		c.Detail = fmt.Sprintf("a further %s of requests fail, against a margin of %s",
			tuner.Percent(-c.Change.Value), tuner.Percent(margin))
	default:
		c.Detail = fmt.Sprintf("%s is %s, against a margin of %s",
			m, betterOrWorse(c.Change.Value), tuner.Percent(margin))
	}
	return c
}

func (e *evidence) checkLimit(p *pointEvidence, m policies.Metric, limit float64) (guardCheck, bool) {
	var control, candidate []float64
	for _, pair := range p.pairs {
		if value, ok := pair.control.Reading(m); ok {
			control = append(control, stat.Axis(m).Of(value))
		}
		if value, ok := pair.candidate.Reading(m); ok {
			candidate = append(candidate, stat.Axis(m).Of(value))
		}
	}
	if len(candidate) == 0 {
		return guardCheck{}, false
	}
	c := guardCheck{Guard: tuner.Guard{Metric: m, Limit: limit}}
	if change, ok := e.contrast(m, p); ok {
		c.Change = change.Estimate(stat.Axis(m), e.alpha())
	}
	// A limit has no noise of its own, so the distance to it has half the
	// variance of a difference between arms.
	usual := stat.Axis(m).UsualNoise()
	noise := stat.VarianceOf(candidate).WithAssumed(stat.Variance{Value: usual * usual, DF: stat.AssumedDF})
	noise.Value /= 2
	mean := stat.Mean(candidate)
	c.room = stat.Contrast{Mean: mean - stat.Axis(m).Of(limit), Rounds: len(candidate), Variance: noise}
	c.inherited = len(control) > 0 && stat.Mean(control) < stat.Axis(m).Of(limit)
	c.State = e.guardState(p, c, true)
	switch {
	case c.State == tuner.GuardHeld:
		return c, true
	case m == policies.ErrorRate:
		c.Detail = fmt.Sprintf("%s of requests fail, against a limit of %s",
			tuner.Percent(policies.Fraction(-mean)), tuner.Percent(policies.Fraction(limit)))
	default:
		c.Detail = fmt.Sprintf("%s is %s, against a limit of %s", m, roundedTime(math.Exp(-mean)), roundedTime(limit))
	}
	if c.inherited {
		c.Detail += ", which the control breaks too"
	}
	return c, true
}

func roundedTime(seconds float64) time.Duration {
	d := time.Duration(min(seconds, 1e9) * float64(time.Second))
	if d >= time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(10 * time.Microsecond)
}

// guardState holds a guard that is clear of its margin, and breaks one that is
// clearly beyond it where the harm is real. Between the two it is doubtful.
func (e *evidence) guardState(p *pointEvidence, c guardCheck, harmed bool) tuner.GuardState {
	beyond := c.room.At(clearanceZ) < 0 || e.lastLook() && c.suspect()
	switch {
	case c.clear() || e.excused(p, c):
		return tuner.GuardHeld
	case harmed && beyond && c.room.Rounds >= policies.MinRounds:
		return tuner.GuardBroken
	default:
		return tuner.GuardDoubtful
	}
}

// excused lets the estimate decide where no more can be learnt: at a point
// measured once, and for a limit or TTFT when the rounds have run out. Some
// points' TTFT swings by a factor of two between healthy launches, so after
// every allowed round its margin is at least what its own noise could give.
// Half its margin is room enough however noisy it is, and after half the rounds any room is.
func (e *evidence) excused(p *pointEvidence, c guardCheck) bool {
	_, latency, _ := c.Metric.Latency()
	switch {
	case p.once && p.rounds == 1:
		return !c.suspect()
	case latency == policies.TTFT && c.Limit == 0 && !c.tail && c.room.Rounds > 1 && c.room.Mean >= -c.change.Mean:
		return true
	case latency == policies.TTFT && c.Limit == 0 && c.room.Rounds >= PlannedRounds/2 &&
		(!c.suspect() || c.change.At(clearanceZ) > 0):
		return true
	case !e.lastLook() || c.room.Rounds < policies.MinRounds:
		return false
	case c.Limit > 0:
		return !c.suspect()
	default:
		return latency == policies.TTFT &&
			(!c.suspect() || p.rounds >= min(e.Policy.MaxRounds, PlannedRounds) && c.change.At(continueZ) > 0)
	}
}

// clear reports a guard that holds with room for its noise. An error rate that
// has not risen at all holds any margin, even one of zero. A tail's margin has
// the room in it.
func (c guardCheck) clear() bool {
	if c.tail {
		return !c.suspect()
	}
	return c.room.At(-clearanceZ) >= 0 || c.Metric == policies.ErrorRate && c.Limit == 0 && c.change.Mean >= 0
}

// has reports whether any of the point's checks is as asked.
func (p *pointEvidence) has(is func(guardCheck) bool) bool { return slices.ContainsFunc(p.checks, is) }

func (c guardCheck) doubtful() bool { return c.State == tuner.GuardDoubtful }
func (c guardCheck) broken() bool   { return c.State == tuner.GuardBroken }

// stuck reports a doubt that a few more rounds would not lift.
func (c guardCheck) stuck() bool {
	return c.doubtful() && c.room.After(PlannedRounds/2).At(-clearanceZ) < 0
}

// harmful reports a broken guard that is the change's doing.
func (c guardCheck) harmful() bool { return c.broken() && !c.inherited }

// suspect reports an estimate on the wrong side, proven or not.
func (c guardCheck) suspect() bool { return c.room.Mean < 0 }

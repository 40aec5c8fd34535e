package tuner

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

// guardClearance is how many standard errors from its margin a guard's
// estimate must stand before its point is no longer measured again.
const guardClearance = 1.0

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
	// Under fullTail requests a p99 is little more than the slowest one, and its
	// margin is thinTailWidth times as wide.
	fullTail      = 100
	thinTailWidth = 4
)

func typicalFirst(l policies.Latency) []policies.Metric {
	return []policies.Metric{policies.Median.Of(l), policies.Mean.Of(l), policies.P90.Of(l), policies.P95.Of(l), policies.P99.Of(l)}
}

// guardCheck is a Guard with the figures behind it.
type guardCheck struct {
	Guard
	change contrast
	// room is how far the candidate stands on the good side of the margin or limit.
	room contrast
	// inherited marks a limit that the control breaks too.
	inherited bool
	tail      bool
}

// checkGuards fills in every point's checks, and returns the guards that the
// results have no metric for.
func (e *evidence) checkGuards() (unchecked []string) {
	limits := e.limits()
	absent := map[policies.Metric]int{}
	for _, p := range e.paired {
		for _, family := range e.families() {
			i := slices.IndexFunc(family, func(m policies.Metric) bool { return len(e.series(m, p).control) > 0 })
			if i < 0 {
				absent[family[0]]++
			} else if !p.guards(family[i]) {
				p.checks = append(p.checks, e.checkMargin(p, family[i], false))
			}
		}
		for _, family := range e.unlimited(tailFamilies) {
			i := slices.IndexFunc(family, func(m policies.Metric) bool { return len(e.series(m, p).control) > 0 })
			if i < 0 && limits[family[0]] == 0 {
				absent[family[0]]++
			} else if i >= 0 && !p.guards(family[i]) && p.requests() >= tailRequests {
				p.checks = append(p.checks, e.checkMargin(p, family[i], true))
			}
		}
		p.checks = append(p.checks, p.doubts...)
		for _, m := range slices.Sorted(maps.Keys(limits)) {
			if check, ok := e.checkLimit(p, m, limits[m]); ok {
				p.checks = append(p.checks, check)
			} else if m != policies.ErrorRate && !slices.ContainsFunc(guardedFamilies, func(f []policies.Metric) bool { return f[0] == m }) {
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
		fewest = append(fewest, min(pair.control.requests(p.Point), pair.candidate.requests(p.Point)))
	}
	return middle(fewest)
}

// families adds the objective to the guarded metrics.
func (e *evidence) families() [][]policies.Metric {
	return e.unlimited(append([][]policies.Metric{{e.objective}}, guardedFamilies...))
}

// unlimited leaves out, under goodput, the latencies that have a limit. They
// are free to move within it: that trade is the objective.
func (e *evidence) unlimited(families [][]policies.Metric) [][]policies.Metric {
	if e.objective != policies.Goodput {
		return families
	}
	return slices.DeleteFunc(slices.Clone(families), func(family []policies.Metric) bool {
		_, guarded, _ := family[0].Latency()
		for m := range e.Policy.Limits {
			if _, limited, ok := m.Latency(); ok && limited == guarded {
				return true
			}
		}
		return false
	})
}

// limits returns the absolute limits. Those on latency are no guards under
// goodput, which already charges for every request that misses them.
func (e *evidence) limits() map[policies.Metric]float64 {
	limits := map[policies.Metric]float64{}
	if e.Policy.MaxErrorRate > 0 {
		limits[policies.ErrorRate] = float64(e.Policy.MaxErrorRate)
	}
	if e.objective != policies.Goodput {
		for m, limit := range e.Policy.Limits {
			limits[m] = limit.Seconds()
		}
	}
	return limits
}

func (e *evidence) checkMargin(p *pointEvidence, m policies.Metric, tail bool) guardCheck {
	margin := e.Policy.Margin(m)
	if tail {
		margin = e.Policy.TailMargin(m)
	}
	if tail && p.requests() < fullTail {
		margin *= thinTailWidth
	}
	change, _ := e.contrast(m, p)
	c := guardCheck{Guard: Guard{Metric: m, Change: change.estimate(axis(m), e.risk())}, change: change, room: change}
	c.tail = tail
	c.room.mean -= axis(m).step(-margin)
	// Among many points and metrics some harm is always seen, so it counts as
	// real only at a risk shared among them.
	harmed := change.below(0, e.risk()/float64(len(e.paired)*len(guardedFamilies)))
	c.State = e.guardState(p, c, harmed)
	switch {
	case c.State == GuardHeld:
	case m == policies.ErrorRate:
		c.Detail = fmt.Sprintf("a further %s of requests fail, against a margin of %s", plainPercent(-c.Change.Value), plainPercent(margin))
	default:
		c.Detail = fmt.Sprintf("%s is %s, against a margin of %s", m, betterOrWorse(c.Change.Value), plainPercent(margin))
	}
	return c
}

func (e *evidence) checkLimit(p *pointEvidence, m policies.Metric, limit float64) (guardCheck, bool) {
	var control, candidate []float64
	for _, pair := range p.pairs {
		if value, ok := pair.control.reading(m); ok {
			control = append(control, axis(m).of(value))
		}
		if value, ok := pair.candidate.reading(m); ok {
			candidate = append(candidate, axis(m).of(value))
		}
	}
	if len(candidate) == 0 {
		return guardCheck{}, false
	}
	c := guardCheck{Guard: Guard{Metric: m, Limit: limit}}
	if change, ok := e.contrast(m, p); ok {
		c.Change = change.estimate(axis(m), e.risk())
	}
	// A limit has no noise of its own, so the distance to it has half the
	// variance of a difference between arms.
	usual := axis(m).usualNoise()
	noise := varianceOf(candidate).withAssumed(variance{usual * usual, assumedWeight})
	noise.value /= 2
	mean := stat.Mean(candidate, nil)
	c.room = contrast{mean: mean - axis(m).of(limit), rounds: len(candidate), noise: noise}
	c.inherited = len(control) > 0 && stat.Mean(control, nil) < axis(m).of(limit)
	c.State = e.guardState(p, c, true)
	switch {
	case c.State == GuardHeld:
		return c, true
	case m == policies.ErrorRate:
		c.Detail = fmt.Sprintf("%s of requests fail, against a limit of %s", plainPercent(policies.Fraction(-mean)), plainPercent(policies.Fraction(limit)))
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
func (e *evidence) guardState(p *pointEvidence, c guardCheck, harmed bool) GuardState {
	beyond := c.room.at(guardClearance) < 0 || e.spent() && c.suspect()
	switch {
	case c.clear() || e.excused(p, c):
		return GuardHeld
	case harmed && beyond && c.room.rounds >= policies.MinRounds:
		return GuardBroken
	default:
		return GuardDoubtful
	}
}

// excused lets the estimate decide where no more can be learnt: at a point
// measured once, and for a limit or TTFT when the rounds have run out. Some
// points' TTFT swings by a factor of two between healthy launches, so after
// every allowed round its margin is at least what its own noise could give.
func (e *evidence) excused(p *pointEvidence, c guardCheck) bool {
	_, latency, _ := c.Metric.Latency()
	switch {
	case p.once && p.rounds == 1:
		return !c.suspect()
	case !e.spent() || c.room.rounds < policies.MinRounds:
		return false
	case c.Limit > 0:
		return !c.suspect()
	default:
		return latency == policies.TTFT && (!c.suspect() || p.rounds >= e.Policy.MaxRounds && c.change.at(hint) > 0)
	}
}

// clear reports a guard that holds with room for its noise. An error rate that
// has not risen at all holds any margin, even one of zero. A tail's margin has
// the room in it.
func (c guardCheck) clear() bool {
	if c.tail {
		return !c.suspect()
	}
	return c.room.at(-guardClearance) >= 0 || c.Metric == policies.ErrorRate && c.Limit == 0 && c.change.mean >= 0
}

// has reports whether any of the point's checks is as asked.
func (p *pointEvidence) has(is func(guardCheck) bool) bool { return slices.ContainsFunc(p.checks, is) }

func (c guardCheck) doubtful() bool { return c.State == GuardDoubtful }
func (c guardCheck) broken() bool   { return c.State == GuardBroken }

// harmful reports a broken guard that is the change's doing.
func (c guardCheck) harmful() bool { return c.broken() && !c.inherited }

// suspect reports an estimate on the wrong side, proven or not.
func (c guardCheck) suspect() bool { return c.room.mean < 0 }

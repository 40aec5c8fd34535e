package search

import (
	"cmp"
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// A condition complicates a recipe, so it is charged this share of the gain.
const conditionShare = 0.05

// choice is a change that could be proved: a combination within a scope.
type choice struct {
	x     combo
	scope int
}

func (c choice) equal(d choice) bool { return c.scope == d.scope && c.x.equal(d.x) }

// gain returns a choice's mean gain over all the recipe's points.
func (b *belief) gain(c choice) float64 {
	gains, sum := b.outlook(c.x).gains, 0.0
	for _, p := range b.scopes[c.scope].points {
		sum += gains[p]
	}
	if c.scope > 0 {
		sum *= 1 - conditionShare
	}
	return sum / float64(len(b.points))
}

// at returns what runs at a point under a choice.
func (b *belief) at(c choice, point int) combo {
	if slices.Contains(b.scopes[c.scope].points, point) {
		return c.x
	}
	return b.control
}

// lead returns how much one choice gains over another, and the doubt in that.
func (b *belief) lead(c, d choice) (mean, sd float64) {
	sds := make([]float64, len(b.points))
	for p := range sds {
		sds[p] = b.gains.doubt(b.at(c, p), b.at(d, p), p)
	}
	return b.gain(c) - b.gain(d), doubtOfMean(sds, len(sds))
}

// spell returns a choice as a change, if one can express it.
func (b *belief) spell(c choice) (tuner.Change, bool) {
	change := b.change(c.x)
	if c.scope == 0 || c.x.control() {
		return change, true
	}
	change, ok := tuner.Conditional(b.Recipe, change)
	change.When = b.scopes[c.scope].when
	return change, ok
}

// safety is the chance that a choice runs and keeps the guards. It is 0 for one that is not allowed.
func (b *belief) safety(c choice) float64 {
	points := b.scopes[c.scope].points
	if !b.allows(c.x, points...) {
		return 0
	}
	if c.scope > 0 || len(b.Lost) > 0 {
		change, ok := b.spell(c)
		if !ok || slices.ContainsFunc(b.Lost, func(lost tuner.Change) bool { return lost.String() == change.String() }) {
			return 0
		}
	}
	// The points' guards tend to break together.
	holds, all, worst := b.holds(c.x), 1.0, 1.0
	for _, p := range points {
		all *= holds[p]
		worst = min(worst, holds[p])
	}
	return (all + worst) / 2 * b.hazards.survives(c.x)
}

// valued is a choice with its worth, by some measure.
type valued struct {
	choice
	worth float64
}

// appraisal gives what a choice would be worth if it were safe.
type appraisal func(choice) float64

// scoped returns x within its best scope. Only a worth above bar is worked out.
func (b *belief) scoped(x combo, appraise appraisal, bar float64) valued {
	best := valued{choice{x, 0}, 0}
	for scope := range b.scopes {
		c := choice{x, scope}
		if worth := appraise(c); worth > max(bar, best.worth) {
			if worth *= b.safety(c); worth > best.worth {
				best = valued{c, worth}
			}
		}
	}
	return best
}

// climb moves one knob at a time, at most that often, for as long as the worth grows.
func (b *belief) climb(x combo, appraise appraisal, moves int) valued {
	best := b.scoped(x, appraise, 0)
	for range moves {
		from := best.x
		for _, y := range b.neighbours(from) {
			if v := b.scoped(y, appraise, best.worth); v.worth > best.worth {
				best = v
			}
		}
		if best.x.equal(from) {
			break
		}
	}
	return best
}

// ranking returns the combinations that have been tried and may gain, the best first.
func (b *belief) ranking() []valued {
	var ranked []valued
	for _, x := range b.tried {
		if v := b.scoped(x, b.gain, 0); v.worth > 0 {
			ranked = append(ranked, v)
		}
	}
	slices.SortStableFunc(ranked, func(c, d valued) int { return cmp.Compare(d.worth, c.worth) })
	return ranked
}

// minGain is the policy's minimum, on the objective's axis.
func (b *belief) minGain() float64 { return stat.Axis(b.gains.metric).Step(b.Policy.MinGain) }

// expected is a choice's gain at the points that it touches, which are all that the judge sees.
func (b *belief) expected(c choice) float64 {
	gain := b.gain(c) * float64(len(b.points)) / float64(len(b.scopes[c.scope].points))
	if c.scope > 0 {
		gain /= 1 - conditionShare
	}
	return gain
}

// weakest returns a choice without the part that has least shown its worth within
// the choice's scope, and that part's standing, which is 1 once it has earned its place.
func (b *belief) weakest(c choice) (without choice, standing float64) {
	without, standing = c, 1
	for k, level := range c.x {
		d := choice{c.x.with(k, 0), c.scope}
		if level == 0 || d.x.control() {
			continue
		}
		mean, sd := b.lead(c, d)
		least := max(leastShare*b.gain(c), 1e-9)
		s := mean / max(earned*sd, least)
		switch {
		case s <= 0 || s >= standing:
		case b.lively(k):
			s = mean / max(earnedIfLively*sd, least)
		case mean > largePart && b.runs(d.x, b.order[0]) == 0:
			s = mean / max(earnedIfLarge*sd, least)
		}
		if s < standing && b.safety(d) >= neededForSafety*b.safety(c) {
			without, standing = d, s
		}
	}
	return without, standing
}

// lively reports whether a knob clearly does something: to the objective or a guard, at any point,
// beside any combination that has been tried.
func (b *belief) lively(knob int) bool {
	lively, known := b.livelyKnobs[knob]
	if known {
		return lively
	}
	var seen [mostOptions + 1]int
	for _, x := range slices.Backward(b.tried) {
		const enough = 5 // combinations of one level
		if seen[x[knob]]++; x[knob] > 0 && seen[x[knob]] <= enough && b.differ(x, x.with(knob, 0)) {
			lively = true
			break
		}
	}
	b.livelyKnobs[knob] = lively
	return lively
}

func (b *belief) differ(x, y combo) bool {
	if mean, sd := b.lead(choice{x, 0}, choice{y, 0}); math.Abs(mean) > livelySigmas*sd {
		return true
	}
	return slices.ContainsFunc(b.pointsFor(x, b.Panel), func(p int) bool {
		return slices.ContainsFunc(b.guards, func(g guard) bool {
			sigmas := livelyAtPoint
			if _, latency, _ := g.metric.Latency(); latency == policies.TTFT {
				sigmas *= 1.5 // its noise has outliers
			}
			return math.Abs(g.step(x, p)-g.step(y, p)) > sigmas*g.doubt(x, y, p)+1e-9
		})
	})
}

// unproven returns a choice without each part that may yet prove idle, the likeliest first. A
// part is beyond doubt only if two launches have differed in its knob alone, or its gain is very clear.
func (b *belief) unproven(c choice) []combo {
	var parts []valued
	for k, level := range c.x {
		d := choice{c.x.with(k, 0), c.scope}
		if level == 0 || d.x.control() || b.safety(d) < neededForSafety*b.safety(c) {
			continue
		}
		mean, sd := b.lead(c, d)
		isolated := slices.ContainsFunc(b.tried, func(x combo) bool {
			return x[k] > 0 && slices.ContainsFunc(b.tried, x.with(k, 0).equal)
		})
		if z := mean / (sd + 1e-9); !b.lively(k) || !isolated && z < beyondDoubt {
			parts = append(parts, valued{d, z})
		}
	}
	slices.SortStableFunc(parts, func(c, d valued) int { return cmp.Compare(c.worth, d.worth) })
	var xs []combo
	for _, part := range parts {
		xs = append(xs, part.x)
	}
	return xs
}

// prune drops the parts of a choice that have not earned their place, the weakest first.
func (b *belief) prune(c choice) choice {
	for {
		without, standing := b.weakest(c)
		if standing >= 1 {
			return c
		}
		c = without
	}
}

// finalists returns the best changes, pruned, that are worth the price of a proof.
func (b *belief) finalists(untried bool) []valued {
	const most = 8
	ranked := b.ranking()
	ranked = ranked[:min(len(ranked), most)]
	if untried && len(ranked) > 0 {
		ranked = append(ranked, b.climb(ranked[0].x, b.gain, 3))
	}
	var all []valued
	for _, v := range ranked {
		c := b.prune(v.choice)
		gain, sd := b.lead(c, choice{b.control, 0})
		safety := b.safety(c)
		if gain > sd && b.expected(c) >= 0.9*b.minGain() && safety > leastSafety &&
			!slices.ContainsFunc(all, func(d valued) bool { return d.equal(c) }) {
			all = append(all, valued{c, (gain - shyness*sd) * safety})
		}
	}
	slices.SortStableFunc(all, func(c, d valued) int { return cmp.Compare(d.worth, c.worth) })
	return all
}

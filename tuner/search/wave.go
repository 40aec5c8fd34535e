package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// wave gathers the probes of one step, within what is left of the budget.
type wave struct {
	Search
	*space
	number int
	left   int // measurements
	runOff bool
	probes []Probe
}

// add asks for a launch, unless the budget cannot pay for it, and reports whether it did.
func (w *wave) add(x combo, points []int) bool {
	if len(points) == 0 || len(points) > w.left {
		return false
	}
	probe := Probe{Change: w.change(x), Wave: w.number, RunOff: w.runOff}
	for _, p := range points {
		probe.Points = append(probe.Points, w.ids[p])
	}
	w.probes = append(w.probes, probe)
	w.left -= len(points)
	return true
}

// try asks for a launch on the panel.
func (w *wave) try(x combo) bool { return w.add(x, w.pointsFor(x, w.Panel)) }

// asked counts the launches of x, this wave's too, that were not lost to the cluster.
func (w *wave) asked(x combo) int {
	n := 0
	for _, p := range slices.Concat(w.Probes, w.probes) {
		if !p.Full && x.equal(w.combo(p.Change)) {
			n++
		}
	}
	return n
}

func (w *wave) step(format string, args ...any) Step {
	return Step{Probes: w.probes, Why: fmt.Sprintf(format, args...)}
}

// room is how many launches may still explore, beside those kept for the run-off.
func (w *wave) room() int {
	kept := min(max(int(runOffShare*float64(w.Budget/w.Panel)), 1), 10) * w.Panel
	if w.Panel < len(w.points) {
		kept += min(2*len(w.points), w.Budget/10)
	}
	return (w.left - kept) / w.Panel
}

// open is the first wave. The control runs at full length, for the baseline, and then as a probe. The
// two take the points in opposite orders, which tells a script's start-up from its first point's time.
func (w *wave) open() {
	points := w.pointsFor(w.control, max(w.Budget/5, w.Panel))
	slices.Reverse(points)
	if !w.add(w.control, points) {
		return
	}
	w.probes[0].Full = true
	for _, hint := range w.Hints {
		if x := w.combo(hint); !x.control() && w.asked(x) == 0 && 2*w.left > w.Budget {
			w.try(x)
		}
	}
	w.try(w.control)
}

// anchor runs the control if a point of the panel has had no probe of it, since all else is measured from there.
func (w *wave) anchor() {
	if slices.ContainsFunc(w.order[:w.Panel], w.unanchored) {
		w.try(w.control)
	}
}

func (w *wave) unanchored(point int) bool {
	return !slices.ContainsFunc(w.Probes, func(p Probe) bool {
		return !p.Full && p.Change.Empty() && slices.Contains(p.Points, w.ids[point])
	})
}

// screen moves each knob one step each way, and to each unordered value, in at most so many launches.
func (w *wave) screen(launches int) {
	var moves []levelOf
	for k, d := range w.knobs {
		for level := uint8(1); level < d.levels(); level++ {
			if !d.ordered() || square(d.rank(level)-d.rank(0)) < 2 {
				moves = append(moves, levelOf{k, level})
			}
		}
	}
	moves = slices.DeleteFunc(moves, func(m levelOf) bool { return w.asked(w.control.with(m.knob, m.level)) > 0 })
	rng := rand.New(rand.NewPCG(w.Seed, 1))
	rng.Shuffle(len(moves), func(i, j int) { moves[i], moves[j] = moves[j], moves[i] })
	xs := slices.Repeat([]combo{w.control}, max(min(launches, int(screenLaunches*float64(len(moves))+0.99)), 0))
	for i, m := range moves {
		for turn := range xs {
			x := &xs[(i+turn)%len(xs)]
			if y := x.with(m.knob, m.level); (*x)[m.knob] == 0 && len(w.pointsFor(y, 1)) > 0 {
				*x = y
				break
			}
		}
	}
	for _, x := range xs {
		if !x.control() {
			w.try(x)
		}
	}
}

// explore adds the launches with the greatest expected improvement on the leader, for as long as that
// is worth a launch. Each counts as known while the next is chosen, so that they differ.
func (w *wave) explore(b *belief, launches int) {
	ranked := b.ranking()
	leader, bar := choice{b.control, 0}, b.minGain()
	starts := []combo{b.control}
	if len(ranked) > 0 {
		leader = ranked[0].choice
		bar = max(bar, ranked[0].worth)
		starts = append(starts, b.prune(leader).x)
	}
	for _, v := range ranked[:min(len(ranked), 2)] {
		if !slices.ContainsFunc(starts, v.x.equal) {
			starts = append(starts, v.x)
		}
	}
	noise := b.gains.noise()
	met := b.meetings()
	appraise := func(c choice) float64 {
		_, sd := b.lead(c, leader)
		lead := b.gain(c) - bar
		// A launch resolves only so much of the doubt as stands above its noise.
		worth := improvement(lead, boldness*sd) * (1 - noise/math.Hypot(sd, noise))
		// Two values that have never met may hold a surprise, of which the model has had no sign.
		surprise := max(surpriseSize*bar, leastSurprise)
		return worth + surpriseChance*met.strangers(c.x)*(improvement(lead, math.Hypot(sd, surprise))-improvement(lead, sd))
	}
	enough := enoughGain * bar
	if len(w.Probes) < int(thoroughLaunches*float64(w.options()))+2 {
		enough /= 20
	}
	for range launches {
		var best valued
		for _, x := range starts {
			if v := b.climb(x, appraise, climbMoves); v.worth > best.worth {
				best = v
			}
		}
		if best.worth <= enough || !w.try(best.x) {
			return
		}
		met.add(best.x)
		enough /= 2 // the wave has to be waited for anyway
		for _, p := range w.pointsFor(best.x, w.Panel) {
			if g := b.gains.processes[p]; g != nil {
				g.expect(best.x)
			}
		}
	}
}

// meetings holds the pairs of levels that have been in one launch, as bits: by a knob, its level, and an earlier knob.
type meetings [mostKnobs][mostOptions + 1][mostKnobs]uint16

func (b *belief) meetings() *meetings {
	var met meetings
	for _, x := range b.tried {
		if b.hazards.survives(x) > 0 {
			met.add(x)
		}
	}
	return &met
}

func (m *meetings) add(x combo) {
	for k, level := range x {
		for j, other := range x[:k] {
			m[k][level][j] |= 1 << other
		}
	}
}

// strangers counts the pairs of x's levels that have never met, for each knob.
func (m *meetings) strangers(x combo) float64 {
	n := 0
	for k, level := range x {
		for j, other := range x[:k] {
			n += int(^m[k][level][j] >> other & 1)
		}
	}
	return float64(n) / float64(len(x))
}

// runOffs counts the waves of the run-off so far.
func (w *wave) runOffs() int {
	waves := map[int]bool{}
	for _, p := range w.Probes {
		if p.RunOff {
			waves[p.Wave] = true
		}
	}
	return len(waves)
}

// contest adds the launches of a run-off: the leader at every point, and then again whatever could
// still change the result. The best of many leads partly by luck, and may have passed a guard by luck.
func (w *wave) contest(b *belief, finalists []valued) {
	const mostRuns, sure = 3, 0.95
	w.runOff = true
	leader := finalists[0].choice
	if w.cover(b, leader.x); w.Wide && len(w.probes) > 0 && w.asked(leader.x) < 2 {
		w.try(leader.x)
	}
	again := func(x combo, most int) {
		fresh := !slices.ContainsFunc(w.probes, func(p Probe) bool { return x.equal(w.combo(p.Change)) })
		// One launch is kept for a winner that pruning has yet to make.
		if fresh && w.asked(x) < most && (w.left >= 2*w.Panel || len(w.probes) == 0) {
			w.try(x)
		}
	}
	contested := func(c choice) {
		_, sd := b.lead(c, leader)
		if improvement(b.gain(c)*b.safety(c)-finalists[0].worth, sd) > contestGain*finalists[0].worth {
			again(c.x, mostRuns)
			again(leader.x, mostRuns+1)
		}
	}
	if b.safety(leader) < sure {
		again(leader.x, mostRuns)
		again(b.control, mostRuns)
	}
	for _, without := range b.unproven(leader) {
		again(without, mostRuns)
	}
	if ranked := b.ranking(); !ranked[0].equal(leader) {
		contested(ranked[0].choice)
	}
	for _, v := range finalists[1:min(len(finalists), 3)] {
		contested(v.choice)
	}
}

// cover runs x where it has not run, beside the control if that is unknown there. A
// server that starts may still fail under some load.
func (w *wave) cover(b *belief, x combo) {
	var unseen, unknown []int
	for _, p := range w.pointsFor(x, len(w.points)) {
		if b.runs(x, p) > 0 {
			continue
		}
		unseen = append(unseen, p)
		if w.unanchored(p) {
			unknown = append(unknown, p)
		}
	}
	if w.add(x, unseen[:max(min(len(unseen), w.left), 0)]) {
		w.add(w.control, unknown)
	}
}

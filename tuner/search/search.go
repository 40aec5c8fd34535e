// Package search chooses which combinations of knobs to measure, and names those
// that are worth a proof. It claims nothing: only the judge does.
//
// What a search pays for is launches, so each reads a panel of points: all of
// them, where they are cheap beside a start-up. It screens the knobs, explores by
// the expected improvement under Gaussian processes of the objective and the
// guards, and ends with a run-off.
package search

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/stat"
)

// Search looks for the change worth proving. Its measurements choose a
// candidate and never count toward a verdict.
type Search struct {
	Recipe tuner.Recipe
	Knobs  []knobs.Knob
	Hints  []tuner.Change // tried first; each must have passed Admit
	Lost   []tuner.Change // never the winner
	Policy policies.Verdict
	Size
	// Wide asks for few, wide waves, where jobs queue for long.
	Wide   bool
	Seed   uint64
	Probes []Probe // those run so far, in order
}

// Probe is one launch of a search. An empty Change is the control.
type Probe struct {
	Change       tuner.Change        `json:"change"`
	Points       []tuner.PointID     `json:"points"` // in the order to run
	Wave         int                 `json:"wave"`
	Full         bool                `json:"full,omitempty"` // it may not be shortened
	RunOff       bool                `json:"run_off,omitempty"`
	Measurements []tuner.Measurement `json:"measurements,omitempty"`
	// Failed blames the change. A probe with neither measurements nor blame
	// teaches nothing.
	Failed bool `json:"failed,omitempty"`
}

// Launch returns the probe's points in their order, each as short as it may be if the runner can shorten it.
func (p Probe) Launch(r tuner.Recipe, short bool) tuner.Launch {
	l := tuner.Launch{Arm: tuner.Candidate}
	if p.Change.Empty() {
		l.Arm = tuner.Control
	}
	for _, id := range p.Points {
		l.Points = append(l.Points, tuner.Pick(r.Points, []tuner.PointID{id})...)
	}
	if !short || p.Full {
		return l
	}
	l.Requests = map[tuner.PointID]int{}
	for _, point := range l.Points {
		if r.Shortens(point) {
			l.Requests[point.ID()] = tuner.FewestPerSlot * point.Conc
		}
		l.Brief = l.Brief || point.Dataset == tuner.Agentic
	}
	return l
}

// FailedGuard reports whether a guard stood between a change and a pass, so that a runner-up may do better.
func FailedGuard(j tuner.Judgement) bool {
	return len(j.Missing) > 0 || !j.Hopeless && slices.ContainsFunc(j.Points, func(p tuner.PointResult) bool {
		return slices.ContainsFunc(p.Guards, func(g tuner.Guard) bool { return g.State != tuner.GuardHeld })
	})
}

// Step is the next wave of probes or, without any, the search's result.
type Step struct {
	Probes []Probe
	Winner tuner.Change // empty if nothing is worth proving
	// RunnersUp are to be proved in turn, if the winner fails on a guard.
	RunnersUp []tuner.Change
	Idle      []knobs.Knob // those that clearly did nothing
	Worth     []Worth
	Why       string // in whole sentences
}

const (
	// A Wide search explores in wideWaves, and has one more for its run-off.
	wideWaves     = 3
	mostRunOffs   = 4
	mostRunnersUp = 2
)

// Next returns the next wave or the result. It depends on its input alone, so a
// search resumes from its stored probes.
func (s Search) Next() Step {
	s.Panel = max(min(s.Panel, len(s.Recipe.Points)), 1)
	sp := s.space()
	if len(sp.knobs) == 0 || len(sp.points) == 0 {
		return Step{Why: "The recipe has nothing to vary."}
	}
	w := &wave{Search: s, space: sp, left: s.Budget - asked(s.Probes)}
	for _, p := range s.Probes {
		w.number = max(w.number, p.Wave+1)
	}
	if len(s.Probes) == 0 {
		if w.open(); len(w.probes) == 0 {
			return Step{Why: "The budget allows no search."}
		}
		if s.Wide {
			w.screen(w.room() / 2)
		}
		return w.step("Measuring the control, and what a launch costs.")
	}
	// The first wave may have been cut short, or spoiled.
	if w.anchor(); len(w.probes) > 0 {
		return w.step("Measuring the control.")
	}
	if w.number <= 2 && !s.Wide && !w.screened() {
		if w.screen(int(screenShare * float64(w.room()))); len(w.probes) > 0 {
			return w.step("Screening %s.", tuner.Counted(len(sp.knobs), "knob"))
		}
	}
	b := s.believe(sp)
	if b == nil {
		return Step{Why: fmt.Sprintf("No launch gave a result for %s.", s.Policy.Objective)}
	}
	finalists := b.finalists(true)
	if len(finalists) > 0 {
		w.left -= b.heldBack(finalists[0].choice)
	}
	runOffs := w.runOffs()
	if runOffs == 0 {
		launches := w.launches()
		if len(finalists) == 0 && !s.Wide {
			launches = max(launches, 1) // there is nothing to keep a run-off for
		}
		if w.explore(b, launches); len(w.probes) > 0 {
			return w.step("Trying %s.%s", tuner.Counted(len(w.probes), "combination"), b.bestSoFar(finalists))
		}
	}
	if len(finalists) > 0 && runOffs < mostRunOffs && (!s.Wide || runOffs == 0) {
		if w.contest(b, finalists); len(w.probes) > 0 {
			return w.step("Running the best changes again.%s", b.bestSoFar(finalists))
		}
	}
	return b.result(b.finalists(false))
}

// screened reports whether anything but the control and the hints has been tried.
func (w *wave) screened() bool {
	return slices.ContainsFunc(w.Probes, func(p Probe) bool {
		x := w.combo(p.Change)
		return !x.control() && !slices.ContainsFunc(w.Hints, func(hint tuner.Change) bool { return x.equal(w.combo(hint)) })
	})
}

// launches is the size of a wave that explores. Waves grow with what is known, since each launch then changes less.
func (w *wave) launches() int {
	room := w.room()
	switch {
	case !w.Wide:
		return min(room, 1+len(w.Probes)/waveGrowth)
	case w.number < wideWaves:
		return room / (wideWaves - w.number)
	case 4*room*w.Panel > w.Budget: // a night's end or a fault cut the waves short
		return room / 2
	default:
		return 0
	}
}

func (b *belief) percent(c choice) string {
	return tuner.SignedPercent(stat.Axis(b.gains.metric).Gain(b.expected(c)))
}

func (b *belief) bestSoFar(finalists []valued) string {
	if len(finalists) == 0 {
		return ""
	}
	return " The best so far is expected to give " + b.percent(finalists[0].choice) + "."
}

// heldBack returns the measurements that a search leaves unspent because its leader's proof will
// run long: its gain is small against the noise, or a guard is too noisy to clear in the fewest rounds.
func (b *belief) heldBack(leader choice) int {
	shortened := 1.0
	if readings := b.readings[b.order[0]]; len(readings) > 0 {
		shortened = readings[0].length.Share()
	}
	// The leader leads partly by luck, and the proof's points are longer than a probe's.
	_, sd := b.lead(leader, choice{b.control, 0})
	gain := max(b.expected(leader)-sd, b.minGain(), 1e-6)
	noise := math.Sqrt(shortened) * b.gains.noise() / gain
	rounds := max(2*square(proofSigmas*noise), cost.FewestRounds+min(spareRounds, spareSigmas*noise))
	extra := 0.0
	for _, p := range b.scopes[leader.scope].points {
		own := rounds
		for _, g := range b.guards {
			if process := g.processes[g.leans[p][0].point]; g.over == nil && g.least[p] > unguarded {
				room := max(g.step(leader.x, p)-g.warp(g.least[p]), 1e-6)
				own = max(own, 2*shortened*process.noise*square(guardSigmas/room))
			}
		}
		extra += 2 * (min(own, judge.PlannedRounds) - cost.FewestRounds)
	}
	return min(int(extra), b.Budget/5)
}

func (b *belief) result(finalists []valued) Step {
	searched := tuner.Counted(len(b.knobs), "knob") + " in " + countLaunches(len(b.Probes))
	step := Step{Idle: b.idle()}
	if len(finalists) == 0 {
		step.Why = b.whyNone(searched)
		step.Worth = b.worth(b.control)
		return step
	}
	winner := finalists[0].choice
	step.Winner, _ = b.spell(winner)
	step.Worth = b.worth(winner.x)
	step.Why = fmt.Sprintf("A search of %s expects %s.%s", searched, b.percent(winner), b.leftAlone(winner))
	// What broke one guard is likely to break it again, so each is clearly safer than the last, where any is.
	last, rest := winner, finalists[1:]
	for len(rest) > 0 && len(step.RunnersUp) < mostRunnersUp {
		i := max(slices.IndexFunc(rest, func(v valued) bool { return 1-b.safety(v.choice) < (1-b.safety(last))/3 }), 0)
		last, rest = rest[i].choice, rest[i+1:]
		change, _ := b.spell(last)
		step.RunnersUp = append(step.RunnersUp, change)
	}
	return step
}

func countLaunches(launches int) string {
	if launches == 1 {
		return "1 launch"
	}
	return fmt.Sprintf("%d launches", launches)
}

// idle lists the knobs of which every value ran, and none can have moved the objective by the minimum gain.
func (b *belief) idle() []knobs.Knob {
	var idle []knobs.Knob
	for k, d := range b.knobs {
		quiet := !b.lively(k)
		for level := uint8(1); level < d.levels() && quiet; level++ {
			quiet = slices.ContainsFunc(b.tried, func(x combo) bool {
				mean, sd := b.lead(choice{x, 0}, choice{x.with(k, 0), 0})
				return x[k] == level && b.hazards.survives(x) > 0 && max(mean, -mean)+sd < b.minGain()
			})
		}
		if quiet {
			idle = append(idle, d.Knob)
		}
	}
	return idle
}

// leftAlone names the knobs that are no part of the winner, in a sentence.
func (b *belief) leftAlone(winner choice) string {
	var names []string
	for k, d := range b.knobs {
		if winner.x[k] == 0 {
			names = append(names, knobs.Spoken(d.Name))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " No other value of " + strings.Join(names, ", ") + " earned a place."
}

func (b *belief) whyNone(searched string) string {
	best := choice{b.control, 0}
	for _, x := range b.tried {
		c := choice{x, 0}
		if gain, sd := b.lead(c, choice{b.control, 0}); gain > max(b.gain(best), b.minGain(), 2*sd) &&
			b.hazards.survives(x) > 0 && slices.Min(b.holds(x)) < 0.5 {
			best = c
		}
	}
	if !best.x.control() {
		return fmt.Sprintf("The best change, %s, gains about %s but is expected to break a guard of the verdict policy.",
			b.change(best.x), b.percent(best))
	}
	return fmt.Sprintf("In a search of %s, no change clearly reached the minimum gain of %s.",
		searched, tuner.Percent(b.Policy.MinGain))
}

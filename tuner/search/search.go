// Package search chooses which combinations of knobs to measure, and names the
// one that is worth a proof. It claims nothing: only the judge does.
package search

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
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
	Noise  stat.Noise
	// Budget is how many measurements all probes together may ask for.
	Budget int
	// Wide asks for few, wide waves, where jobs queue for long.
	Wide bool
	// StartUp is what starting a server costs, in measurements. The dearer it
	// is, the more points each launch measures.
	StartUp float64
	Seed    uint64
	Probes  []Probe // those run so far, in order
}

// Probe is one launch of a search. An empty Change is the control.
type Probe struct {
	Change       tuner.Change        `json:"change"`
	Points       []tuner.PointID     `json:"points"`
	Wave         int                 `json:"wave"`
	Measurements []tuner.Measurement `json:"measurements,omitempty"`
	// Failed blames the change. A probe with neither measurements nor blame
	// teaches nothing.
	Failed bool `json:"failed,omitempty"`
}

// Step is the next wave of probes or, without any, the search's result.
type Step struct {
	Probes []Probe
	Winner tuner.Change // empty if nothing is worth proving
	Why    string       // in whole sentences
}

const (
	// wideWaves is how many waves a Wide search takes, besides one that is
	// needed only where its winner may fail.
	wideWaves = 3
	// A search stops once the gain still to be found is expected to be below
	// these shares of the gain in hand, or of the policy's minimum.
	enoughOfGain, enoughOfMinimum = 0.008, 0.03
)

// Next returns the next wave or the result. It depends on its input alone, so a
// search resumes from its stored probes.
func (s Search) Next() Step {
	sp := s.space()
	if len(sp.knobs) == 0 || len(sp.points) == 0 {
		return Step{Why: "The recipe has nothing to vary."}
	}
	w := &wave{Search: s, space: sp, left: s.Budget}
	for i, p := range s.Probes {
		w.left -= len(p.Points)
		if w.number = max(w.number, p.Wave+1); i == 0 || p.Wave != s.Probes[i-1].Wave {
			w.before++
		}
	}
	w.rng = rand.New(rand.NewPCG(s.Seed, uint64(len(s.Probes))))
	if len(s.Probes) == 0 {
		w.screen()
		return w.step("Screening %s on a few cheap points.", tuner.Counted(len(sp.knobs), "knob"))
	}
	b := s.fit(sp)
	if !b.states(b.objective) {
		return Step{Why: fmt.Sprintf("No launch gave a result for %s.", b.objective)}
	}
	leader, otherwise := b.best(steady)
	rivals := b.rivals(leader, otherwise)
	w.left -= b.heldBack(leader, s.Budget)
	room := w.left - w.reserve()
	// Wide waves spend all there is, unless a night's end or a fault cut one short.
	if room <= 0 || s.Wide && w.before >= wideWaves && room <= s.Budget/4 {
		return w.finish(b)
	}
	size := w.size(room)
	var spots []combo
	// What they show must leave measurements to follow it up.
	if 3*room > s.Budget {
		spots = b.blindSpots(leader, (size+1)/2)
	}
	if len(spots) == 0 && b.settled(leader, rivals) {
		return w.finish(b)
	}
	d := b.designer(leader, rivals, w.costs(), w.rng)
	for _, doubt := range b.doubts(leader, rivals, 1+size/5) {
		w.add(doubt.x, doubt.point)
		d.commit(doubt)
	}
	w.explore(d, spots, size)
	return w.step("The best change so far, at about %s, is being tested against %s.",
		tuner.SignedPercent(b.expected(leader)), tuner.Counted(len(rivals), "rival"))
}

// expected is a choice's gain at the points that it touches.
func (b *posterior) expected(c choice) policies.Fraction {
	return stat.Axis(b.objective).Gain(b.gain(c) * float64(len(b.points)) / float64(len(b.scopes[c.scope].points)))
}

// settled reports whether more measurements are unlikely to change the result.
func (b *posterior) settled(leader choice, rivals []rival) bool {
	for k, d := range b.knobs {
		for level := range d.levels() {
			seen := slices.ContainsFunc(b.readings, func(r reading) bool { return r.x[k] == level })
			if !seen && !slices.ContainsFunc(b.hazards.failed, func(f site) bool { return f.x[k] == level }) {
				return false
			}
		}
	}
	// Until there are readings to spare, noise cannot be told from effects.
	spare := 2 * b.options()
	if b.gains.typicalNoise() < 0.001 {
		spare = 0
	}
	if len(b.readings) < b.options()+max(len(b.knobs), spare)+len(b.points)+2 {
		return false
	}
	gain, sd := b.lead(leader, choice{b.control, leader.scope})
	if gain+3*sd+4*regret(rivals) < b.needed(leader) {
		return true
	}
	if b.passable(leader, careful) {
		kept := b.prune(leader, lean)
		for k, level := range kept.x {
			if level > 0 && b.evidence[k] < beyondDoubt {
				return false
			}
		}
		gain = b.gain(kept)
	}
	// A part too small to keep is no reason to go on.
	return regret(rivals)+max(b.gain(leader)-(1+2*leastShare)*gain, 0) < max(enoughOfGain*gain,
		enoughOfMinimum*b.minGain)
}

// doubts returns the measurements that show whether the leader and its most
// promising rivals are allowed at all: whether they run, and keep the guards.
func (b *posterior) doubts(leader choice, rivals []rival, most int) []site {
	var sites []site
	if s, ok := b.doubt(leader); ok {
		sites = append(sites, s)
	}
	rivals = slices.Clone(rivals)
	for i, r := range rivals {
		// A risky rival that is two knobs away is reached through no nearer one.
		if r.far && b.hazards.risk(r.x, b.exposed(r.choice)...) > steady.risk {
			rivals[i].improvement /= farWeight
		}
	}
	slices.SortStableFunc(rivals, func(a, b rival) int { return cmp.Compare(b.improvement, a.improvement) })
	for _, r := range rivals {
		if len(sites) >= most ||
			r.improvement < max(0.3*rivals[0].improvement, enoughOfGain*b.gain(leader), enoughOfMinimum*b.minGain) {
			break
		}
		// The design itself reaches those that are likely to run.
		risky := b.hazards.risk(r.x, b.exposed(r.choice)...) > steady.risk
		if s, ok := b.doubt(r.choice); ok && (risky || r.gap < 0) {
			sites = append(sites, s)
		}
	}
	return sites
}

func (b *posterior) doubt(c choice) (site, bool) {
	const enough = 3 // readings of one site
	exposed := b.exposed(c)
	for _, p := range b.heaviest(exposed) {
		if b.hazards.risk(c.x, exposed...) > careful.risk/2 && !ranAt(b.hazards.worked, c.x, p) {
			return site{c.x, p}, true
		}
	}
	breach, worst := b.breach(c.x, b.scopes[c.scope].points, careful)
	made := 0
	for _, s := range b.hazards.worked {
		if s.point == worst && slices.Equal(s.x, c.x) {
			made++
		}
	}
	return site{c.x, worst}, breach > 0 && made < enough && !c.x.control()
}

// finish runs the winner where it has not run yet, and then names it. A server
// that starts may still fail under load.
func (w *wave) finish(b *posterior) Step {
	const mostChecks = 6
	mayRun, st := w.left > 0 && (!w.Wide || w.before <= wideWaves), careful
	if mayRun && w.left > 1 {
		st = lean
	}
	winner, ok := b.winner(st)
	if !ok {
		return Step{Why: b.whyNone(winner, w.Policy)}
	}
	points := b.heaviestFirst(b.exposed(winner))
	asked := func(point int) bool {
		return slices.ContainsFunc(w.Probes, func(p Probe) bool {
			return slices.Equal(b.combo(p.Change), winner.x) && slices.Contains(p.Points, b.ids[point])
		})
	}
	heavy := slices.DeleteFunc(b.heaviest(points), asked)
	// Where a wave takes hours, the proof may as well show a small risk.
	if mayRun && len(heavy) > 0 && (!w.Wide || b.hazards.risk(winner.x, points...) > careful.risk/2) {
		rest := slices.DeleteFunc(points, func(p int) bool { return asked(p) || slices.Contains(heavy, p) })
		w.add(winner.x, append(heavy, spread(rest, min(w.left/2, mostChecks)-len(heavy))...)...)
		return w.step("Running the winner under the heaviest load.")
	}
	change, _ := b.spell(winner)
	return Step{
		Winner: change,
		Why: fmt.Sprintf("A search of %s in %s expects %s.%s",
			tuner.Counted(len(b.knobs), "knob"), tuner.Counted(len(b.readings)+len(b.hazards.failed), "measurement"),
			tuner.SignedPercent(b.expected(winner)), b.leftAlone(winner)),
	}
}

// leftAlone names the knobs that are no part of the winner, in a sentence.
func (b *posterior) leftAlone(winner choice) string {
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

func (b *posterior) whyNone(best choice, p policies.Verdict) string {
	free, _ := b.bestIn(0, stance{risk: careful.risk, marginShare: 1e6, slack: 1e6})
	sure, sd := b.lead(free, choice{b.control, 0})
	switch {
	case b.gain(best) < b.needed(best) && b.gain(free) > max(b.minGain, 0) && sure > 2*sd:
		return fmt.Sprintf("The best change, %s, "+
			"gains about %s but is expected to break a guard of the verdict policy.",
			b.change(free.x), tuner.SignedPercent(b.expected(free)))
	case b.merit(best, careful, -1) < b.gain(best)-1e-12:
		return "No change is expected to keep within the guards and limits of the verdict policy."
	default:
		return fmt.Sprintf("In %s of %s, no change clearly reached the minimum gain of %s.",
			tuner.Counted(len(b.readings)+len(b.hazards.failed), "measurement"), tuner.Counted(len(b.knobs), "knob"),
			tuner.Percent(p.MinGain))
	}
}

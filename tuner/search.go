package tuner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"nightjar/policies"
)

// Search looks for the change worth proving. Its measurements choose a
// candidate and never count toward a verdict.
type Search struct {
	Recipe Recipe
	Knobs  []Knob
	Hints  []Change // tried first; each must have passed Admit
	Lost   []Change // never the winner
	Policy policies.Verdict
	Noise  Noise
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
	Change       Change        `json:"change"`
	Points       []PointID     `json:"points"`
	Wave         int           `json:"wave"`
	Measurements []Measurement `json:"measurements,omitempty"`
	// Failed blames the change. A probe with neither measurements nor blame
	// teaches nothing.
	Failed bool `json:"failed,omitempty"`
}

// SearchStep is the next wave of probes or, without any, the search's result.
type SearchStep struct {
	Probes   []Probe
	Winner   Change // empty if nothing is worth proving
	Expected policies.Fraction
	Why      string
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
func (s Search) Next() SearchStep {
	sp := s.space()
	if len(sp.knobs) == 0 || len(sp.points) == 0 {
		return SearchStep{Why: "the recipe has nothing to vary"}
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
		return w.step("screening %s on a few cheap points", counted(len(sp.knobs), "knob"))
	}
	b := s.believe(sp)
	if !b.states(b.objective) {
		return SearchStep{Why: fmt.Sprintf("no launch gave a result for %s", b.objective)}
	}
	leader, otherwise := b.best(steady)
	rivals := b.rivals(leader, otherwise)
	w.left -= b.heldBack(leader, s.Budget)
	room := w.left - w.reserve()
	if room > 0 && (!s.Wide || w.before < wideWaves) && !b.settled(leader, rivals) {
		size := w.size(room)
		d := b.designer(leader, rivals, w.costs(), w.rng)
		for _, doubt := range b.doubts(leader, rivals, 1+size/5) {
			w.add(doubt.x, doubt.point)
			d.commit(doubt)
		}
		w.explore(d, size)
		return w.step("telling the best change so far, at about %s, from %s", signedPercent(b.expected(leader)), counted(len(rivals), "rival"))
	}
	return w.finish(b)
}

// expected is a choice's gain at the points that it touches.
func (b *belief) expected(c choice) policies.Fraction {
	return axis(b.objective).gain(b.gain(c) * float64(len(b.points)) / float64(len(b.scopes[c.scope].points)))
}

// settled reports whether more measurements are unlikely to change the result.
func (b *belief) settled(leader choice, rivals []rival) bool {
	for k, d := range b.knobs {
		for level := range d.levels() {
			seen := slices.ContainsFunc(b.readings, func(r reading) bool { return r.x[k] == level })
			if !seen && !slices.ContainsFunc(b.hazards.failed, func(f site) bool { return f.x[k] == level }) {
				return false
			}
		}
	}
	// Until there are readings to spare, noise cannot be told from effects.
	if len(b.readings) < b.options()+len(b.knobs)+len(b.points)+2 {
		return false
	}
	gain, sd := b.lead(leader, choice{b.control, leader.scope})
	if gain+3*sd+4*regret(rivals) < b.needed(leader) {
		return true
	}
	if b.passable(leader) {
		gain = b.gain(b.prune(leader))
	}
	return regret(rivals)+b.gain(leader)-gain < max(enoughOfGain*gain, enoughOfMinimum*b.minGain)
}

// doubts returns the measurements that show whether the leader and its most
// promising rivals are allowed at all: whether they run, and keep the guards.
func (b *belief) doubts(leader choice, rivals []rival, most int) []site {
	var sites []site
	if s, ok := b.doubt(leader); ok {
		sites = append(sites, s)
	}
	rivals = slices.SortedStableFunc(slices.Values(rivals), func(a, b rival) int { return cmp.Compare(b.upside, a.upside) })
	for _, r := range rivals {
		if len(sites) >= most || r.upside < max(0.3*rivals[0].upside, enoughOfGain*b.gain(leader), enoughOfMinimum*b.minGain) {
			break
		}
		// The design itself reaches those that are likely to run.
		risky := b.hazards.risk(r.x, b.scopes[r.scope].points...) > steady.risk
		if s, ok := b.doubt(r.choice); ok && (risky || r.gap < 0) {
			sites = append(sites, s)
		}
	}
	return sites
}

func (b *belief) doubt(c choice) (site, bool) {
	const enough = 3 // readings of one site
	points := b.scopes[c.scope].points
	heaviest := b.heaviestFirst(points)[0]
	if b.hazards.risk(c.x, points...) > careful.risk/2 && !ranAt(b.hazards.worked, c.x, heaviest) {
		return site{c.x, heaviest}, true
	}
	breach, worst := b.breach(c.x, points, careful)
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
func (w *wave) finish(b *belief) SearchStep {
	const mostChecks = 6
	winner, ok := b.winner()
	if !ok {
		return SearchStep{Why: b.whyNone(winner, w.Policy)}
	}
	points := b.heaviestFirst(b.scopes[winner.scope].points)
	unseen := slices.DeleteFunc(slices.Clone(points), func(p int) bool { return ranAt(b.hazards.worked, winner.x, p) })
	asked := slices.ContainsFunc(w.Probes, func(p Probe) bool {
		return slices.Equal(b.combo(p.Change), winner.x) && slices.Contains(p.Points, b.ids[points[0]])
	})
	waits := w.Wide && (w.before > wideWaves || w.before == wideWaves && b.hazards.risk(winner.x, points...) < 0.02)
	if !asked && !waits && w.left > 0 {
		w.add(winner.x, spread(unseen, min(max(w.left-2, 1), mostChecks))...)
		return w.step("running the winner under the heaviest load")
	}
	change, _ := b.spell(winner)
	return SearchStep{
		Winner: change, Expected: b.expected(winner),
		Why: fmt.Sprintf("a search of %s in %s expects %s; only fresh rounds count toward the verdict",
			counted(len(b.knobs), "knob"), counted(len(b.readings)+len(b.hazards.failed), "measurement"), signedPercent(b.expected(winner))),
	}
}

func (b *belief) whyNone(best choice, p policies.Verdict) string {
	free, _ := b.bestIn(0, stance{risk: careful.risk, leash: 1e6, slack: 1e6})
	switch {
	case b.gain(best) < b.needed(best) && b.gain(free) > max(b.minGain, 0):
		return fmt.Sprintf("the best change, %s, gains about %s but is expected to break a guard of the verdict policy",
			b.change(free.x), signedPercent(b.expected(free)))
	case b.merit(best, careful, -1) < b.gain(best)-1e-12:
		return "no change is expected to keep within the guards and limits of the verdict policy"
	default:
		return fmt.Sprintf("in %s of %s, no change clearly reached the minimum gain of %s",
			counted(len(b.readings)+len(b.hazards.failed), "measurement"), counted(len(b.knobs), "knob"), plainPercent(p.MinGain))
	}
}

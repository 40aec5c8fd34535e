package cost

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// Proposal is an attempt that a night could start.
type Proposal struct {
	Recipes []tuner.Recipe
	Change  tuner.Change // empty for a search
	Knobs   []knobs.Knob
	Hints   []tuner.Change
	Behind  int // how many versions a bump crosses
	// Promise, if set, is the gain that Why gives reason to expect of the change.
	Promise policies.Fraction
	Why     string
	// Idle is the time since the recipe was last attempted or its image moved;
	// 0 if unknown.
	Idle      time.Duration
	Attempted bool
	Preferred bool
	Cost      policies.GPUHours

	// worth is the expected gain in percent per GPU-hour, weighted for age and
	// preference. It orders proposals and claims nothing.
	worth   float64
	Reasons []string
}

const (
	oneDay = 24 * time.Hour
	// overdue is how long after an attempt a recipe counts as waiting again.
	overdue = 30 * oneDay
	// agingPeriod of idleness adds the proposal's own score to it once more.
	agingPeriod = 14 * oneDay
	// usualBumpGain is the median over 72 image changes merged in InferenceX.
	usualBumpGain   = 0.013
	preferredWeight = 4
	// agenticWeight favours what InferenceX works on: 82 of its 113 changes in August 2026.
	// Such a point runs for an hour, so by cost alone none would ever be reached.
	agenticWeight = 8
	// leftByExperts is a guess at the share of a search's usual gain that is left
	// in a benchmark's recipe, which its vendor has tuned already.
	leftByExperts = 0.25
)

// Rank scores proposals and returns them best first. So that no recipe
// starves, a score grows while its recipe is idle, and first place never goes
// to a recipe that was attempted lately while another waits.
func Rank(proposals []Proposal) []Proposal {
	ranked := slices.Clone(proposals)
	for i := range ranked {
		ranked[i].score()
	}
	slices.SortStableFunc(ranked, func(a, b Proposal) int {
		return cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(a.key(), b.key()))
	})
	if i := slices.IndexFunc(ranked, Proposal.waiting); i > 0 {
		first := ranked[i]
		first.Reasons = append(first.Reasons, "goes first, since those that score higher were attempted lately")
		ranked = slices.Insert(slices.Delete(ranked, i, i+1), 0, first)
	}
	return ranked
}

func (p Proposal) waiting() bool { return !p.Attempted || p.Idle >= overdue }

func (p Proposal) key() tuner.Key {
	if len(p.Recipes) == 0 {
		return ""
	}
	return p.Recipes[0].Key
}

func (p *Proposal) score() {
	gain, why := p.expectedGain()
	p.Reasons = []string{why}
	weigh := func(applies bool, weight float64, format string, args ...any) {
		if applies {
			gain *= weight
			p.Reasons = append(p.Reasons, fmt.Sprintf(format, args...))
		}
	}
	weigh(len(p.Recipes) > 1, float64(len(p.Recipes)), "serves %d recipes at once", len(p.Recipes))
	weigh(slices.ContainsFunc(p.Recipes, tuner.Recipe.Agentic), agenticWeight, "agentic, like most of today's changes")
	weigh(p.Preferred, preferredWeight, "on the team's prefer list")
	weigh(!p.Attempted, 2, "never attempted")
	weigh(p.Idle >= oneDay, 1+float64(p.Idle)/float64(agingPeriod), "idle for %s",
		tuner.Counted(int(p.Idle/oneDay), "day"))
	p.worth = 100 * gain / max(float64(p.Cost), 0.01)
}

func (p Proposal) expectedGain() (float64, string) {
	switch {
	case p.Promise > 0:
		return float64(p.Promise), p.Why
	case p.Change.Image != "":
		behind := max(p.Behind, 1)
		why := "the image is " + tuner.Counted(behind, "version") + " behind"
		return 2 * usualBumpGain * math.Sqrt(float64(behind)), why
	case !p.Change.Empty():
		return float64(knobs.UsualPromise), "one change to try"
	}
	// Knobs overlap and most do nothing, so each counts for less than the last.
	gain := 0.0
	for i, knob := range p.Knobs {
		gain += float64(cmp.Or(knob.Promise, knobs.UsualPromise)) / float64(2*(i+1))
	}
	why := tuner.Counted(len(p.Knobs), "knob") + " to search"
	if len(p.Hints) > 0 {
		gain += float64(knobs.UsualPromise) / 4 * math.Sqrt(float64(len(p.Hints)))
		why += ", with " + tuner.Counted(len(p.Hints), "hint") + " from siblings"
	}
	if len(p.Recipes) > 0 && p.Recipes[0].Benchmark {
		gain *= leftByExperts
	}
	return gain, why
}

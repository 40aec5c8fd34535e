package attempt

import (
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
)

// order returns what every preflight asks for. The base is the newest at the
// start, and again when a recipe has changed underneath the attempt.
func (a *Attempt) order() Prepare {
	p := Prepare{
		Workspace: a.workspace(),
		Repin:     len(a.Subjects) == 0 || a.Next != nil && a.Next.Origin == store.FromNewBase,
		// A bisection that is asked for is worth its answer, whoever else changes the recipe.
		Claim: a.Kind.Proposes() && len(a.Candidates) == 0 && a.Search == nil && (a.By == "" || a.Bisecting() == nil),
	}
	for _, s := range a.Subjects {
		p.Enrolled = append(p.Enrolled, s.Recipe.Key)
	}
	return p
}

// Prepared takes in what preflight has fetched and made.
func (a *Attempt) Prepared(p Prepared) {
	if p.Base != "" && p.Base != a.Base {
		a.BaseBranch = p.Branch
		a.Base = p.Base
		a.Keys = tuner.Keys(p.Recipes)
		a.Fingerprints = tuner.Fingerprints(p.Recipes)
		a.Subjects = nil
	}
	a.Swept = p.Swept
	a.RivalsUnknown = a.RivalsUnknown || p.RivalsUnknown
	for _, e := range p.Subjects {
		if a.Ending == nil && a.Subject(e.Recipe.Key) == nil {
			a.enrol(e)
		}
	}
	if p.Obstacle != nil {
		a.end(*p.Obstacle)
	}
	before := len(a.Candidates)
	if a.kind().begin(a, p); len(a.Candidates) > before && a.State == store.Baseline {
		a.noteDigest(p.Digest)
	}
}

// enrol makes a recipe one of the attempt's subjects, and lines it up with its official results.
func (a *Attempt) enrol(e Enrolment) {
	r := e.Recipe
	if !r.Runnable() {
		a.Close(store.ReasonEditRefused, "%s cannot be measured: %s", r.Key, strings.Join(r.Problems, "; "))
		return
	}
	s := store.Subject{Recipe: r, Official: e.Official, Noise: e.Memory.Noise[r.Hardware], Timing: e.Memory.Timing[r.Hardware]}
	s.Baseline = judge.CheckBaseline(r, s.Official, nil, s.Noise, a.World.Config.Official)
	a.Subjects = append(a.Subjects, s)
	now := a.World.Now
	a.remember(r.Key, func(m *store.Memory) { m.Attempted = now })
}

// mayBegin reports whether the subjects are free to be worked on, and line up with their official results.
func (a *Attempt) mayBegin() bool {
	for _, s := range a.Subjects {
		if s.Baseline.State == judge.BaselineMismatch {
			a.Close(store.ReasonPointMismatch, "%s", s.Baseline.Why)
		}
	}
	return a.Ending == nil && !a.Blocked()
}

// start makes a candidate the attempt's latest, if a verdict on it fits the cap.
func (a *Attempt) start(c store.Candidate) {
	a.Candidates = append(a.Candidates, c)
	a.Next = nil
	for _, caution := range slices.Concat(c.Losses, c.Cautions) {
		a.Log("%s", caution)
	}
	for i := range c.Trials {
		if !a.planProof(&a.Latest().Trials[i]) {
			return
		}
	}
	a.Move(store.Baseline, "Preflight passed")
}

// planProof decides which points are replicated, or closes the attempt if no verdict fits its cap.
func (a *Attempt) planProof(t *store.Trial) bool {
	return a.planProofAt(t, costsOf(a.Subject(t.Key)), a.share(t.Key))
}

func (a *Attempt) planProofAt(t *store.Trial, costs cost.Model, limit policies.GPUHours) bool {
	plan := costs.PlanProof(t.Control.Points, a.Latest().Eval, asForTwoArms(t, limit))
	if !plan.Fits {
		a.Close(store.ReasonBudgetExhausted, "A verdict on %s needs at least %s, and the attempt's cap leaves %s for it.",
			t.Key, report.GPUHours(plan.Cost.GPUHours), report.GPUHours(limit))
		return false
	}
	t.Proof = plan.Proof
	return true
}

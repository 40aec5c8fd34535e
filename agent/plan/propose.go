package plan

import (
	"cmp"
	"context"
	"strings"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
)

// consider proposes a bump or, since flags are best tuned on the image that
// will stay, a search only where there is no bump.
func (p *pass) consider(ctx context.Context, r tuner.Recipe) {
	if holder := p.holders[r.Key]; holder != nil && !landed(holder, r) {
		p.skip(r, "attempt %s holds it (%s)", holder.ID, holder.State)
		return
	}
	if !r.Runnable() || !r.Editable {
		p.skip(r, "%s", strings.Join(r.Problems, "; "))
		return
	}
	m := p.memories[r.Key]
	official, err := p.Baselines.Of(ctx, r, m)
	if err != nil {
		p.skip(r, "its official results cannot be had, so its cost is a guess: %v", err)
	}
	p.costs[r.Key] = cost.Model{Recipe: r, Official: official, Timing: m.Timing[r.Hardware]}
	if !p.bump(ctx, r) {
		p.twin(r)
		p.layouts(ctx, r)
		p.tune(r)
	}
}

// landed reports whether the base has an attempt's change, which the loop has yet to record.
func landed(a *store.Attempt, r tuner.Recipe) bool {
	if a.State != store.InReview {
		return false
	}
	t := a.Latest().Trial(r.Key)
	return t != nil && t.Fingerprint == r.Fingerprint
}

// price proposes a given change, unless it has lost before or cannot be afforded.
func (p *pass) price(r tuner.Recipe, change tuner.Change, eval bool) (Proposal, bool) {
	if p.lost(r, change, "", change.String()) {
		return Proposal{}, false
	}
	costs, limit := p.costs[r.Key], p.Config.Budget.AttemptGPUHours
	sweep := p.sweep(r)
	proof := costs.PlanProof(r.Points, eval, limit-sweep.GPUHours)
	proposal := Proposal{
		Proposal:   cost.Proposal{Recipes: []tuner.Recipe{r}, Change: change},
		Kind:       store.KindChange,
		Spend:      store.SpendOf(proof.Cost.Plus(sweep)),
		FirstRound: store.SpendOf(costs.Round(r.Points, eval)),
		Guessed:    !costs.Known(),
	}
	if proposal.Guessed {
		proposal.FirstRound.GPUHours = 0
	} else {
		proposal.least = costs.PlanProof(r.Points, eval, 0).Cost.Plus(sweep).GPUHours
	}
	switch first := proposal.FirstRound; {
	case !proof.Fits:
		p.skip(r, "a verdict needs at least %s, and budget.attempt_gpu_hours allows %s",
			report.GPUHours(proposal.Spend.GPUHours), report.GPUHours(limit))
	case !store.NightlyBudget(p.Config.Budget).Covers(first):
		p.skip(r, "one round needs %d measurements and %s, more than a night's budget",
			first.Measurements, report.GPUHours(first.GPUHours))
	default:
		return proposal, true
	}
	return Proposal{}, false
}

// sweep estimates the repository's own run of a pull request, if it makes one.
func (p *pass) sweep(r tuner.Recipe) cost.Estimate {
	if !p.Sweeps || len(p.base.Conventions.SweepLabels) == 0 {
		return cost.Estimate{}
	}
	return p.costs[r.Key].Launch(r.Points, r.Eval)
}

func (p *pass) lost(r tuner.Recipe, change tuner.Change, search, what string) bool {
	loss, barred := p.memories[r.Key].Barred(r, change, search, p.Now())
	if !barred {
		return false
	}
	when := "when the recipe changes"
	if !loss.Until.IsZero() {
		when = "after " + loss.Until.Format("2006-01-02 15:04 MST")
	}
	p.skip(r, "%s ended as %s in attempt %s; it returns %s, or with retry", what, loss.Reason, loss.Attempt, when)
	return true
}

func (p *pass) tune(r tuner.Recipe) {
	if !p.Config.Tuning.Search {
		return
	}
	if r.ImageOnly {
		p.skip(r, "its flags cannot be tuned: %s", cmp.Or(strings.Join(r.Problems, "; "), "its source names no args"))
		return
	}
	all := knobs.Of(r, p.Knowledge, p.peers.Of(r)...)
	tunable, idle := knobs.Awake(r, all, p.idle[r.Image])
	withheld := knobs.Withheld(r, p.Knowledge)
	switch {
	case len(tunable) == 0 && len(idle) > 0:
		p.skip(r, "its knobs did nothing for another recipe on the same image")
		return
	case len(tunable) == 0 && len(withheld) > 0:
		p.skip(r, "nothing under tune can be tried: %s", withheld[0])
		return
	case len(tunable) == 0:
		p.skip(r, "it has no flag to tune; list some under tune")
		return
	}
	only, single := knobs.OnlyChange(tunable)
	if single && !r.Follows(only.When) {
		p.skip(r, "its only change, %s, depends on the load, and one server meets every load", only)
		return
	}
	if !single && p.lost(r, tuner.Change{}, attempt.KnobsDigest(knobs.Of(r, p.Knowledge)), "a search") {
		return
	}
	proposal, ok := p.price(r, only, false)
	if !ok {
		return
	}
	proposal.Knobs = tunable
	proposal.Cautions = withheld
	if p.base.NeedsCookbook(r) {
		proposal.Cautions = append(proposal.Cautions, repo.CookbookCaution)
	}
	if single || p.addSearch(&proposal, r) {
		p.plan.Proposals = append(p.plan.Proposals, proposal)
	}
}

// addSearch puts a search before a proposal's proof, if a useful one fits.
func (p *pass) addSearch(proposal *Proposal, r tuner.Recipe) bool {
	z := attempt.Sizing(p.costs[r.Key], proposal.Knobs, p.Config)
	z.Short = attempt.Shortens(p.Runner, r)
	sweep := p.sweep(r)
	z.Cap.GPUHours -= sweep.GPUHours
	size := z.Size()
	if size.Budget == 0 {
		p.skip(r, "a useful search and its proof do not fit budget.attempt_gpu_hours")
		return false
	}
	probes := z.Probe(size.Panel).Times(size.Budget / size.Panel)
	proposal.Kind = store.KindSearch
	proposal.Hints = knobs.Hints(r, p.peers.Of(r), p.wins.Of(r), p.Knowledge)
	proposal.Spend = store.SpendOf(probes.Plus(z.Proof()).Plus(sweep))
	return true
}

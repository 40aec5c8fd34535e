package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// Plan is what a night would propose.
type Plan struct {
	Branch    string       `json:"branch"`
	Base      tuner.Commit `json:"base"`
	Resumed   []store.ID   `json:"resumed"`   // unfinished attempts, which go first
	Proposals []Proposal   `json:"proposals"` // best first
	Skipped   []Skip       `json:"skipped"`
}

// Proposal is an attempt that a night could make.
type Proposal struct {
	tuner.Proposal
	Kind      store.Kind  `json:"kind"`
	Spend     store.Spend `json:"spend"`   // the usual cost of a verdict
	Guessed   bool        `json:"guessed"` // if so, the GPU time is unknown
	Nights    int         `json:"nights"`  // to a verdict
	Cautions  []string    `json:"cautions"`
	Fallbacks []string    `json:"fallbacks"`

	first store.Spend       // the cost of its first round
	least policies.GPUHours // the cost of its cheapest verdict
}

// Skip says why a recipe, or one thing that could be tried on it, is left out.
type Skip struct {
	Key tuner.Key `json:"key"`
	Why string    `json:"why"`
}

// Plan lists tonight's proposals for some recipes, or all. It changes nothing.
func (a *Agent) Plan(ctx context.Context, keys []tuner.Key) (Plan, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(); err != nil {
		return Plan{}, err
	}
	return a.plan(ctx, keys)
}

// planner holds what one pass over the recipes needs.
type planner struct {
	*Agent
	Plan
	repo     *base
	memories map[tuner.Key]store.Memory
	costs    map[tuner.Key]tuner.Costs
}

func (a *Agent) plan(ctx context.Context, keys []tuner.Key) (Plan, error) {
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return Plan{}, err
	}
	recipes, err := base.find(keys)
	if err != nil {
		return Plan{}, err
	}
	if len(keys) == 0 {
		recipes = slices.DeleteFunc(slices.Clone(base.Recipes), func(r tuner.Recipe) bool { return !a.p.Config.Recipes.Includes(string(r.Key)) })
	}
	p := planner{Agent: a, Plan: Plan{Branch: base.branch, Base: base.commit}, repo: base, costs: map[tuner.Key]tuner.Costs{}}
	if p.memories, err = a.memories(keysOf(base.Recipes)); err != nil {
		return Plan{}, err
	}
	for _, t := range a.tasks {
		if t.State == store.Proposed || t.State.Working() {
			p.Resumed = append(p.Resumed, t.ID)
		}
	}
	for _, r := range recipes {
		p.consider(ctx, r)
	}
	p.rank(ctx)
	control, _, err := a.tonight()
	for i := range p.Proposals {
		if d, moved := drifted(control, p.Proposals[i]); moved {
			p.Proposals[i].Cautions = append(p.Proposals[i].Cautions, describeDrift(d))
		}
	}
	return p.Plan, errors.Join(err, ctx.Err())
}

func (p *planner) skip(r tuner.Recipe, format string, args ...any) {
	p.Skipped = appendNew(p.Skipped, Skip{r.Key, fmt.Sprintf(format, args...)})
}

// consider proposes a bump or, since flags are best tuned on the image that
// will stay, a search only where there is no bump.
func (p *planner) consider(ctx context.Context, r tuner.Recipe) {
	if holder := p.holder(r.Key); holder != nil && !holder.landed(r) {
		p.skip(r, "attempt %s holds it (%s)", holder.ID, holder.State)
		return
	}
	if !runnable(r) || !r.Editable {
		p.skip(r, "%s", strings.Join(r.Problems, "; "))
		return
	}
	m := p.memories[r.Key]
	official, err := p.official(ctx, r, m)
	if err != nil {
		p.skip(r, "its official results cannot be had, so its cost is a guess: %v", err)
	}
	p.costs[r.Key] = tuner.Costs{Recipe: r, Official: official, Timing: m.Timing[r.Hardware]}
	if !p.bump(ctx, r) {
		p.tune(r)
	}
}

func (a *Agent) holder(key tuner.Key) *task {
	for _, t := range a.tasks {
		if t.Kind.Proposes() && !t.State.Finished() && slices.Contains(t.Recipes(), key) {
			return t
		}
	}
	return nil
}

// landed reports whether the base has the attempt's change, which the next pass will record.
func (t *task) landed(r tuner.Recipe) bool {
	if t.State != store.InReview {
		return false
	}
	o := t.Latest().Outcome(r.Key)
	return o != nil && o.Fingerprint == r.Fingerprint
}

func (p *planner) bump(ctx context.Context, r tuner.Recipe) bool {
	if r.Image == "" || p.p.Registry == nil || !p.p.Config.Images.Bump {
		return false
	}
	bump, err := p.p.Registry.Next(ctx, r.Image, r.Arch)
	if err != nil {
		p.skip(r, "whether it has a newer image is unknown: %v", err)
		return false
	}
	if bump.Image == "" {
		p.skip(r, "no bump: %s", bump.Reason)
		return false
	}
	change := tuner.Change{Image: bump.Image}
	proof, ok := p.proof(r, change, true)
	if !ok {
		return false
	}
	proof.Behind, proof.Fallbacks = bump.Behind, bump.Fallbacks
	_, proof.Cautions = tuner.Migrate(r, change, p.p.Knowledge)
	if r.ImageOnly {
		proof.Cautions = append(proof.Cautions, "its flags are out of sight, so none that the new image has renamed can be migrated")
	}
	for i := range p.Proposals {
		sibling := &p.Proposals[i]
		if sibling.Change.Image != bump.Image || !overlap(keysOf(sibling.Recipes), r.Siblings) {
			continue
		}
		if proof.least+sibling.least <= p.p.Config.Budget.AttemptGPUHours {
			sibling.join(proof)
			return true
		}
		proof.Cautions = append(proof.Cautions, fmt.Sprintf("it moves apart from %s, since budget.attempt_gpu_hours does not cover both", sibling.Recipes[0].Key))
	}
	p.Proposals = append(p.Proposals, proof)
	return true
}

// join takes in a sibling's bump to the same image.
func (p *Proposal) join(other Proposal) {
	p.Recipes, p.Cautions = append(p.Recipes, other.Recipes...), appendNew(p.Cautions, other.Cautions...)
	p.Spend, p.least, p.Guessed = p.Spend.Plus(other.Spend), p.least+other.least, p.Guessed || other.Guessed
	p.Behind = max(p.Behind, other.Behind)
	// A fallback must be a step forward for them all.
	p.Fallbacks = slices.DeleteFunc(slices.Clone(p.Fallbacks), func(image string) bool { return !slices.Contains(other.Fallbacks, image) })
}

// proof prices a given change, unless it has lost before or cannot be afforded.
func (p *planner) proof(r tuner.Recipe, change tuner.Change, eval bool) (Proposal, bool) {
	if p.lost(r, change, "", change.String()) {
		return Proposal{}, false
	}
	costs, limit := p.costs[r.Key], p.p.Config.Budget.AttemptGPUHours
	var sweep tuner.Cost
	if p.sweepLabel() != "" {
		sweep = costs.Launch(r.Points, r.Eval)
	}
	plan := costs.PlanProof(r.Points, eval, limit-sweep.GPUHours)
	proposal := Proposal{Kind: store.KindChange, Spend: spendOf(plan.Cost.Plus(sweep)), Guessed: !costs.Known(), first: spendOf(costs.Round(r.Points, eval))}
	proposal.Recipes, proposal.Change = []tuner.Recipe{r}, change
	proposal.least = costs.PlanProof(r.Points, eval, 0).Cost.Plus(sweep).GPUHours
	if proposal.Guessed {
		proposal.first.GPUHours, proposal.least = 0, 0
	}
	switch {
	case !plan.Fits:
		p.skip(r, "a verdict needs at least %s, and budget.attempt_gpu_hours allows %s", report.GPUHours(plan.Cost.Plus(sweep).GPUHours), report.GPUHours(limit))
	case !p.nightBudget().Covers(proposal.first):
		p.skip(r, "one round needs %d measurements and %s, more than a night's budget", proposal.first.Measurements, report.GPUHours(proposal.first.GPUHours))
	default:
		return proposal, true
	}
	return Proposal{}, false
}

func (p *planner) lost(r tuner.Recipe, change tuner.Change, search, what string) bool {
	loss, ok := barred(p.memories[r.Key], r, change, search, p.now())
	switch {
	case !ok:
	case loss.Until.IsZero():
		p.skip(r, "%s ended as %s in attempt %s; it returns when the recipe changes, or with retry", what, loss.Reason, loss.Attempt)
	default:
		p.skip(r, "%s ended as %s in attempt %s; it returns after %s, or with retry", what, loss.Reason, loss.Attempt, loss.Until.Format("2006-01-02 15:04 MST"))
	}
	return ok
}

func (p *planner) tune(r tuner.Recipe) {
	if !p.p.Config.Tuning.Search {
		return
	}
	if r.ImageOnly {
		p.skip(r, "its flags cannot be tuned: %s", cmp.Or(strings.Join(r.Problems, "; "), "its source names no args"))
		return
	}
	knobs := tuner.Knobs(r, p.p.Knowledge)
	withheld := tuner.Withheld(r, p.p.Knowledge)
	if len(knobs) == 0 && len(withheld) > 0 {
		p.skip(r, "nothing under tune can be tried: %s", withheld[0])
		return
	}
	if len(knobs) == 0 {
		p.skip(r, "it has no flag to tune; list some under tune")
		return
	}
	only, single := tuner.OnlyChange(knobs)
	if !single && p.lost(r, tuner.Change{}, knobsDigest(knobs), "a search") {
		return
	}
	proposal, ok := p.proof(r, only, false)
	if !ok {
		return
	}
	proposal.Knobs = knobs
	proposal.Cautions = append(proposal.Cautions, withheld...)
	if p.repo.needsCookbook(r) {
		proposal.Cautions = append(proposal.Cautions, cookbookCaution)
	}
	if !single {
		costs := p.costs[r.Key]
		budget := p.searchBudget(costs, knobs, p.nightBudget(), p.p.Config.Budget.AttemptGPUHours)
		if budget == 0 {
			p.skip(r, "a useful search and its proof do not fit budget.attempt_gpu_hours")
			return
		}
		sweep := costs.Launch(r.Points, false)
		proposal.Kind, proposal.Hints = store.KindSearch, tuner.Hints(r, p.repo.Recipes, wins(p.memories), p.p.Knowledge)
		proposal.Spend = proposal.Spend.Plus(store.Spend{GPUHours: sweep.GPUHours * policies.GPUHours(budget) / policies.GPUHours(sweep.Measurements), Measurements: budget})
	}
	p.Proposals = append(p.Proposals, proposal)
}

// needsCookbook reports whether a new flag of a recipe must first be published by its engine.
func (s *snapshot) needsCookbook(r tuner.Recipe) bool {
	return s.Conventions.Cookbook && (r.Engine == policies.VLLM || r.Engine == policies.SGLang)
}

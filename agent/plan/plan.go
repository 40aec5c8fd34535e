// Package plan works out what to try tonight. It reads the store and asks the
// registry, so it runs beside the loop, and it changes nothing.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/knobs"
)

// Plan is what a night would propose.
type Plan struct {
	Branch    string       `json:"branch"`
	Base      tuner.Commit `json:"base"`
	Resumed   []store.ID   `json:"resumed"`   // unfinished attempts, which go first
	Proposals []Proposal   `json:"proposals"` // best first
	Skipped   []Skip       `json:"skipped"`

	Recipes []tuner.Recipe `json:"-"` // all that the base has
}

// Proposal is an attempt that a night could make.
type Proposal struct {
	cost.Proposal
	Kind       store.Kind  `json:"kind"`
	Spend      store.Spend `json:"spend"` // the usual cost of a verdict
	FirstRound store.Spend `json:"first_round"`
	Guessed    bool        `json:"guessed"` // if so, the GPU time is unknown
	Nights     int         `json:"nights"`  // to a verdict
	Cautions   []string    `json:"cautions"`
	Fallbacks  []string    `json:"fallbacks"`
	// Recheck is a harm of older images, which is looked for before a bump is proved.
	Recheck *store.Regression `json:"-"`

	least policies.GPUHours // the cost of its cheapest verdict
}

// Skip says why a recipe, or one thing that could be tried on it, is left out.
type Skip struct {
	Key tuner.Key `json:"key"`
	Why string    `json:"why"`
}

// Planner makes plans. It is safe for concurrent use.
type Planner struct {
	Repo      *repo.Repo
	Store     store.Reader
	Config    policies.Config
	Knowledge engines.Knowledge
	Baselines repo.Baselines
	Registry  seam.Registry // may be nil
	Sweeps    bool          // whether the runner can follow a repository's own sweep
	Runner    seam.Traits
	Now       func() time.Time
}

// pass holds what one pass over the recipes needs.
type pass struct {
	*Planner
	plan     Plan
	base     *repo.Base
	byModel  map[string][]tuner.Recipe
	holders  map[tuner.Key]*store.Attempt
	memories map[tuner.Key]store.Memory
	peers    knobs.Kin[tuner.Recipe]
	wins     knobs.Kin[knobs.Win]
	idle     map[string][]knobs.Idle // by image
	costs    map[tuner.Key]cost.Model
}

// Plan lists tonight's proposals for some recipes, or all.
func (pl *Planner) Plan(ctx context.Context, keys []tuner.Key) (Plan, error) {
	base, err := pl.Repo.Base(ctx, 0)
	if err != nil {
		return Plan{}, err
	}
	recipes, err := base.Find(keys)
	if err != nil {
		return Plan{}, err
	}
	if len(keys) == 0 {
		recipes = base.Selected(pl.Config)
	}
	p := pass{
		Planner: pl,
		plan:    Plan{Branch: base.Branch, Base: base.Commit, Recipes: base.Recipes},
		base:    base,
		holders: map[tuner.Key]*store.Attempt{},
		costs:   map[tuner.Key]cost.Model{},
	}
	control, err := store.Read(pl.Store, p.readAttempts)
	if err != nil {
		return Plan{}, err
	}
	if p.memories, err = store.Memories(pl.Store, tuner.Keys(base.Recipes)); err != nil {
		return Plan{}, err
	}
	p.peers = knobs.NewKin(base.Recipes, func(r tuner.Recipe) tuner.Recipe { return r })
	wins := store.Wins(p.memories)
	if pl.Config.Tuning.Search {
		wins = append(wins, pl.Repo.Merged(ctx, base.Snapshot)...)
	}
	p.wins = knobs.NewKin(wins, func(w knobs.Win) tuner.Recipe { return w.Recipe })
	p.idle = store.IdleKnobs(p.memories)
	for _, r := range recipes {
		p.consider(ctx, r)
	}
	p.rank(ctx)
	for i, proposal := range p.plan.Proposals {
		if d, moved := control.Drifted(proposal.Recipes); moved {
			p.plan.Proposals[i].Cautions = append(p.plan.Proposals[i].Cautions, DescribeDrift(d))
		}
	}
	return p.plan, ctx.Err()
}

func (p *pass) readAttempts(tx *store.Tx) store.Control {
	for _, a := range tx.LiveAttempts() {
		if a.State == store.Proposed || a.State.Working() {
			p.plan.Resumed = append(p.plan.Resumed, a.ID)
		}
		for _, key := range a.Recipes() {
			if a.Proposing() && p.holders[key] == nil {
				p.holders[key] = a
			}
		}
	}
	return tx.Control()
}

func (p *pass) skip(r tuner.Recipe, format string, args ...any) {
	skip := Skip{r.Key, fmt.Sprintf(format, args...)}
	if n := len(p.plan.Skipped); n == 0 || p.plan.Skipped[n-1] != skip {
		p.plan.Skipped = append(p.plan.Skipped, skip)
	}
}

// DescribeDrift says what nights do about a pool that has moved as a whole.
func DescribeDrift(d store.Drift) string {
	return fmt.Sprintf("The last %d recipes measured on %s were off their baselines, the latest by %s. "+
		"A night tries one recipe there at a time, and stops at the first that is still off.",
		len(d.Recipes), cmp.Or(d.Pool, "the runner"), report.Percent(d.Gap))
}

package plan

import (
	"cmp"
	"context"
	"time"

	"nightjar/internal/list"
	"nightjar/tuner"
	"nightjar/tuner/layout"
	"nightjar/tuner/sibling"
)

const (
	// twinPromise is far below the median of 143% in InferenceX's results, which is at equal interactivity.
	twinPromise = 0.25
	// dormant is the age of its last published result from which a recipe gets no twin.
	dormant = 120 * 24 * time.Hour
)

// twin proposes the speculating twin that an active benchmark lacks.
func (p *pass) twin(r tuner.Recipe) {
	if !p.Config.Tuning.Search || !p.Config.Tuning.Twins || !r.Benchmark || r.ImageOnly || r.Points[0].MultiNode {
		return
	}
	last := lastPublished(p.costs[r.Key].Official)
	add, missing := sibling.MissingTwin(r, p.ofModel(r))
	if _, taken := p.base.Recipe(add.Key); missing && !taken && (last.IsZero() || p.Now().Sub(last) < dormant) {
		p.offer(r, []layout.Idea{{
			Change: tuner.Change{New: &add}, Points: r.Points, Promise: twinPromise,
			Why: "it has no speculating twin, and a like recipe of its model has one",
		}})
	}
}

// layouts proposes the best founded other layout that has not lost, or else a heavier load.
func (p *pass) layouts(ctx context.Context, r tuner.Recipe) {
	if !p.Config.Tuning.Search || !p.Config.Tuning.Layouts || r.ImageOnly {
		return
	}
	siblings := list.Filter(p.peers.Of(r), func(o tuner.Recipe) bool {
		return o.Key != r.Key && o.Runnable() && model(o) != "" && model(o) == model(r) && o.Engine == r.Engine &&
			o.Hardware == r.Hardware && o.Precision == r.Precision
	})
	published := [][]tuner.OfficialRow{p.costs[r.Key].Official.Rows}
	var ideas []layout.Idea
	switch {
	case r.Resizable:
		ideas = layout.ByFlags(r, siblings, p.Knowledge)
	case p.base.Conventions.OwnHarness:
		for _, s := range siblings {
			if official, err := p.Baselines.Of(ctx, s, p.memories[s.Key]); err == nil { // they are only hints
				published = append(published, official.Rows)
			}
		}
		ideas = layout.Layouts(r, published, siblings)
	}
	// Limits are judged at pairs, and an added point has no partner.
	if r.Benchmark && len(p.Config.Verdict.Limits) == 0 {
		ideas = append(ideas, layout.Extensions(r, published[0])...)
	}
	p.offer(r, ideas)
}

// offer proposes the first idea that has not lost, and can be afforded.
func (p *pass) offer(r tuner.Recipe, ideas []layout.Idea) {
	for _, idea := range ideas {
		measured := r
		measured.Points = idea.Points
		proposal, ok := p.price(measured, idea.Change, r.Eval)
		if !ok {
			continue
		}
		proposal.Recipes = []tuner.Recipe{r}
		proposal.Promise = idea.Promise
		proposal.Why = idea.Why
		// The repository's sweep runs all the points.
		proposal.Spend.GPUHours += p.sweep(r).GPUHours - p.sweep(measured).GPUHours
		p.plan.Proposals = append(p.plan.Proposals, proposal)
		return
	}
}

func model(r tuner.Recipe) string { return cmp.Or(r.Family, r.Model) }

// ofModel returns the recipes of one's model.
func (p *pass) ofModel(r tuner.Recipe) []tuner.Recipe {
	if p.byModel == nil {
		p.byModel = map[string][]tuner.Recipe{}
		for _, o := range p.base.Recipes {
			p.byModel[model(o)] = append(p.byModel[model(o)], o)
		}
	}
	return p.byModel[model(r)]
}

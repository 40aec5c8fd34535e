package plan

import (
	"context"
	"fmt"
	"slices"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// bump proposes a newer image, and reports whether there is one to try.
func (p *pass) bump(ctx context.Context, r tuner.Recipe) bool {
	if r.Image == "" || p.Registry == nil || !p.Config.Images.Bump {
		return false
	}
	if err := r.ImageUse.Check(p.Config.Runner.UsesContainers()); err != nil {
		p.skip(r, "no bump: %v", err)
		return false
	}
	bump, err := p.Registry.Next(ctx, r.Image, r.Arch)
	if err != nil {
		p.skip(r, "whether it has a newer image is unknown: %v", err)
		return false
	}
	var known *store.Regression
	if bump.Image != "" {
		bump, known = p.recall(r, bump)
	}
	if bump.Image == "" {
		p.skip(r, "no bump: %s", bump.Reason)
		return false
	}
	if r.TagOnly && !bump.Moving {
		bump.Image = imageref.Unpinned(bump.Image)
	}
	change := tuner.Change{Image: bump.Image}
	proposal, ok := p.price(r, change, true)
	if !ok {
		return false
	}
	proposal.Behind = bump.Behind
	proposal.Fallbacks = bump.Fallbacks
	_, proposal.Cautions = knobs.Migrate(r, change, p.Knowledge)
	if proposal.Recheck = known; known != nil {
		proposal.Cautions = append(proposal.Cautions,
			fmt.Sprintf("it is tried first where attempt %s found that %s", known.Attempt, report.Harm(known.Harm)))
	}
	if r.ImageOnly {
		proposal.Cautions = append(proposal.Cautions, "its flags are out of sight, so none that the new image has renamed can be migrated")
	}
	for i := 0; len(r.Siblings) > 0 && i < len(p.plan.Proposals); i++ {
		sibling := &p.plan.Proposals[i]
		if sibling.Change.Image != bump.Image || !list.Overlap(tuner.Keys(sibling.Recipes), r.Siblings) {
			continue
		}
		if proposal.least+sibling.least <= p.Config.Budget.AttemptGPUHours {
			sibling.join(proposal)
			return true
		}
		proposal.Cautions = append(proposal.Cautions,
			fmt.Sprintf("it moves apart from %s, since budget.attempt_gpu_hours does not cover both", sibling.Recipes[0].Key))
	}
	p.plan.Proposals = append(p.plan.Proposals, proposal)
	return true
}

// join takes in a sibling's bump to the same image.
func (p *Proposal) join(other Proposal) {
	p.Recipes = append(p.Recipes, other.Recipes...)
	p.Cautions = list.AppendNew(p.Cautions, other.Cautions...)
	p.Spend = p.Spend.Plus(other.Spend)
	p.least += other.least
	p.Guessed = p.Guessed || other.Guessed
	p.Behind = max(p.Behind, other.Behind)
	// A fallback must be a step forward for them all.
	p.Fallbacks = list.Filter(p.Fallbacks, func(image string) bool { return slices.Contains(other.Fallbacks, image) })
}

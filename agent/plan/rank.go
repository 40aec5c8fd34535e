package plan

import (
	"context"
	"math"
	"slices"
	"time"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// rank orders the proposals, and counts the nights that each would take.
func (p *pass) rank(ctx context.Context) {
	budget, moved := store.NightlyBudget(p.Config.Budget), p.imagesMoved(ctx)
	name := func(p cost.Proposal) string { return string(p.Recipes[0].Key) + " " + p.Change.String() }
	byName := map[string]Proposal{}
	var ranked []cost.Proposal
	for _, proposal := range p.plan.Proposals {
		// Its cheapest verdict fits the cap, which stops it short of the usual rounds.
		if !proposal.Guessed {
			proposal.Spend.GPUHours = min(proposal.Spend.GPUHours, p.Config.Budget.AttemptGPUHours)
		}
		proposal.Cost = proposal.Spend.GPUHours
		nights := float64(proposal.Spend.Measurements) / float64(budget.Measurements)
		if !proposal.Guessed {
			nights = max(nights, float64(proposal.Cost/budget.GPUHours))
		}
		proposal.Nights = max(int(math.Ceil(nights)), 1)
		for _, r := range proposal.Recipes {
			attempted, updated := p.memories[r.Key].Attempted, moved[r.Key]
			if updated.IsZero() {
				updated = lastPublished(p.costs[r.Key].Official)
			}
			proposal.Preferred = proposal.Preferred || p.Config.Recipes.Prefers(string(r.Key))
			proposal.Attempted = proposal.Attempted || !attempted.IsZero()
			proposal.Idle = max(proposal.Idle, sinceLatest(p.Now(), attempted, updated))
		}
		byName[name(proposal.Proposal)] = proposal
		ranked = append(ranked, proposal.Proposal)
	}
	for i, r := range cost.Rank(ranked) {
		p.plan.Proposals[i] = byName[name(r)]
		p.plan.Proposals[i].Proposal = r
	}
}

// imagesMoved asks the history when each proposed recipe last got a new image.
func (p *pass) imagesMoved(ctx context.Context) map[tuner.Key]time.Time {
	byFile := map[string][]tuner.Recipe{}
	for _, proposal := range p.plan.Proposals {
		for _, r := range proposal.Recipes {
			if r.ImageLine > 0 {
				byFile[r.Files[0]] = append(byFile[r.Files[0]], r)
			}
		}
	}
	moved := map[tuner.Key]time.Time{}
	for file, recipes := range byFile {
		lines := make([]int, len(recipes))
		for i, r := range recipes {
			lines[i] = r.ImageLine
		}
		// Where git cannot tell, as for a symbolic link, published results stand in.
		changed, _ := p.Repo.LastChanged(ctx, p.base.Commit, file, lines)
		for _, r := range recipes {
			moved[r.Key] = changed[r.ImageLine]
		}
	}
	return moved
}

func lastPublished(official tuner.Official) (last time.Time) {
	for _, row := range official.Rows {
		if row.Date.After(last) {
			last = row.Date
		}
	}
	return last
}

// sinceLatest returns the time since the latest of some moments, or 0 if none is known.
func sinceLatest(now time.Time, moments ...time.Time) time.Duration {
	last := slices.MaxFunc(moments, time.Time.Compare)
	if last.IsZero() {
		return 0
	}
	return max(now.Sub(last), 0)
}

package agent

import (
	"context"
	"math"
	"slices"
	"time"

	"nightjar/tuner"
)

// rank orders the proposals, and counts the nights that each would take.
func (p *planner) rank(ctx context.Context) {
	budget, moved := p.nightBudget(), p.imagesMoved(ctx)
	byKey := map[tuner.Key]Proposal{}
	var ranked []tuner.Proposal
	for _, proposal := range p.Proposals {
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
			proposal.Preferred = proposal.Preferred || p.p.Config.Recipes.Prefers(string(r.Key))
			proposal.Attempted = proposal.Attempted || !attempted.IsZero()
			proposal.Idle = max(proposal.Idle, sinceLatest(p.now(), attempted, updated))
		}
		byKey[proposal.Recipes[0].Key], ranked = proposal, append(ranked, proposal.Proposal)
	}
	for i, r := range tuner.Rank(ranked) {
		p.Proposals[i] = byKey[r.Recipes[0].Key]
		p.Proposals[i].Proposal = r
	}
}

// imagesMoved asks the history when each proposed recipe last got a new image.
func (p *planner) imagesMoved(ctx context.Context) map[tuner.Key]time.Time {
	byFile := map[string][]tuner.Recipe{}
	for _, proposal := range p.Proposals {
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
		changed, _ := p.p.Clone.LastChanged(ctx, p.Base, file, lines)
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

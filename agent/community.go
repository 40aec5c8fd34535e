package agent

import (
	"context"
	"slices"
	"time"

	"nightjar/store"
	"nightjar/tuner"
)

// community is what the agent has lately seen of the open pull requests.
type community struct {
	touched map[tuner.Commit][]tuner.Key // the recipes that each head changes

	open   []Pull
	listed time.Time
	base   tuner.Commit // as it was when they were listed
}

// fewPulls is how many pull requests are cheaper to ask about one by one. On
// GitHub each holds the repository's star count, so ETags alone spare little.
const fewPulls = 5

// look reports a pull request as it is. Where there are many, one list a minute
// vouches for those that are as Nightjar knows them.
func (a *Agent) look(ctx context.Context, p *store.Pull, base *base) (Pull, error) {
	watched := slices.DeleteFunc(slices.Clone(a.tasks), func(t *task) bool { return t.Pull == nil || t.Ending != nil })
	if c := &a.community; a.p.Community != nil && len(watched) > fewPulls {
		// A list older than the base could call a merged pull request open.
		if now := a.now(); now.Sub(c.listed).Abs() >= observeEvery || c.base != base.commit {
			open, err := a.p.Community.OpenPulls(ctx, base.branch)
			if err != nil {
				return Pull{}, err
			}
			c.open, c.listed, c.base = open, now, base.commit
		}
		if i := slices.IndexFunc(c.open, func(listed Pull) bool { return noNews(p, listed) }); i >= 0 {
			return c.open[i], nil
		}
	}
	return a.p.Forge.Observe(ctx, PullRef{Number: p.Number, Branch: p.Branch})
}

func noNews(known *store.Pull, seen Pull) bool {
	return seen.Number == known.Number && seen.State == known.State &&
		(known.Theirs || known.Foreign != "" || seen.Head == known.Pushed) &&
		(known.Sweep == nil || seen.has(known.Sweep.Label) == known.Sweep.Labelled)
}

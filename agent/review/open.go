package review

import (
	"context"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/store"
)

// open saves the intent to have a pull request, if the evidence holds on the newest base.
func (t turn) open() Errand {
	proof := proofOf(t.a)
	claim := repo.Claim{Branch: t.a.BaseBranch, Base: t.a.Base, Recipes: proof.recipes, Strays: !t.a.RivalsUnknown}
	return func(ctx context.Context) (Apply, error) {
		base, err := t.Repo.Base(ctx, 0)
		if err != nil {
			return nil, err
		}
		lapse, err := proof.lapse(base)
		if err != nil {
			return nil, err
		}
		// Another state folder may have been at work on the recipe all the while.
		claim.Branch = base.Branch
		rival, err := t.Rivals.Find(ctx, claim)
		if err != nil {
			return nil, err
		}
		return func(a *attempt.Attempt) {
			switch {
			case !proof.current(a), crowded(a):
			case lapse != nil:
				lapse(a)
			case rival != "":
				a.Close(store.ReasonDuplicate, "%s", rival)
			default:
				a.BaseBranch = base.Branch
				a.Pull = newPull(a, base)
				a.RivalsUnknown = false
				t.conventions = base.Conventions
				t.observed = a.World.Now
			}
		}, nil
	}
}

func newPull(a *attempt.Attempt, base *repo.Base) *store.Pull {
	p := &store.Pull{
		Stage:  store.PullDrafted,
		Branch: a.BranchName(),
		Base:   base.Commit,
		Style:  store.Style{Chinese: base.Conventions.Chinese, Disclosure: base.Conventions.Disclosure},
	}
	if chinese := a.World.Config.PullRequest.Chinese; chinese != nil {
		p.Style.Chinese = *chinese
	}
	return p
}

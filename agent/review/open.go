package review

import (
	"context"
	"regexp"
	"strings"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/internal/git"
	"nightjar/store"
)

// open saves the intent to have a pull request, if the evidence holds on the newest base.
func (t turn) open() Errand {
	proof := proofOf(t.a)
	claim := repo.Claim{Branch: t.a.BaseBranch, Base: t.a.Base, Keys: t.a.Recipes(), Own: t.a.OwnBranches()}
	askAgain := t.a.RivalsUnknown
	return func(ctx context.Context) (Apply, error) {
		base, err := t.Repo.Base(ctx, 0)
		if err != nil {
			return nil, err
		}
		lapse, err := proof.lapse(base)
		if err != nil {
			return nil, err
		}
		rival := 0
		if askAgain {
			if rival, err = t.Rivals.Find(ctx, claim); err != nil {
				return nil, err
			}
		}
		return func(a *attempt.Attempt) {
			switch {
			case !proof.current(a), crowded(a):
			case lapse != nil:
				lapse(a)
			case rival > 0:
				a.Close(store.ReasonDuplicate, "Pull request #%d is open on the same recipe.", rival)
			default:
				a.Pull = newPull(a, base)
				a.RivalsUnknown = false
				t.conventions = base.Conventions
				t.observed = a.World.Now
			}
		}, nil
	}
}

var notInBranch = regexp.MustCompile(`[^A-Za-z0-9.]+|\.{2,}`)

func newPull(a *attempt.Attempt, base *repo.Base) *store.Pull {
	name := strings.Trim(notInBranch.ReplaceAllString(string(a.Keys[0]), "-"), "-.")
	p := &store.Pull{
		Stage:  store.PullDrafted,
		Branch: git.BranchPrefix + name[:min(len(name), 80)] + "-" + a.Token,
		Base:   base.Commit,
		Style:  store.Style{Chinese: base.Conventions.Chinese, Disclosure: base.Conventions.Disclosure},
	}
	if chinese := a.World.Config.PullRequest.Chinese; chinese != nil {
		p.Style.Chinese = *chinese
	}
	return p
}

package review

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/repo"
	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

const observeEvery = time.Minute

// observe takes in what people have done to the pull request and its base.
func (t turn) observe() Errand {
	known, now := t.a.Pull.Copy(), t.a.World.Now
	many := t.Community != nil && watched(t.a) > fewPulls
	follower := followerOf(t.a)
	follows := known.Ours() && t.a.State != store.Preflight
	return func(ctx context.Context) (Apply, error) {
		// The base comes first: one that holds the change is then surely seen to be merged.
		base, err := t.Repo.Base(ctx, observeEvery/2)
		if err != nil {
			return nil, err
		}
		var seen sighting
		if known.Number > 0 {
			if seen, err = t.look(ctx, known, base, many, now); err != nil {
				return nil, err
			}
		}
		var follow Apply
		if follows && seen.moved == nil && (known.Number == 0 || seen.pull.State.Live()) {
			if follow, err = follower.follow(ctx, t.Services, base); err != nil {
				return nil, err
			}
		}
		return func(a *attempt.Attempt) {
			t.conventions = base.Conventions
			t.observed = now
			if known.Number > 0 {
				seen.apply(a)
			}
			if follow != nil && a.Pull.Ours() && follower.current(a) {
				follow(a)
			}
			if a.BaseBranch != follower.branch {
				t.observed = time.Time{} // to see how it stands against the new one
				t.textOf = 0
			}
		}, nil
	}
}

// sighting is a pull request as the forge and git have it.
type sighting struct {
	pull  seam.Pull
	gone  bool
	moved Apply // set if the branch is not where Nightjar left it
}

func (t turn) look(ctx context.Context, known store.Pull, base *repo.Base, many bool, now time.Time) (seen sighting, err error) {
	if many {
		open, err := t.listing.open(ctx, t.Community, base, now)
		if err != nil {
			return seen, err
		}
		if i := slices.IndexFunc(open, func(listed seam.Pull) bool { return noNews(known, listed) }); i >= 0 {
			return sighting{pull: open[i]}, nil
		}
	}
	seen.pull, err = t.Forge.Observe(ctx, refOf(&known))
	if errors.Is(err, seam.ErrNoPull) {
		return sighting{gone: true}, nil
	}
	if err != nil || !seen.pull.State.Live() || !known.Ours() || known.Made(seen.pull.Head) {
		return seen, err
	}
	// A forge can lag behind a push, so git has the last word.
	head, err := t.Repo.Head(ctx, known.Branch)
	if err == nil && head != "" && !known.Made(head) {
		seen.moved, err = t.moved(ctx, known.Branch)
	}
	return seen, err
}

// moved takes in a branch that is not where Nightjar left it. If Nightjar itself has moved
// it, the store is an older one that was restored, and the branch is adopted as it is.
func (t turn) moved(ctx context.Context, branch string) (Apply, error) {
	head, err := t.Repo.Fetch(ctx, "refs/heads/"+branch)
	if err != nil {
		return nil, err
	}
	base, err := t.Repo.Base(ctx, 0)
	if err != nil {
		return nil, err
	}
	own, err := t.Repo.MadeByNightjar(ctx, base.Commit, head)
	if err != nil || !own {
		return func(a *attempt.Attempt) { yield(a, head) }, err
	}
	fork, err := t.Repo.MergeBase(ctx, base.Commit, head)
	return func(a *attempt.Attempt) {
		p := a.Pull
		p.Base = fork
		p.Head = head
		p.Pushed = head
		p.Built = ""
		t.sought = false
		a.Log("Branch %s holds Nightjar's own later work, which is taken up at %.8s", branch, head)
	}, err
}

func refOf(p *store.Pull) seam.PullRef { return seam.PullRef{Number: p.Number, Branch: p.Branch} }

func (s sighting) apply(a *attempt.Attempt) {
	if s.gone {
		a.Close(store.ReasonClosedByMaintainer, "Pull request #%d no longer exists.", a.Pull.Number)
		return
	}
	if notePull(a, s.pull); a.Ending != nil {
		return
	}
	noteLabel(a, s.pull)
	if s.moved != nil {
		s.moved(a)
	}
}

// notePull records a pull request's state, and ends the attempt if a person has ended that.
func notePull(a *attempt.Attempt, pull seam.Pull) {
	p := a.Pull
	if p.Number == 0 {
		a.Log("Opened pull request #%d: %s", pull.Number, pull.URL)
	}
	p.Number = pull.Number
	p.URL = pull.URL
	p.State = pull.State
	switch e := a.Ending; {
	case pull.State.Live(), p.Stage == store.PullRetiring && pull.State == tuner.PullClosed:
	case p.Stage == store.PullWatched:
		a.Close(store.ReasonCancelled, "Pull request #%d was %s before its check ended.", p.Number, pull.State)
	case pull.State == tuner.PullMerged && e != nil && e.State != store.Merged:
		e.State = store.Merged
		e.Reason = ""
		e.Detail = "The pull request was merged before it could be closed."
	case pull.State == tuner.PullMerged:
		a.Finish(store.Merged, "Pull request #%d was merged.", p.Number)
	default:
		a.Close(store.ReasonClosedByMaintainer, "A maintainer closed pull request #%d.", p.Number)
	}
}

// noteLabel records that a person has taken the sweep label off, or put it back.
func noteLabel(a *attempt.Attempt, pull seam.Pull) {
	switch s := a.Pull.Sweep; {
	case s == nil:
	case s.Labelling == store.LabelOn && !pull.Has(s.Label):
		s.Labelling = store.LabelWithheld
		a.Log("A person took off the label %s, and Nightjar will not put it back", s.Label)
	case s.Labelling == store.LabelWithheld && pull.Has(s.Label):
		s.Labelling = store.LabelOn
		a.Log("A person put the label %s on", s.Label)
	}
}

// yield leaves the branch to whoever pushed a commit to it.
func yield(a *attempt.Attempt, commit tuner.Commit) {
	a.Pull.Foreign = commit
	a.Log("Someone else pushed %.8s, so Nightjar pushes no more to the branch; its evidence is for %.8s", commit, a.Pull.Pushed)
}

// fewPulls is how many pull requests are cheaper to ask about one by one. On
// GitHub each holds the repository's star count, so ETags alone spare little.
const fewPulls = 5

// listing is one list a minute of the open pull requests. Where there are many,
// it vouches for those that are as Nightjar knows them.
type listing struct {
	mu     sync.Mutex
	pulls  []seam.Pull
	listed time.Time
	base   tuner.Commit // as it was then
}

func (l *listing) open(ctx context.Context, community seam.Community, base *repo.Base, now time.Time) ([]seam.Pull, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A list older than the base could call a merged pull request open.
	if now.Sub(l.listed).Abs() < observeEvery && l.base == base.Commit {
		return l.pulls, nil
	}
	pulls, err := community.OpenPulls(ctx, base.Branch)
	if err != nil {
		return nil, err
	}
	l.pulls = pulls
	l.listed = now
	l.base = base.Commit
	return pulls, nil
}

func noNews(known store.Pull, seen seam.Pull) bool {
	return seen.Number == known.Number && seen.State == known.State &&
		(!known.Ours() || seen.Head == known.Pushed) &&
		(known.Sweep == nil || seen.Has(known.Sweep.Label) == known.Sweep.Labelled())
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// shortestCommit is how much of a commit's name approves it. Seven digits
// are few enough for a fork's author to forge a twin.
const shortestCommit = 12

// requestCheck pins the head of a pull request for a check.
func (k *kit) requestCheck(ctx context.Context, r store.Request) (decision, error) {
	if r.Pull == 0 {
		return k.requestCheckOfRef(ctx, r)
	}
	live, err := store.Read(k.Store, (*store.Tx).LiveAttempts)
	if err != nil {
		return nil, err
	}
	for _, a := range live {
		if a.Pull != nil && a.Pull.Number == r.Pull && !a.State.Finished() {
			return func(*loop) (outcome, error) {
				return reply(a.ID, "Attempt %s is on this pull request already; cancel it to start another.", a.ID)
			}, nil
		}
	}
	pull, err := k.pinPull(ctx, r)
	if err != nil {
		return nil, err
	}
	t := k.newCheck(pull.Base, pull.Head, &store.Pull{
		Number: pull.Number, URL: pull.URL, State: pull.State, Branch: pull.Branch, Fork: pull.Fork,
	})
	return func(*loop) (outcome, error) {
		return outcome{task: t, text: fmt.Sprintf("checks %s against its base.", pull.Head), change: func() {
			t.By = r.By
			t.Log("%s asked for a check of pull request #%d at %s", r.By, pull.Number, pull.Head)
		}}, nil
	}, k.Clone.Keep(ctx, t.Token, pull.Head)
}

// pinPull fetches the head of a pull request, if the request approves of it.
func (k *kit) pinPull(ctx context.Context, r store.Request) (seam.Pull, error) {
	pull, err := k.Forge.Observe(ctx, seam.PullRef{Number: r.Pull})
	switch {
	case errors.Is(err, seam.ErrNoPull):
		return pull, input.Errorf("this is no pull request")
	case err != nil:
		return pull, err
	case !pull.State.Live():
		return pull, input.Errorf("the pull request is %s", pull.State)
	case r.Target != "" && !strings.HasPrefix(string(pull.Head), r.Target):
		return pull, input.Errorf("the head is %s now, not the commit that you named; review it and ask again", pull.Head)
	case pull.Fork && len(r.Target) < shortestCommit:
		return pull, input.Errorf("code from a fork runs only at a commit that you approve by name; "+
			"once you have reviewed it, write: /nightjar check %s", pull.Head)
	}
	head, err := k.Clone.Fetch(ctx, pull.HeadRef)
	if err == nil && head != pull.Head {
		err = input.Errorf("the head moved while it was being pinned; review it and ask again")
	}
	return pull, err
}

// newCheck returns an attempt that judges a commit against a branch, and reports on a pull request if there is one.
func (k *kit) newCheck(branch string, head tuner.Commit, on *store.Pull) *task {
	t := k.newAttempt(store.KindCheck, nil, tuner.Change{})
	t.BaseBranch = branch
	t.Head = head
	if on != nil {
		t.Pull = &store.Pull{
			Stage: store.PullWatched, Number: on.Number, URL: on.URL, State: on.State, Branch: on.Branch, Fork: on.Fork,
		}
	}
	return t
}

// requestCheckOfRef begins a check of a branch, tag or commit, in a night of its own or the one under way.
func (k *kit) requestCheckOfRef(ctx context.Context, r store.Request) (decision, error) {
	base, err := k.repo.Base(ctx, 0)
	if err != nil {
		return nil, err
	}
	head, err := k.fetchRef(ctx, r.Target)
	if err != nil {
		return nil, err
	}
	t := k.newCheck(base.Branch, head, nil)
	if t.From, err = k.forkOf(ctx, head, r.Base, base.Commit); err != nil {
		return nil, err
	}
	return func(l *loop) (o outcome, err error) {
		control, _, err := l.tonight()
		if err != nil {
			return o, err
		}
		if control.Paused {
			return o, errPaused
		}
		o.text = fmt.Sprintf("checks %s against %s.", head, t.From)
		o.write = func(tx *store.Tx, answer *store.Answer) { answer.Night = l.joinNight(tx, r).ID }
		for _, live := range l.tasks {
			if live.Head == head && live.From == t.From && live.Ending == nil {
				o.task, o.change = live, func() {}
				return o, nil
			}
		}
		o.task = t
		o.change = func() {
			t.By = r.By
			t.Log("%s asked for a check of %s against %s", r.By, head, t.From)
		}
		return o, nil
	}, k.Clone.Keep(ctx, t.Token, head)
}

// forkOf returns the commit that a head grew from: where it left the named base or else the
// base branch. One that is on that branch grew from its parent.
func (k *kit) forkOf(ctx context.Context, head tuner.Commit, named string, base tuner.Commit) (_ tuner.Commit, err error) {
	if named != "" {
		if base, err = k.fetchRef(ctx, named); err != nil {
			return "", err
		}
	}
	fork, err := k.Clone.MergeBase(ctx, base, head)
	if err == nil && fork == head && named == "" {
		fork, err = k.Clone.MergeBase(ctx, head+"^", head)
	}
	if err != nil && ctx.Err() == nil || fork == head {
		return "", input.Errorf("%s grew from no commit of %s; name an earlier one with --base", head, base)
	}
	return fork, err
}

// plainRef is a name that git takes for one ref or commit, and for nothing else.
var plainRef = regexp.MustCompile(`^[^\s:*?^~+\\\[-][^\s:*?^~\\\[]*$`)

// fetchRef brings a branch, a tag, a full ref or a commit into the clone.
func (k *kit) fetchRef(ctx context.Context, ref string) (tuner.Commit, error) {
	if !plainRef.MatchString(ref) {
		return "", input.Errorf("%q is no branch, tag or commit; name one", ref)
	}
	commit, err := k.Clone.Fetch(ctx, ref)
	if err != nil && ctx.Err() == nil {
		return "", input.Errorf("%s cannot be fetched from the repository (%v); name a branch or a whole commit that is pushed", ref, err)
	}
	if err != nil {
		return "", err
	}
	return k.Clone.MergeBase(ctx, commit, commit) // which sees through a tag
}

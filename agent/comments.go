package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/store"
)

const (
	listenEvery = 30 * time.Second
	// The time from which comments are listed moves only now and then, so that
	// the forge can answer "not modified", and trails in case its clock does.
	heardMoves  = time.Hour
	heardTrails = 10 * time.Minute
	// shortestCommit is how much of a commit's name approves it. Seven digits
	// are few enough for a fork's author to forge a twin.
	shortestCommit = 12
)

var commentActions = []store.Action{store.ActionRetry, store.ActionCancel, store.ActionAccept, store.ActionStatus, store.ActionCheck}

// listen saves the commands in new comments as requests, and answers every
// request that a crash or an outage has left unanswered.
func (a *Agent) listen(ctx context.Context) error {
	now := a.now()
	if now.Before(a.listenAt) && a.listenAt.Sub(now) <= 2*time.Hour {
		a.wakeAt(a.listenAt)
		return nil
	}
	a.listenAt = now.Add(listenEvery)
	err := a.hear(ctx)
	var requests []*store.Request
	if err := a.store.View(func(tx *store.Tx) error { requests = tx.Requests(); return nil }); err != nil {
		return err
	}
	for _, r := range requests {
		err = errors.Join(err, a.answer(ctx, r))
	}
	if limit, ok := errors.AsType[*RetryError](err); ok && limit.At.After(a.listenAt) {
		a.listenAt = limit.At
	}
	a.wakeAt(a.listenAt)
	if err != nil && ctx.Err() == nil {
		a.p.Log.Warn("Commands could not be read or answered, and will be tried again", "error", err)
	}
	return nil
}

func (a *Agent) hear(ctx context.Context) error {
	if a.p.Community == nil {
		return nil
	}
	control, _, err := a.tonight()
	if err != nil {
		return err
	}
	now, heard := a.now(), control.Heard
	var commands []Command
	if heard.IsZero() {
		heard = now // what was said before Nightjar's time is not addressed to it
	} else if commands, err = a.p.Community.Commands(ctx, heard); err != nil {
		return err
	}
	if now.Sub(heard) > heardMoves+heardTrails || heard.After(now) {
		heard = now.Add(-heardTrails)
	}
	err = a.store.View(func(tx *store.Tx) error {
		commands = slices.DeleteFunc(commands, func(c Command) bool { return tx.HasRequest(c.ID) })
		return nil
	})
	if err != nil || len(commands) == 0 && heard.Equal(control.Heard) {
		return err
	}
	return a.store.Update(func(tx *store.Tx) error {
		for _, c := range commands {
			tx.PutRequest(requestOf(c))
		}
		control.Heard = heard
		tx.PutControl(control)
		return nil
	})
}

// requestOf reads a command. One that is not to be obeyed has its answer already.
func requestOf(c Command) *store.Request {
	r := &store.Request{ID: c.ID, By: c.Author, At: c.At, Pull: c.Pull, Action: store.ActionHelp}
	if len(c.Words) > 0 {
		r.Action = store.Action(strings.ToLower(c.Words[0]))
	}
	if len(c.Words) > 1 {
		r.Target = strings.ToLower(c.Words[1])
	}
	switch {
	case !c.Allowed:
		r.Answer = &store.Answer{Text: "Nightjar takes commands only from people with write permission."}
	case !slices.Contains(commentActions, r.Action):
		r.Action, r.Answer = store.ActionHelp, &store.Answer{}
	}
	return r
}

func (a *Agent) answer(ctx context.Context, r *store.Request) error {
	if r.Answer == nil {
		err := a.serve(ctx, r)
		if input.IsError(err) || errors.Is(err, errPaused) {
			r.Answer, err = &store.Answer{Text: "Not done: " + err.Error() + "."}, nil
		}
		if err != nil {
			return err
		}
	}
	if r.Pull > 0 {
		reply := Comment{Marker: "reply-" + r.ID, Body: report.Reply(*r)}
		if _, err := a.p.Forge.Ensure(ctx, Desired{PullRef: PullRef{Number: r.Pull}, Comments: []Comment{reply}}); err != nil && !errors.Is(err, ErrNoPull) {
			return err
		}
	}
	return a.store.Update(func(tx *store.Tx) error { tx.FinishRequest(r); return nil })
}

// requestCheck pins the head of a pull request for a check.
func (a *Agent) requestCheck(ctx context.Context, r *store.Request) (outcome, error) {
	if r.Pull == 0 {
		return outcome{}, input.Errorf("a check is asked for in a comment on the pull request")
	}
	if t := a.taskOfPull(r.Pull); t != nil {
		return outcome{about: t.ID, text: fmt.Sprintf("Attempt %s is on this pull request already; cancel it to start another.", t.ID)}, nil
	}
	pull, err := a.p.Forge.Observe(ctx, PullRef{Number: r.Pull})
	switch named := len(r.Target) >= shortestCommit; {
	case errors.Is(err, ErrNoPull):
		return outcome{}, input.Errorf("this is no pull request")
	case err != nil:
		return outcome{}, err
	case !pull.State.Live():
		return outcome{}, input.Errorf("the pull request is %s", pull.State)
	case r.Target != "" && !strings.HasPrefix(string(pull.Head), r.Target):
		return outcome{}, input.Errorf("the head is %s now, not the commit that you named; review it and ask again", pull.Head)
	case pull.Fork && !named:
		return outcome{}, input.Errorf("code from a fork runs only at a commit that you approve by name; once you have reviewed it, write: /nightjar check %s", pull.Head)
	}
	head, err := a.p.Clone.Fetch(ctx, pull.HeadRef)
	if err != nil {
		return outcome{}, err
	}
	if head != pull.Head {
		return outcome{}, input.Errorf("the head moved while it was being pinned; review it and ask again")
	}
	t := a.newTask(store.KindCheck, nil, r.Change, r.By)
	t.BaseBranch, t.Pull = pull.Base, &store.Pull{Theirs: true, Number: pull.Number, URL: pull.URL, State: pull.State, Branch: pull.Branch, Head: head}
	t.log("%s asked for a check of pull request #%d at %s", r.By, pull.Number, head)
	return outcome{task: t, text: fmt.Sprintf("checks %s against its base.", head)}, a.p.Clone.Keep(ctx, t.Token, head)
}

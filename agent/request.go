package agent

import (
	"context"
	"crypto/rand"
	"fmt"

	"nightjar/agent/attempt"
	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// A request is served in two parts. What it must look up, such as the newest base,
// is looked up beside the loop. That gives a decision, which is made on the loop.
type decision func(*loop) (outcome, error)

// outcome is what a request comes to.
type outcome struct {
	text string
	// task, if set, is the attempt that change acts on. It may be a new one.
	task   *task
	change func()
	about  store.ID // if not the task
	write  func(*store.Tx, *store.Answer)
}

// Submit carries out a control command and returns its answer. A command that makes no sense is an input.Error.
func (a *Agent) Submit(ctx context.Context, r store.Request) (store.Answer, error) {
	k := a.kit()
	r.ID = rand.Text()
	r.At = k.now()
	r.Pull = 0
	var decide decision
	err := k.guard(func() (err error) {
		decide, err = k.lookUp(ctx, r)
		return err
	})
	if err != nil {
		return store.Answer{}, err
	}
	err = a.command(func(l *loop) error {
		if err := ctx.Err(); err != nil {
			return err // whoever asked has given up
		}
		return l.serve(&r, decide)
	})
	if err != nil {
		return store.Answer{}, err
	}
	return *r.Answer, nil
}

// serve makes a request's decision, and saves its effect together with its answer, so that it acts once.
func (l *loop) serve(r *store.Request, decide decision) error {
	if err := l.load(); err != nil {
		return err
	}
	o, err := decide(l)
	if err != nil {
		return err
	}
	answered := *r
	answered.Answer = &store.Answer{Text: o.text, Attempt: o.about}
	if answered.Answer.Event, err = store.Read(l.Store, (*store.Tx).LastEvent); err != nil {
		return err
	}
	answer := func(tx *store.Tx) {
		if o.task != nil {
			answered.Answer.Attempt = o.task.ID
			answered.Answer.Text = fmt.Sprintf("Attempt %s %s", o.task.ID, o.text)
		}
		if o.write != nil {
			o.write(tx, answered.Answer)
		}
		if r.Pull > 0 {
			tx.PutRequest(&answered)
		} else {
			tx.FinishRequest(r)
		}
	}
	if t := o.task; t == nil {
		err = l.update(answer)
	} else {
		t.hurry()
		err = l.turn(t, func() {
			o.change()
			t.Progress()
			t.Also(answer)
		})
	}
	if err != nil {
		return err
	}
	*r = answered
	return l.load()
}

func (k *kit) lookUp(ctx context.Context, r store.Request) (decision, error) {
	switch r.Action {
	case store.ActionRun:
		return k.requestRun(ctx, r)
	case store.ActionCheck:
		return k.requestCheck(ctx, r)
	case store.ActionPause, store.ActionResume:
		return requestPause(r.Action == store.ActionPause), nil
	case store.ActionRetry, store.ActionCancel, store.ActionAccept, store.ActionStatus:
	default:
		return nil, input.Errorf("%q is no command", r.Action)
	}
	target, err := k.target(r)
	if err != nil {
		return nil, err
	}
	switch r.Action {
	case store.ActionRetry:
		return k.requestRetry(ctx, r, target)
	case store.ActionCancel:
		if target.Awaits() == store.AcceptDrift {
			return requestDismiss(r, target.ID), nil
		}
		return requestCancel(r, target.ID), nil
	case store.ActionAccept:
		return k.requestAccept(ctx, r, target)
	default:
		return func(*loop) (outcome, error) {
			return reply(target.ID, "Attempt %s is %s: %s", target.ID, target.State, target.Summary().Activity)
		}, nil
	}
}

// reply is the outcome of a request that changes nothing.
func reply(about store.ID, format string, args ...any) (outcome, error) {
	return outcome{about: about, text: fmt.Sprintf(format, args...)}, nil
}

// target finds the attempt that a request is about.
func (k *kit) target(r store.Request) (target *store.Attempt, err error) {
	if r.Pull == 0 {
		e, err := store.NewRecords(k.Store).Attempt(r.Target)
		return e.Attempt, err
	}
	err = k.Store.View(func(tx *store.Tx) error {
		for s := range tx.Summaries() {
			if s.Pull != nil && s.Pull.Number == r.Pull {
				target = tx.Attempt(s.ID)
				return nil
			}
		}
		return input.Errorf("Nightjar has no attempt on this pull request; /nightjar check starts one")
	})
	return target, err
}

func requestPause(paused bool) decision {
	o := outcome{text: "Resumed."}
	if paused {
		o.text = "Paused: jobs under way finish, and no night or job begins until resume."
	}
	o.write = func(tx *store.Tx, _ *store.Answer) {
		control := tx.Control()
		control.Paused = paused
		tx.PutControl(control)
	}
	return func(*loop) (outcome, error) { return o, nil }
}

func requestCancel(r store.Request, id store.ID) decision {
	return func(l *loop) (outcome, error) {
		t := l.task(id)
		if t == nil || t.Ending != nil {
			return reply(id, "Attempt %s has ended already.", id)
		}
		return outcome{task: t, text: "is cancelled.", change: func() { t.Close(store.ReasonCancelled, "Cancelled by %s.", r.By) }}, nil
	}
}

// requestDismiss decides against an attempt that a drift has closed.
func requestDismiss(r store.Request, id store.ID) decision {
	return func(l *loop) (outcome, error) {
		if live := l.task(id); live != nil {
			live.stale = true
		}
		o, err := reply(id, "Attempt %s has ended already, and no longer awaits a decision.", id)
		o.write = func(tx *store.Tx, _ *store.Answer) {
			if a := tx.Attempt(id); a != nil {
				a.Dismissed = true
				tx.PutAttempt(a)
				tx.AddEvent(store.Event{Attempt: id, At: r.At, State: a.State, Text: "Dismissed by " + r.By})
			}
		}
		return o, err
	}
}

func (k *kit) requestRetry(ctx context.Context, r store.Request, old *store.Attempt) (decision, error) {
	if old.State == store.Merged {
		return nil, input.Errorf("attempt %s was merged, so there is nothing to retry", old.ID)
	}
	if !old.State.Finished() {
		return func(l *loop) (outcome, error) {
			t := l.task(old.ID)
			if t == nil || t.Trouble == nil {
				return outcome{}, input.Errorf("attempt %s has not closed (it is %s); "+
					"cancel it first if you want it to start afresh", old.ID, old.State)
			}
			repeat := func() { t.Log("%s asked for the failed step to be repeated now", r.By) }
			return outcome{task: t, text: "repeats its failed step now.", change: repeat}, nil
		}, nil
	}
	next, err := k.successor(ctx, old)
	return func(l *loop) (outcome, error) {
		if t := l.retryOf(old.ID); t != nil {
			return reply(t.ID, "Attempt %s is already retrying attempt %s.", t.ID, old.ID)
		}
		return outcome{task: next, text: fmt.Sprintf("retries attempt %s.", old.ID), change: func() { l.link(next, old.ID, r) }}, nil
	}, err
}

// retryOf returns the unfinished attempt that has taken over from another, or nil.
func (l *loop) retryOf(id store.ID) *task {
	for _, t := range l.tasks {
		if t.RetryOf == id && !t.State.Finished() {
			return t
		}
	}
	return nil
}

// successor returns a new attempt that does what a finished one set out to do.
func (k *kit) successor(ctx context.Context, old *store.Attempt) (*task, error) {
	kind, change := attempt.Retry(old)
	if old.Head != "" {
		t := k.newCheck(old.BaseBranch, old.Head, old.Pull)
		t.From = old.From
		if err := k.Clone.Keep(ctx, t.Token, t.Head); err != nil {
			return nil, input.Errorf("the commit that was checked is gone; ask for a new check")
		}
		return t, nil
	}
	base, err := k.repo.Base(ctx, 0)
	if err != nil {
		return nil, err
	}
	var recipes []tuner.Recipe
	if recipes, err = base.Find(old.Keys); err != nil {
		return nil, err
	}
	t := k.newAttempt(kind, recipes, change)
	if kind == store.KindBisect && old.Bisections[0].Cause == nil && len(recipes) == 1 {
		t.Bisect(old.Bisections[0].Good, nil)
	}
	return t, nil
}

// link makes a new attempt the retry of an old one.
func (l *loop) link(t *task, old store.ID, r store.Request) {
	t.By = r.By
	t.RetryOf = old
	t.Log("%s asked for a %s of attempt %s", r.By, r.Action, old)
	if live := l.task(old); live != nil {
		live.stale = true
	}
	t.Also(func(tx *store.Tx) {
		if a := tx.Attempt(old); a != nil {
			a.RetriedAs = t.ID
			tx.PutAttempt(a)
			text := fmt.Sprintf("Continued as attempt %s, at the request of %s", t.ID, r.By)
			tx.AddEvent(store.Event{Attempt: old, At: t.World.Now, State: a.State, Text: text})
		}
	})
}

func (k *kit) requestAccept(ctx context.Context, r store.Request, target *store.Attempt) (decision, error) {
	accept := func(t *task, what store.Override) func() {
		return func() {
			t.Accepted = append(t.Accepted, store.Acceptance{What: what, By: r.By, At: t.World.Now, Candidate: len(t.Candidates)})
			t.Log("%s accepted: %s", r.By, what)
		}
	}
	if target.State == store.Closed && target.Ending.Reason == store.ReasonBaselineDrift {
		next, err := k.successor(ctx, target)
		return func(l *loop) (outcome, error) {
			if t := l.retryOf(target.ID); t != nil {
				return outcome{task: t, text: "goes on despite the drift.", change: accept(t, store.AcceptDrift)}, nil
			}
			text := fmt.Sprintf("takes over from attempt %s, and goes on despite the drift.", target.ID)
			return outcome{task: next, text: text, change: func() {
				l.link(next, target.ID, r)
				accept(next, store.AcceptDrift)()
			}}, nil
		}, err
	}
	return func(l *loop) (outcome, error) {
		if t := l.task(target.ID); t != nil && accepted[t.Awaits()] != "" {
			return outcome{task: t, text: accepted[t.Awaits()], change: accept(t, t.Awaits())}, nil
		}
		return outcome{}, input.Errorf("attempt %s has nothing to accept; "+
			"accept overrides a baseline drift, a mixed image bump, a doubt about accuracy or a failed sweep", target.ID)
	}, nil
}

// accepted says what becomes of an unfinished attempt whose check a person overrides.
var accepted = map[store.Override]string{
	store.AcceptMixed:    "goes to review with its mixed verdict.",
	store.AcceptAccuracy: "goes on although its accuracy may have fallen.",
	store.AcceptSweep:    "goes to review without a passing sweep.",
}

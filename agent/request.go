package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// Submit saves a control command, carries it out and returns its answer. A
// command that makes no sense is an input.Error.
func (a *Agent) Submit(ctx context.Context, r store.Request) (store.Answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.rouse()
	r.ID, r.At, r.Pull, r.Answer = rand.Text(), a.now(), 0, nil
	if err := errors.Join(a.load(), a.update(func(tx *store.Tx) { tx.PutRequest(&r) })); err != nil {
		return store.Answer{}, err
	}
	if err := a.serve(ctx, &r); err != nil {
		return store.Answer{}, errors.Join(err, a.update(func(tx *store.Tx) { tx.FinishRequest(&r) }))
	}
	return *r.Answer, nil
}

// Settle steps one attempt until it has finished or must wait. It is for a
// command given while no loop runs.
func (a *Agent) Settle(ctx context.Context, id store.ID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.load(); err != nil {
		return err
	}
	for t := a.task(id); t != nil && t.Live(); {
		epoch := a.epoch
		a.alarm = a.now().Add(idleCheck)
		if err := a.attend(ctx, t); err != nil {
			return err
		}
		switch {
		case t.Trouble != nil && t.State.Finished():
			return nil
		case t.stalled():
			return errors.New(t.Trouble.Error)
		case a.epoch != epoch:
			continue
		case t.idle || t.State == store.InReview:
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.alarm.Sub(a.now())):
		}
	}
	return nil
}

// outcome is what a request comes to: an attempt to save, or writes of its own.
type outcome struct {
	text  string
	task  *task
	about store.ID // if not the task
	write func(*store.Tx, *store.Answer)
}

// serve carries out a request, and saves its effect together with its answer.
func (a *Agent) serve(ctx context.Context, r *store.Request) error {
	o, err := a.decide(ctx, r)
	if err != nil {
		return err
	}
	answer := func(tx *store.Tx) {
		r.Answer = &store.Answer{Text: o.text, Attempt: o.about, Event: tx.LastEvent()}
		if t := o.task; t != nil {
			r.Answer.Attempt, r.Answer.Event = t.ID, tx.LastEvent()-len(t.events)
			r.Answer.Text = fmt.Sprintf("Attempt %s %s", t.ID, o.text)
		}
		if o.write != nil {
			o.write(tx, r.Answer)
		}
		if r.Pull > 0 {
			tx.PutRequest(r)
		} else {
			tx.FinishRequest(r)
		}
	}
	if o.task == nil {
		err = a.update(answer)
	} else {
		o.task.also(answer)
		o.task.moved, o.task.retryAt = true, time.Time{}
		if err = a.save(o.task); err != nil {
			a.tasks = nil
		}
	}
	if err != nil {
		r.Answer = nil
		return err
	}
	return a.load()
}

func (a *Agent) decide(ctx context.Context, r *store.Request) (outcome, error) {
	switch r.Action {
	case store.ActionRun:
		return a.requestRun(ctx, r)
	case store.ActionPause, store.ActionResume:
		return requestPause(r.Action == store.ActionPause), nil
	case store.ActionCheck:
		return a.requestCheck(ctx, r)
	case store.ActionRetry, store.ActionCancel, store.ActionAccept, store.ActionStatus:
	default:
		return outcome{}, input.Errorf("%q is no command", r.Action)
	}
	attempt, err := a.target(r)
	if err != nil {
		return outcome{}, err
	}
	switch r.Action {
	case store.ActionRetry:
		return a.requestRetry(ctx, r, attempt)
	case store.ActionCancel:
		return a.requestCancel(r, attempt), nil
	case store.ActionAccept:
		return a.requestAccept(ctx, r, attempt)
	default:
		return outcome{about: attempt.ID, text: fmt.Sprintf("Attempt %s is %s: %s", attempt.ID, attempt.State, attempt.Summary().Activity)}, nil
	}
}

// target finds the attempt that a request is about.
func (a *Agent) target(r *store.Request) (attempt *store.Attempt, err error) {
	if r.Pull == 0 {
		e, err := a.Attempt(r.Target)
		return e.Attempt, err
	}
	err = a.store.View(func(tx *store.Tx) error {
		for s := range tx.Summaries() {
			if s.Pull != nil && s.Pull.Number == r.Pull {
				attempt = tx.Attempt(s.ID)
				return nil
			}
		}
		return input.Errorf("Nightjar has no attempt on this pull request; /nightjar check starts one")
	})
	return attempt, err
}

func requestPause(paused bool) outcome {
	o := outcome{text: "Resumed."}
	if paused {
		o.text = "Paused: jobs under way finish, and no night or job begins until resume."
	}
	o.write = func(tx *store.Tx, _ *store.Answer) {
		control := tx.Control()
		control.Paused = paused
		tx.PutControl(control)
	}
	return o
}

func (a *Agent) requestCancel(r *store.Request, attempt *store.Attempt) outcome {
	t := a.task(attempt.ID)
	if t == nil || t.Ending != nil {
		return outcome{about: attempt.ID, text: fmt.Sprintf("Attempt %s has ended already.", attempt.ID)}
	}
	t.close(store.ReasonCancelled, "Cancelled by %s.", r.By)
	return outcome{task: t, text: "is cancelled."}
}

func (a *Agent) requestRetry(ctx context.Context, r *store.Request, old *store.Attempt) (outcome, error) {
	if t := a.task(old.RetriedAs); t != nil && !t.State.Finished() {
		return outcome{about: t.ID, text: fmt.Sprintf("Attempt %s is already retrying attempt %s.", t.ID, old.ID)}, nil
	}
	if t := a.task(old.ID); t != nil && !t.State.Finished() {
		if t.Trouble == nil {
			return outcome{}, input.Errorf("attempt %s has not closed (it is %s); cancel it first if you want it to start afresh", t.ID, t.State)
		}
		t.log("%s asked for the failed step to be repeated now", r.By)
		return outcome{task: t, text: "repeats its failed step now."}, nil
	}
	if old.State == store.Merged {
		return outcome{}, input.Errorf("attempt %s was merged, so there is nothing to retry", old.ID)
	}
	t, err := a.successor(ctx, r, old)
	return outcome{task: t, text: fmt.Sprintf("retries attempt %s.", old.ID)}, err
}

// successor returns a new attempt that is linked to a finished one.
func (a *Agent) successor(ctx context.Context, r *store.Request, old *store.Attempt) (*task, error) {
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return nil, err
	}
	var recipes []tuner.Recipe
	if old.Kind != store.KindCheck {
		if recipes, err = base.find(old.Keys); err != nil {
			return nil, err
		}
	}
	kind, change := old.Kind, old.Asked
	// What a search found is proved again, without paying for the search again.
	if kind == store.KindSearch && old.Latest() != nil {
		kind, change = store.KindChange, old.Change()
	}
	t := a.newTask(kind, recipes, change, r.By)
	if kind == store.KindCheck {
		p := old.Pull
		t.BaseBranch, t.Pull = old.BaseBranch, &store.Pull{Theirs: true, Number: p.Number, URL: p.URL, State: p.State, Branch: p.Branch, Head: p.Head, Style: p.Style}
		if err := a.p.Clone.Keep(ctx, t.Token, p.Head); err != nil {
			return nil, input.Errorf("the commit that was checked is gone; ask for a new check")
		}
	}
	t.RetryOf = old.ID
	t.log("%s asked for a %s of attempt %s", r.By, r.Action, old.ID)
	if live := a.task(old.ID); live != nil {
		old = live.Attempt
	}
	t.also(func(tx *store.Tx) {
		old.RetriedAs = t.ID
		tx.PutAttempt(old)
		tx.AddEvent(store.Event{Attempt: old.ID, At: a.now(), State: old.State, Text: fmt.Sprintf("Continued as attempt %s, at the request of %s", t.ID, r.By)})
	})
	return t, nil
}

func (a *Agent) requestAccept(ctx context.Context, r *store.Request, attempt *store.Attempt) (outcome, error) {
	accept := func(t *task, what store.Override, text string) (outcome, error) {
		t.Accepted = append(t.Accepted, store.Acceptance{What: what, By: r.By, At: a.now(), Candidate: len(t.Candidates)})
		t.log("%s accepted: %s", r.By, what)
		return outcome{task: t, text: text}, nil
	}
	if attempt.State == store.Closed && attempt.Ending.Reason == store.ReasonBaselineDrift {
		if t := a.task(attempt.RetriedAs); t != nil && !t.State.Finished() {
			return accept(t, store.AcceptDrift, "goes on despite the drift.")
		}
		t, err := a.successor(ctx, r, attempt)
		if err != nil {
			return outcome{}, err
		}
		return accept(t, store.AcceptDrift, fmt.Sprintf("takes over from attempt %s, and goes on despite the drift.", attempt.ID))
	}
	if t := a.task(attempt.ID); t != nil {
		switch what := t.Awaits(); what {
		case store.AcceptMixed:
			return accept(t, what, "goes to review with its mixed verdict.")
		case store.AcceptAccuracy:
			return accept(t, what, "goes on although its accuracy may have fallen.")
		case store.AcceptSweep:
			return accept(t, what, "goes to review without a passing sweep.")
		default:
		}
	}
	return outcome{}, input.Errorf("attempt %s has nothing to accept; accept overrides a baseline drift, a mixed image bump, a doubt about accuracy or a failed sweep", attempt.ID)
}

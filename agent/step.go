package agent

import (
	"context"
	"errors"
	"time"

	"nightjar/agent/attempt"
	"nightjar/agent/review"
	"nightjar/agent/seam"
	"nightjar/store"
)

// stepTask has each of an attempt's lanes that is free do its next thing. It returns an error only if the store fails.
func (l *loop) stepTask(t *task) error {
	t.epoch = l.epoch
	t.next = after(l.now(), idleCheck)
	if t.stale {
		return nil
	}
	err := l.stepWork(t)
	l.pollJobs(t)
	return errors.Join(err, l.stepReview(t))
}

// free reports whether a lane can send an errand now. One that is backing off has its task woken when it is over.
func (l *loop) free(t *task, n *lane) bool {
	if n.away == nil && !n.next.due(l.now()) {
		t.again(n.next.at)
	}
	return n.ready(l.now()) && !t.stale
}

func (l *loop) stepWork(t *task) error {
	if !l.free(t, &t.work) {
		return nil
	}
	var errand workErrand
	err := l.turn(t, func() {
		t.Idle = false
		t.WantsNight = false
		t.verdict = nil
		if errand = l.perform(t, t.Decide()); errand == nil {
			t.work.reset()
		}
	})
	if err != nil {
		return l.fail(t, &t.work, err)
	}
	if errand == nil {
		return nil
	}
	phase := t.Phase()
	l.sendFor(t, &t.work, func(ctx context.Context) (func(), error) {
		answer, err := errand(ctx)
		return func() {
			t.work.reset()
			current := t.Phase() == phase
			if answer(current); !current {
				t.next = timer{}
			}
		}, err
	})
	return nil
}

// workErrand fetches the answer to an action. That is taken in on the loop, where it may prove out of date.
type workErrand func(context.Context) (answer func(current bool), err error)

// perform carries out an action, or returns the errand that it takes.
func (l *loop) perform(t *task, action attempt.Action) workErrand {
	k := l.kit
	switch action := action.(type) {
	case attempt.Admit:
		l.admit(t)
	case attempt.Run:
		l.submit(t, action)
	case attempt.Sleep:
		t.again(action.Until)
	case attempt.Review:
		t.verdict = &action
	case attempt.Consult:
		return l.consult(t, action.Question)
	case attempt.Prepare:
		lastTry := t.work.failures >= 2
		return func(ctx context.Context) (func(bool), error) {
			prepared, err := k.preflight.Prepare(ctx, action, lastTry)
			return func(current bool) {
				if current {
					t.Prepared(prepared)
				}
			}, err
		}
	case attempt.Probe:
		return func(ctx context.Context) (func(bool), error) {
			probed, err := k.preflight.Probe(ctx, action)
			return func(current bool) {
				if current {
					l.perform(t, t.Probed(probed))
				}
			}, err
		}
	}
	return k.lookUpImages(t, action)
}

// consult asks the advisor, if there is one and the night has tokens left. The attempt goes on without it if it fails.
func (l *loop) consult(t *task, q seam.Question) workErrand {
	// One question at a time, or each would be allowed all the tokens that are left.
	if l.advisee != nil && l.advisee.work.away != nil {
		t.again(t.World.Now.Add(time.Second))
		return nil
	}
	advisor, night := l.Advisor, t.World.Night
	if advisor != nil && night != nil {
		if q.Tokens = l.Config.Advisor.Tokens - night.Tokens; q.Tokens <= 0 {
			t.Log("The advisor has used tonight's tokens")
		}
	}
	if q.Tokens <= 0 {
		t.Advised(q, seam.Advice{})
		return nil
	}
	l.advisee = t
	return func(ctx context.Context) (func(bool), error) {
		advice, failure := advisor.Advise(ctx, q)
		stopped := ctx.Err() != nil
		tokens := advice.Tokens
		return func(current bool) {
			l.advisee = nil
			t.Also(func(tx *store.Tx) { tx.ChangeNight(night.ID, func(n *store.Night) { n.Tokens += tokens }) })
			if !current || stopped {
				return
			}
			for _, warning := range advice.Warnings {
				t.Log("The advisor %s", warning)
			}
			if failure != nil {
				t.Log("Going on without the advisor: %v", failure)
				advice = seam.Advice{}
			}
			t.Advised(q, advice)
		}, nil
	}
}

// stepReview sends the pull request's next errand. Its trouble is over only once none is left.
func (l *loop) stepReview(t *task) error {
	for !l.halting && t.Live() && l.free(t, &t.forge) {
		var errand review.Errand
		revision := t.revision
		err := l.turn(t, func() {
			if errand = t.review.Next(l.review, t.Attempt, t.verdict, revision); errand == nil {
				t.forge.reset()
			}
		})
		switch {
		case err != nil:
			return l.fail(t, &t.forge, err)
		case errand != nil:
			l.sendFor(t, &t.forge, func(ctx context.Context) (func(), error) {
				apply, err := errand(ctx)
				return func() {
					if apply(t.Attempt); !t.Live() {
						t.forge.reset()
					}
				}, err
			})
		case t.revision == revision:
			if due := t.review.Due; !due.IsZero() {
				t.again(due)
			}
			return nil
		}
	}
	return nil
}

package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"nightjar/agent/seam"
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
)

var commentActions = []store.Action{store.ActionRetry, store.ActionCancel, store.ActionAccept, store.ActionStatus, store.ActionCheck}

// inbox saves the commands in new comments as requests, and then serves and
// answers, in order, every request that is still open.
type inbox struct {
	lane
	queue []*store.Request
}

func (in *inbox) step(l *loop) error {
	now := l.now()
	if !in.ready(now) {
		if in.away == nil {
			l.wakeAt(in.next.at)
		}
		return nil
	}
	in.next = after(now, listenEvery)
	l.wakeAt(in.next.at)
	control, _, err := l.tonight()
	community := l.Community
	if err != nil || community == nil {
		return errors.Join(err, in.fill(l))
	}
	list := func(ctx context.Context) ([]seam.Command, error) {
		if control.Heard.IsZero() {
			return nil, nil // what was said before Nightjar's time is not addressed to it
		}
		return community.Commands(ctx, control.Heard)
	}
	send(l, &in.lane, list, func(commands []seam.Command, err error) error {
		if err == nil {
			err = saveCommands(l, commands, control.Heard, now)
		}
		in.failed(l, err)
		return in.fill(l)
	})
	return nil
}

// failed leaves what could not be done for the next time.
func (in *inbox) failed(l *loop, err error) {
	l.warn("Commands could not be read or answered, and will be tried again", err)
	if limit, ok := errors.AsType[*seam.RetryError](err); ok && limit.At.After(in.next.at) {
		in.backOff(l.now(), listenEvery, err)
	}
}

func saveCommands(l *loop, commands []seam.Command, since, now time.Time) error {
	heard := since
	switch {
	case since.IsZero():
		heard = now
	case now.Sub(since) > heardMoves+heardTrails || since.After(now):
		heard = now.Add(-heardTrails)
	}
	commands, err := store.Read(l.Store, func(tx *store.Tx) []seam.Command {
		return slices.DeleteFunc(commands, func(c seam.Command) bool { return tx.HasRequest(c.ID) })
	})
	if err != nil || len(commands) == 0 && heard.Equal(since) {
		return err
	}
	return l.write(func(tx *store.Tx) {
		for _, c := range commands {
			tx.PutRequest(requestOf(c))
		}
		control := tx.Control()
		control.Heard = heard
		tx.PutControl(control)
	})
}

// requestOf reads a command. One that is not to be obeyed has its answer already.
func requestOf(c seam.Command) *store.Request {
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
		r.Action = store.ActionHelp
		r.Answer = &store.Answer{}
	}
	return r
}

func (in *inbox) fill(l *loop) (err error) {
	in.queue, err = store.Read(l.Store, (*store.Tx).Requests)
	in.serveNext(l)
	return err
}

// serveNext takes the first request of the queue through its errands, and then the rest.
func (in *inbox) serveNext(l *loop) {
	if len(in.queue) == 0 {
		return
	}
	k, r := l.kit, in.queue[0]
	next := func(err error) error {
		in.failed(l, err)
		if in.queue = in.queue[1:]; !errors.Is(err, errInterrupted) {
			in.serveNext(l)
		}
		return nil
	}
	if r.Answer != nil {
		deliver := func(ctx context.Context) (struct{}, error) { return struct{}{}, k.deliver(ctx, *r) }
		send(l, &in.lane, deliver, func(_ struct{}, err error) error {
			if err == nil {
				err = l.write(func(tx *store.Tx) { tx.FinishRequest(r) })
			}
			return next(err)
		})
		return
	}
	lookUp := func(ctx context.Context) (decision, error) { return k.lookUp(ctx, *r) }
	send(l, &in.lane, lookUp, func(decide decision, err error) error {
		if err == nil {
			err = l.guard(func() error { return l.serve(r, decide) })
		}
		switch {
		case input.IsError(err), errors.Is(err, errPaused):
			r.Answer = &store.Answer{Text: "Not done: " + err.Error() + "."}
		case err != nil:
			return next(err)
		}
		in.serveNext(l)
		return nil
	})
}

// deliver replies to a request that was made in a comment.
func (k *kit) deliver(ctx context.Context, r store.Request) error {
	if r.Pull == 0 {
		return nil
	}
	reply := seam.Comment{Marker: "reply-" + r.ID, Body: report.Reply(r)}
	_, err := k.Forge.Ensure(ctx, seam.Desired{PullRef: seam.PullRef{Number: r.Pull}, Comments: []seam.Comment{reply}})
	if errors.Is(err, seam.ErrNoPull) {
		return nil
	}
	return err
}

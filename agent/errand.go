package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"nightjar/agent/seam"
)

const (
	// patience is how many errors in a row a lane gets before its attempt gives
	// up on the thing, or stops holding up a night that someone waits for.
	patience   = 5
	maxBackoff = 30 * time.Minute
	// grace lets an errand that is no longer wanted finish, unless it hangs.
	grace = 2 * time.Second
)

// timer is a time at which something is due. The zero timer is due at once, as is one whose clock has been set back.
type timer struct{ set, at time.Time }

func (t timer) due(now time.Time) bool { return !now.Before(t.at) || now.Before(t.set) }

func after(now time.Time, d time.Duration) timer { return timer{set: now, at: now.Add(d)} }

// lane sends one errand at a time, and backs off after one that fails. Lanes never wait for each other.
type lane struct {
	away     *errand
	next     timer
	failures int // in a row
	err      error
}

func (n *lane) ready(now time.Time) bool { return n.away == nil && n.next.due(now) }

func (n *lane) stalled() bool { return n.failures >= patience }

// reset forgets the lane's failures.
func (n *lane) reset() {
	n.failures = 0
	n.err = nil
}

// backOff records a failure. A rate limit says when to ask again, and does not count.
func (n *lane) backOff(now time.Time, first time.Duration, err error) {
	n.err = err
	if limit, ok := errors.AsType[*seam.RetryError](err); ok && limit.At.After(now) {
		n.next = after(now, min(limit.At.Sub(now), 2*time.Hour))
		return
	}
	n.next = after(now, min(first<<min(n.failures, 20), maxBackoff))
	n.failures++
}

// interrupt makes the lane free soon, whatever it is waiting for.
func (n *lane) interrupt() {
	n.next = timer{}
	if n.away != nil {
		time.AfterFunc(grace, n.away.cancel)
	}
}

// errInterrupted is the result of an errand that was cancelled, which is no failure.
var errInterrupted = errors.New("interrupted")

// errand is slow work beside the loop.
type errand struct {
	left   time.Time
	cancel context.CancelFunc
	run    func(context.Context) // touches nothing of the loop's
	finish func(*loop) error     // takes the result in, on the loop
}

// send has work done beside the loop, and then calls done on it. The error of done is the store's.
func send[T any](l *loop, n *lane, work func(context.Context) (T, error), done func(T, error) error) {
	k := l.kit
	ctx, cancel := context.WithCancel(context.Background())
	var result T
	var failure error
	n.away = &errand{
		left:   k.now(),
		cancel: cancel,
		run: func(loop context.Context) {
			defer context.AfterFunc(loop, cancel)()
			failure = k.guard(func() (err error) {
				result, err = work(ctx)
				return err
			})
			if failure != nil && ctx.Err() != nil {
				failure = errInterrupted
			}
		},
		finish: func(*loop) error {
			cancel()
			n.away = nil
			return done(result, failure)
		},
	}
	l.errands = append(l.errands, n.away)
}

// guard makes an error of a panic, which would otherwise come again at each start and stop everything else.
func (k *kit) guard(do func() error) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case error, string, fmt.Stringer:
			k.Log.Error("Nightjar panicked; please report this bug", "panic", v, "stack", string(debug.Stack()))
			err = fmt.Errorf("a bug in Nightjar, whose log has the details: %v", v)
		default:
			panic(v) // nothing but a test's simulated crash throws these
		}
	}()
	return do()
}

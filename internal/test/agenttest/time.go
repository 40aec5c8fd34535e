package agenttest

import (
	"time"

	"nightjar/store"
)

// mostTicks tells an agent that spins from one that works.
const mostTicks = 20_000

// Until ticks the agent and moves the clock until done reports true.
func (r *Rig) Until(done func() bool) {
	r.t.Helper()
	r.until(r.Now.Add(90*24*time.Hour), done)
	if !done() {
		r.giveUp("it did not happen within 90 days")
	}
}

// Pass lets time go by with the agent running.
func (r *Rig) Pass(d time.Duration) {
	r.t.Helper()
	r.until(r.Now.Add(d), func() bool { return false })
}

// Finish runs until the night has ended and its jobs with it, and reports on it.
func (r *Rig) Finish() (night store.NightReport) {
	r.t.Helper()
	r.Until(func() bool {
		night = r.LastNight()
		return night.Night != nil && !night.Night.Ended.IsZero() && !night.Running
	})
	return night
}

func (r *Rig) until(end time.Time, done func() bool) {
	r.t.Helper()
	for range mostTicks {
		next, err := r.Agent.Tick(r.t.Context())
		r.must(err)
		switch {
		case done():
			return
		case !next.After(r.Now):
		case !r.Now.Before(end):
			return
		default:
			r.Now = r.leap(next, end)
		}
	}
	r.giveUp("the agent spins")
}

// leap skips the polls at which nothing can have changed.
func (r *Rig) leap(asked, end time.Time) time.Time {
	to := r.Now.Add(r.Stride)
	earlier := func(t time.Time) {
		if t.After(r.Now) && t.Before(to) {
			to = t
		}
	}
	if event, busy := r.Cluster.NextEvent(); busy && event.After(r.Now) {
		earlier(event)
	} else if night := r.LastNight().Night; night != nil && night.Ended.IsZero() || asked.Sub(r.Now) < 10*time.Second {
		earlier(asked)
	}
	if r.Parts.Scheduled {
		earlier(r.Parts.Config.Schedule.Next(r.Now))
	}
	earlier(end)
	return to
}

func (r *Rig) giveUp(why string) {
	r.t.Helper()
	for _, s := range r.Attempts() {
		if !s.State.Finished() {
			r.logEvents(r.Attempt(s.ID))
		}
	}
	r.t.Fatal(why)
}

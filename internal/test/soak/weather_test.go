package soak

import (
	"net/http"
	"slices"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/githubtest"
	"nightjar/store"
)

// trouble is a kind of fault.
type trouble string

const (
	crashes      trouble = "crashes"
	lostWrites   trouble = "lost requests and replies"
	serverErrors trouble = "5xx"
	outage       trouble = "registry and official API down"
	rateLimit    trouble = "rate limit"
	expiry       trouble = "expired artifacts"
	stuckQueue   trouble = "stuck queue"
	fullDisk     trouble = "full disk"
	downtime     trouble = "downtime"
	clockJump    trouble = "clock jump"
	reloads      trouble = "reloads"
	pause        trouble = "pause"
	restore      trouble = "restored store"
	rewrite      trouble = "rewritten base"
	slowness     trouble = "slow services"
)

var troubles = []trouble{
	crashes, lostWrites, serverErrors, outage, rateLimit, expiry, stuckQueue, fullDisk, downtime, clockJump, reloads,
	pause, restore, rewrite, slowness,
}

// weather is what goes wrong for now.
type weather struct {
	trouble     trouble
	due         []trouble // each comes once before any comes twice
	from, until time.Time
	shift       float64 // of the whole cluster's speed
}

func (w *world) during(t trouble) bool {
	now := w.GitHub.Clock.Now()
	return w.trouble == t && !now.Before(w.from) && now.Before(w.until)
}

// brew has the next trouble strike within the hour, and runs until it has passed.
func (w *world) brew() trouble {
	from := w.GitHub.Clock.Now().Add(time.Duration(w.pick(60)) * time.Minute)
	until := from.Add(time.Duration(1+w.pick(3)) * time.Hour)
	w.mu.Lock()
	if len(w.due) == 0 {
		w.due = slices.Clone(troubles)
		w.random.Shuffle(len(w.due), func(i, j int) { w.due[i], w.due[j] = w.due[j], w.due[i] })
	}
	t := w.due[0]
	w.trouble, w.due, w.from, w.until = t, w.due[1:], from, until
	w.mu.Unlock()
	w.runUntil(from)
	switch t {
	case rateLimit:
		w.GitHub.LeaveQuota(w.pick(5))
	case expiry:
		// Artifacts can expire only while nobody collects them.
		w.GitHub.Clock.Advance(until.Sub(from))
		w.GitHub.ExpireArtifacts()
	case fullDisk:
		if *disk != "" {
			defer w.fillDisk()()
		}
	case downtime:
		w.Restart()
		w.GitHub.Clock.Advance(until.Sub(from))
	case clockJump:
		w.Skew = time.Duration(w.pick(61)-30) * time.Hour
		defer func() { w.Skew = 0 }()
	case pause:
		w.Submit(store.Request{Action: store.ActionPause})
		defer w.Submit(store.Request{Action: store.ActionResume})
	case restore:
		w.restoreAfter(until)
	case rewrite:
		w.purgeAfter(until)
	case reloads:
		for w.GitHub.Clock.Now().Before(until) {
			w.Reload()
			w.For(time.Duration(1+w.pick(10)) * time.Minute) // each reload plans all recipes afresh
		}
	default:
	}
	w.runUntil(until)
	return t
}

func (w *world) runUntil(t time.Time) { w.For(t.Sub(w.GitHub.Clock.Now())) }

func (w *world) strike(write githubtest.Write) githubtest.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	either := func(a, b githubtest.Fault) githubtest.Fault { return []githubtest.Fault{a, b}[w.random.IntN(2)] }
	switch {
	case w.during(crashes) && w.random.IntN(8) == 0:
		return either(githubtest.CrashBefore, githubtest.CrashAfter)
	case w.during(lostWrites) && write.Target != githubtest.Commit && w.random.IntN(4) == 0:
		return either(githubtest.LoseRequest, githubtest.LoseReply)
	case w.during(fullDisk) && *disk == "" && write.Target == githubtest.Commit:
		return githubtest.LoseRequest
	default:
		return githubtest.Unharmed
	}
}

func (w *world) intercept(*http.Request) fakegithub.Fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dawdle()
	if w.during(serverErrors) && w.random.IntN(2) == 0 {
		return fakegithub.Fault{Status: http.StatusBadGateway, Message: "Server Error"}
	}
	return fakegithub.Fault{}
}

// dawdle has a request to a slow service take most of its timeout.
func (w *world) dawdle() {
	if w.during(slowness) {
		w.GitHub.Clock.Advance(25 * time.Second)
	}
}

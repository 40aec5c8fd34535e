// Package githubtest runs the real agent, store, git and GitHub clients against
// a fake GitHub with a simulated cluster, on a virtual clock. It can kill the
// agent, or lose a reply, at any write.
package githubtest

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nightjar/agent"
	"nightjar/agent/seam"
	"nightjar/internal/forges/github"
	"nightjar/internal/git"
	"nightjar/internal/githubapi"
	"nightjar/internal/official"
	"nightjar/internal/recipes"
	"nightjar/internal/runners/actions"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
)

// Rig is one daemon on one repository. The agent starts at its first use, and
// takes up changes to Config and Registry when it is restarted.
type Rig struct {
	GitHub  *fakegithub.Server
	Cluster *cluster.Cluster
	State   string // the daemon's folder

	// Config starts with the GitHub forge, the Actions runner and no search.
	Config   policies.Config
	Registry seam.Registry

	// Stride is the least time between ticks that wait. Most only poll, so a
	// long one makes a test quick; zero ticks just when the agent asks.
	Stride time.Duration
	// Skew is how far the daemon's clock is ahead of GitHub's.
	Skew time.Duration
	// Strike, if set, says what befalls each write.
	Strike func(Write) Fault
	// AfterCrash, if set, is called before a killed agent starts again.
	AfterCrash func()
	// Crashes counts the times that Strike has killed the agent.
	Crashes int

	t       testing.TB
	agent   *agent.Agent
	parts   agent.Parts
	store   *store.Store
	clone   *clone
	commits int
	log     strings.Builder
}

// New returns a rig whose repository holds the files. If the test fails, the agent's log is shown.
func New(t testing.TB, files map[string]string) *Rig {
	t.Helper()
	return NewAt(t, files, t.TempDir())
}

// NewAt is New with a folder for the daemon's state.
func NewAt(t testing.TB, files map[string]string, state string) *Rig {
	t.Helper()
	server := fakegithub.New(t, files)
	r := &Rig{GitHub: server, Cluster: cluster.Install(t, server), State: state, Config: policies.Default(), Stride: 11 * time.Minute, t: t}
	r.Config.Forge, r.Config.Runner.Kind, r.Config.Tuning.Search = server.Config(), policies.ActionsRunner, false
	own, err := git.Open(context.Background(), filepath.Join(r.State, "clone"), server.Dir, nil)
	r.must(err)
	r.clone = &clone{Clone: own, rig: r, fetched: map[string]tuner.Commit{}, trees: map[tuner.Commit]fs.FS{}, tidied: fakegithub.Start}
	t.Cleanup(func() {
		if r.Restart(); t.Failed() {
			t.Log("The agent's log:\n" + r.log.String())
		}
	})
	return r
}

// Agent returns the agent, and starts it if it is not running.
func (r *Rig) Agent() *agent.Agent {
	r.t.Helper()
	if r.agent != nil {
		return r.agent
	}
	p := agent.Parts{
		Config: r.Config, Knowledge: engines.Builtin(), Format: recipes.Detect, Registry: r.Registry,
		Now: r.Now, Log: testenv.Logger(r.t, &r.log, r.GitHub.Clock.Now), Scheduled: true,
	}
	var err error
	r.store, err = store.Open(filepath.Join(r.State, "nightjar.db"))
	r.must(err)
	api, err := githubapi.New(r.Config.Forge, r.GitHub.Dir, r, transport{r, http.DefaultTransport})
	r.must(err)
	forge := github.New(api)
	runner := actions.New(r.Config.Runner.Actions, filepath.Join(r.State, "actions"), api, r.clone)
	p.Store, p.Clone, p.Forge, p.Community, p.Runner, p.Sweeps = struckStore{r.store, r}, r.clone, forge, forge, runner, runner
	p.Officials = official.New(r.Config.Official, filepath.Join(r.State, "official"), r.Now)
	r.agent, r.parts = agent.New(p), p
	return r.agent
}

// Reload does what a SIGHUP does that comes just after a pass, with no setting changed.
func (r *Rig) Reload() {
	r.t.Helper()
	_, err := r.Agent().Tick(context.Background())
	r.must(err)
	r.agent.Reconfigure(r.parts)
}

// Now returns the time on the daemon's clock.
func (r *Rig) Now() time.Time { return r.GitHub.Clock.Now().Add(r.Skew) }

// Sleep lets time pass at once, without a tick.
func (r *Rig) Sleep(ctx context.Context, d time.Duration) error { return r.GitHub.Clock.Sleep(ctx, d) }

// Restart drops all that the agent holds in memory.
func (r *Rig) Restart() {
	r.t.Helper()
	if r.store != nil {
		r.must(r.store.Close())
	}
	r.agent, r.store = nil, nil
}

func (r *Rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Tick runs one pass of the agent, and lets time pass until the next is due.
func (r *Rig) Tick() {
	r.t.Helper()
	defer r.survive()
	next, err := r.Agent().Tick(context.Background())
	wait := next.Sub(r.Now())
	if err != nil {
		if r.Strike == nil {
			r.t.Fatal(err)
		}
		fmt.Fprintln(&r.log, "The pass failed:", err)
	}
	if wait > 0 {
		wait = max(wait, r.Stride)
	}
	// A pass takes time, so that an agent that spins still runs into a test's limit.
	r.GitHub.Clock.Advance(max(wait, time.Second))
}

// For ticks until some time has passed.
func (r *Rig) For(d time.Duration) {
	r.t.Helper()
	for end := r.GitHub.Clock.Now().Add(d); r.GitHub.Clock.Now().Before(end); {
		r.Tick()
	}
}

// Until ticks until something holds, and fails the test if it never does.
func (r *Rig) Until(what string, holds func() bool) {
	r.t.Helper()
	const patience = 400 // ticks
	for i := 0; !holds(); i++ {
		if i == patience {
			r.t.Fatalf("gave up waiting until %s", what)
		}
		r.Tick()
	}
}

// Await ticks until an attempt is in a state and, if that is a finished one, is cleaned up.
func (r *Rig) Await(id store.ID, state store.State) *store.Attempt {
	r.t.Helper()
	var a *store.Attempt
	r.Until(fmt.Sprintf("attempt %s is %s", id, state), func() bool {
		if a = r.Attempt(id); a != nil && !a.Live() && a.State != state {
			r.t.Fatalf("attempt %s is %s and not %s: %s", id, a.State, state, a.Activity)
		}
		return a != nil && a.State == state && a.Live() != state.Finished()
	})
	return a
}

// View reads the store.
func (r *Rig) View(read func(*store.Tx)) {
	r.t.Helper()
	r.Agent()
	r.must(r.store.View(func(tx *store.Tx) error { read(tx); return nil }))
}

// Update writes to the store behind the agent's back, and restarts it.
func (r *Rig) Update(write func(*store.Tx)) {
	r.t.Helper()
	r.Agent()
	r.must(r.store.Update(func(tx *store.Tx) error { write(tx); return nil }))
	r.Restart()
}

// Attempt returns an attempt as the store has it, or nil.
func (r *Rig) Attempt(id store.ID) (a *store.Attempt) {
	r.t.Helper()
	r.View(func(tx *store.Tx) { a = tx.Attempt(id) })
	return a
}

// Submit gives a command as if from a terminal, and returns the attempt that it is about.
func (r *Rig) Submit(request store.Request) store.ID {
	r.t.Helper()
	request.By = fakegithub.Maintainer
	answer, err := r.Agent().Submit(context.Background(), request)
	r.must(err)
	return answer.Attempt
}

// Images is a registry that has, for some images, a newer one.
type Images map[string]string

// Next returns the newer image, if there is one.
func (m Images) Next(_ context.Context, image, _ string) (seam.Bump, error) {
	if m[image] == "" {
		return seam.Bump{Reason: "it is the newest"}, nil
	}
	return seam.Bump{Image: m[image], Reason: "it is newer", Behind: 1}, nil
}

// Inspect finds every image.
func (Images) Inspect(context.Context, string, string) (tuner.Build, error) {
	return tuner.Build{}, nil
}

// Between finds none.
func (Images) Between(context.Context, string, string) ([]string, error) { return nil, nil }

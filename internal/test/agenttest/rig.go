// Package agenttest runs the real agent, store, git and local forge on a
// virtual clock, against a cluster whose truth a test sets.
package agenttest

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"nightjar/agent"
	"nightjar/agent/seam"
	"nightjar/internal/forges/local"
	"nightjar/internal/git"
	"nightjar/internal/recipes"
	"nightjar/internal/runners/actions"
	localrunner "nightjar/internal/runners/local"
	"nightjar/internal/runners/slurm"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
)

// Rig is one Nightjar with its repository.
type Rig struct {
	Repo    string // a checkout, on main
	State   string
	Now     time.Time
	Cluster *Cluster
	// Parts may be changed before a Restart.
	Parts agent.Parts
	Agent *agent.Agent
	Store *store.Store
	// Stride is the longest leap of the clock between two ticks.
	Stride time.Duration

	t testing.TB
}

var runners = map[policies.RunnerKind]seam.Runner{
	policies.LocalRunner:   &localrunner.Runner{},
	policies.SlurmRunner:   &slurm.Runner{},
	policies.ActionsRunner: &actions.Runner{},
}

// New commits the files to a repository and starts an agent on it. Settings
// are the text of nightjar.yaml.
func New(t testing.TB, settings string, files map[string]string) *Rig {
	t.Helper()
	r := &Rig{t: t, Repo: testenv.Repo(t, files), State: t.TempDir(), Now: time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC), Stride: time.Hour}
	clone, err := git.Open(t.Context(), filepath.Join(r.State, "clone"), r.Repo, nil)
	r.must(err)
	now := func() time.Time { return r.Now }
	r.Cluster = newCluster(clone, now, func() seam.Traits { return runners[r.Parts.Config.Runner.Kind].Traits() })
	r.Parts = agent.Parts{Clone: clone, Format: recipes.Detect, Runner: r.Cluster, Forge: local.New(filepath.Join(r.State, "pulls"), clone), Now: now}
	r.Parts.Log = testenv.Logger(t, io.Discard, now)
	r.Configure(settings)
	t.Cleanup(func() { r.Store.Close() })
	return r
}

func (r *Rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Configure restarts the agent with other settings.
func (r *Rig) Configure(settings string) {
	r.t.Helper()
	file := filepath.Join(r.State, policies.FileName)
	r.must(os.WriteFile(file, []byte(settings), 0o600))
	var err error
	r.Parts.Config, err = policies.Load(file)
	r.must(err)
	r.Parts.Knowledge, err = engines.Load(r.Parts.Config.Tuning)
	r.must(err)
	r.Restart()
}

// Restart drops all that the agent holds in memory, as a crash does. The cluster runs on.
func (r *Rig) Restart() {
	r.t.Helper()
	if r.Store != nil {
		r.must(r.Store.Close())
	}
	var err error
	r.Store, err = store.Open(filepath.Join(r.State, "nightjar.db"))
	r.must(err)
	r.Parts.Store = r.Store
	r.Agent = agent.New(r.Parts)
}

// Submit gives a command that must be taken.
func (r *Rig) Submit(request store.Request) store.Answer {
	r.t.Helper()
	request.By = "maintainer"
	answer, err := r.Agent.Submit(r.t.Context(), request)
	r.must(err)
	return answer
}

// Ask gives a command about an attempt.
func (r *Rig) Ask(action store.Action, id store.ID) store.Answer {
	r.t.Helper()
	return r.Submit(store.Request{Action: action, Target: id.String()})
}

// Start asks for a night, as 'nightjar run' does, and does not wait for it.
func (r *Rig) Start(change tuner.Change, keys ...tuner.Key) store.Answer {
	r.t.Helper()
	return r.Submit(store.Request{Action: store.ActionRun, Keys: keys, Change: change})
}

// Try runs a night for one change, and returns its attempt.
func (r *Rig) Try(change tuner.Change, keys ...tuner.Key) store.Evidence {
	r.t.Helper()
	id := r.Start(change, keys...).Attempt
	r.Finish()
	return r.Attempt(id)
}

// Night runs a night that proposes its own attempts, and returns them.
func (r *Rig) Night(keys ...tuner.Key) []store.Summary {
	r.t.Helper()
	r.Start(tuner.Change{}, keys...)
	return r.Finish().Attempts
}

// Attempt returns an attempt with its evidence.
func (r *Rig) Attempt(id store.ID) store.Evidence {
	r.t.Helper()
	e, err := r.Agent.Attempt(id.String())
	r.must(err)
	return e
}

// Attempts lists every attempt, oldest first.
func (r *Rig) Attempts() []store.Summary {
	r.t.Helper()
	list, err := r.Agent.Attempts(store.Query{})
	r.must(err)
	return list
}

// LastNight reports on the newest night.
func (r *Rig) LastNight() store.NightReport {
	r.t.Helper()
	night, err := r.Agent.Night(0, -1)
	r.must(err)
	return night
}

// Expect fails the test, with the attempt's log, unless the attempt is in that state for that reason.
func (r *Rig) Expect(id store.ID, state store.State, reason store.Reason) store.Evidence {
	r.t.Helper()
	e := r.Attempt(id)
	if s := e.Attempt.Summary(); s.State != state || s.Reason != reason {
		r.logEvents(e)
		r.t.Fatalf("attempt %s is %s (%s), want %s (%s)", id, s.State, s.Reason, state, reason)
	}
	return e
}

func (r *Rig) logEvents(e store.Evidence) {
	r.t.Helper()
	for _, event := range e.Events {
		r.t.Logf("%s attempt %s %s: %s", event.At.Format(time.DateTime), event.Attempt, event.State, event.Text)
	}
}

// Set returns the change that sets flags, given as names and values in turn.
func Set(pairs ...string) tuner.Change {
	change := tuner.Change{Set: map[string]string{}}
	for i := 0; i+1 < len(pairs); i += 2 {
		change.Set[pairs[i]] = pairs[i+1]
	}
	return change
}

// Recipe is a native recipe of three points on one GPU.
const Recipe = `engine: other
model: toy
hardware: h100
gpus: 1
serve: server --port "$PORT"
args:
  slots: 8 # enough for now
workloads:
  - {isl: 1024, osl: 1024, concurrency: [4, 16, 64]}
`

package agent_test

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// gate holds up every call that reaches it once it is shut, until the test is over.
type gate struct {
	shut    atomic.Bool
	waiting atomic.Int32
	over    chan struct{}
}

func (g *gate) pass() {
	if g.shut.Load() {
		g.waiting.Add(1)
		<-g.over
	}
}

// liveCluster is the rig's cluster on the real clock, for many goroutines.
type liveCluster struct {
	seam.Runner
	rig   *agenttest.Rig
	mu    sync.Mutex
	polls map[tuner.Key]int
	jobs  map[tuner.JobKey]tuner.Key
	// slowPoll and slowTidy, if set, hold up the polls of recipe b, and retention.
	slowPoll, slowTidy *gate
}

func (c *liveCluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rig.Now = time.Now()
	do()
}

func (c *liveCluster) Start(ctx context.Context, job tuner.Job) (err error) {
	c.locked(func() {
		c.jobs[job.Key] = job.Recipe.Key
		err = c.Runner.Start(ctx, job)
	})
	return err
}

func (c *liveCluster) Poll(ctx context.Context, key tuner.JobKey) (status tuner.JobStatus, err error) {
	var recipe tuner.Key
	c.locked(func() {
		recipe = c.jobs[key]
		c.polls[recipe]++
		status, err = c.Runner.Poll(ctx, key)
	})
	if c.slowPoll != nil && recipe == "b" {
		c.slowPoll.pass()
	}
	return status, err
}

func (c *liveCluster) Cancel(ctx context.Context, key tuner.JobKey) (err error) {
	c.locked(func() { err = c.Runner.Cancel(ctx, key) })
	return err
}

func (c *liveCluster) Tidy(context.Context) error {
	if c.slowTidy != nil {
		c.slowTidy.pass()
	}
	return nil
}

func (c *liveCluster) pollsOf(key tuner.Key) (n int) {
	c.locked(func() { n = c.polls[key] })
	return n
}

type slowRegistry struct {
	seam.Registry
	*gate
}

func (s slowRegistry) Next(context.Context, string, string) (seam.Bump, error) {
	s.pass()
	return seam.Bump{}, nil
}

type slowClone struct {
	seam.Clone
	*gate
}

func (s slowClone) Keep(ctx context.Context, owner string, commit tuner.Commit) error {
	s.pass()
	return s.Clone.Keep(ctx, owner, commit)
}

type slowAdvisor struct{ *gate }

func (s slowAdvisor) Advise(context.Context, seam.Question) (seam.Advice, error) {
	s.pass()
	return seam.Advice{}, nil
}

type slowForge struct {
	seam.Forge
	*gate
}

func (s slowForge) Ensure(ctx context.Context, d seam.Desired) (seam.Pull, error) {
	s.pass()
	return s.Forge.Ensure(ctx, d)
}

// serve runs a rig's agent as a daemon does. The gate opens when the test is over.
func serve(t *testing.T, settings string, arrange func(*agenttest.Rig, *liveCluster, *gate)) (*agenttest.Rig, *liveCluster, *gate) {
	t.Parallel()
	recipe := agenttest.Recipe + "image: registry.test/server:1\ntune:\n  slots: [4, 16]\n"
	r := agenttest.New(t, "runner: {parallel: 2}\nadvisor: {tokens: 1000}\n"+settings,
		map[string]string{"recipes/a.yaml": recipe, "recipes/b.yaml": recipe})
	cluster := &liveCluster{Runner: r.Cluster, rig: r, polls: map[tuner.Key]int{}, jobs: map[tuner.JobKey]tuner.Key{}}
	g := &gate{over: make(chan struct{})}
	r.Parts.Runner = cluster
	r.Parts.Now = time.Now
	r.Parts.Log = testenv.Logger(t, io.Discard, time.Now)
	arrange(r, cluster, g)
	r.Restart()
	ctx, stop := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() { r.Agent.Serve(ctx) })
	t.Cleanup(func() {
		stop()
		close(g.over)
		served.Wait()
	})
	return r, cluster, g
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestWhileSomethingHangs_JobsArePolledAndCommandsAnswer(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*agenttest.Rig, *liveCluster, *gate){
		"planning":   func(r *agenttest.Rig, _ *liveCluster, g *gate) { r.Parts.Registry = slowRegistry{gate: g} },
		"git":        func(r *agenttest.Rig, _ *liveCluster, g *gate) { r.Parts.Clone = slowClone{r.Parts.Clone, g} },
		"advisor":    func(r *agenttest.Rig, _ *liveCluster, g *gate) { r.Parts.Advisor = slowAdvisor{g} },
		"a download": func(_ *agenttest.Rig, c *liveCluster, g *gate) { c.slowPoll = g },
		"retention": func(_ *agenttest.Rig, c *liveCluster, g *gate) {
			g.shut.Store(true)
			c.slowTidy = g
		},
		"a hook": func(r *agenttest.Rig, _ *liveCluster, g *gate) {
			g.shut.Store(true)
			r.Parts.Restore = func(context.Context) error {
				g.pass()
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, cluster, g := serve(t, "", arrange)
			if g.shut.Load() {
				eventually(t, "it hangs from the start", func() bool { return g.waiting.Load() > 0 })
			}
			id := r.Start(winning, "a").Attempt
			eventually(t, "a job runs", func() bool { return cluster.pollsOf("a") > 0 })
			g.shut.Store(true)
			r.Start(tuner.Change{}, "b")
			eventually(t, "it hangs", func() bool { return g.waiting.Load() > 0 })

			polls := cluster.pollsOf("a")
			eventually(t, "the job is polled again", func() bool { return cluster.pollsOf("a") > polls+1 })
			r.Submit(store.Request{Action: store.ActionPause})
			r.Ask(store.ActionStatus, id)
			r.Ask(store.ActionCancel, id)
			eventually(t, "the attempt is closed", func() bool { return r.Attempt(id).Attempt.State == store.Closed })
			cluster.locked(func() {
				if !r.Cluster.Runs[0].Cancelled {
					t.Error("its job runs on")
				}
			})
		})
	}
}

func TestAForgeThatHangsDelaysOnlyThePullRequest(t *testing.T) {
	r, _, g := serve(t, "pull_request: {flags: draft-first}", func(r *agenttest.Rig, _ *liveCluster, g *gate) {
		g.shut.Store(true)
		r.Parts.Forge = slowForge{r.Parts.Forge, g}
		r.Cluster.PointTime = time.Millisecond
		r.Cluster.Speed = func(s agenttest.Server) float64 { return 1 + map[string]float64{"16": 0.1}[s.Args["slots"]] }
	})
	id := r.Start(winning, "a").Attempt
	eventually(t, "the forge hangs", func() bool { return g.waiting.Load() > 0 })
	eventually(t, "the verdict is in", func() bool { return r.Attempt(id).Attempt.State == store.Judged })
	if s := r.Attempt(id).Attempt.Summary(); s.Verdict != tuner.Improved || s.Pull != nil {
		t.Errorf("the verdict is %s, with pull request %+v", s.Verdict, s.Pull)
	}
}

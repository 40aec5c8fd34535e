// Package agent is the loop that runs nights and attempts. It alone saves state.
//
// The loop never waits for anything outside. Whatever may be slow (a runner, git,
// the forge, planning, the advisor, a hook, retention) is an errand, which runs
// beside the loop and whose result the loop takes in later. Intent is saved
// before an errand leaves, and every errand finds its own earlier effect by a
// key: a branch name, a job key or a comment marker. So a restart at any instant
// resumes with nothing lost and nothing done twice.
package agent

import (
	"context"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"nightjar/agent/plan"
	"nightjar/agent/preflight"
	"nightjar/agent/repo"
	"nightjar/agent/review"
	"nightjar/agent/seam"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/store"
	"nightjar/tuner"
)

// Store is the agent's state.
type Store interface {
	store.Reader
	Update(func(*store.Tx) error) error
	KeepCopy() error
}

// Parts are what an agent works with. Each must be safe for concurrent use.
type Parts struct {
	Config    policies.Config
	Knowledge engines.Knowledge
	Store     Store
	Clone     seam.Clone
	Format    func(fs.FS) seam.Format // picks the format of a tree
	Runner    seam.Runner
	Forge     seam.Forge

	// The rest may be nil.
	Community seam.Community
	Sweeps    seam.Sweeps
	Officials seam.Officials // nil for the ledger
	Registry  seam.Registry
	Advisor   seam.Advisor
	// Restore gives borrowed GPUs back to their day job, if no job is left. It
	// is called after a start, after a night and before a stop.
	Restore func(context.Context) error
	Now     func() time.Time
	Log     *slog.Logger

	// Scheduled makes the schedule begin nights.
	Scheduled bool
}

// kit is the parts, with all that is built from them. It never changes, so an errand can keep the one that it left with.
type kit struct {
	Parts
	traits    seam.Traits
	repo      *repo.Repo
	preflight *preflight.Preflight
	planner   *plan.Planner
	review    *review.Services
}

func newKit(p Parts) *kit {
	if p.Now == nil {
		p.Now = time.Now
	}
	if p.Log == nil {
		p.Log = slog.New(slog.DiscardHandler)
	}
	k := &kit{Parts: p}
	if p.Runner != nil {
		k.traits = p.Runner.Traits()
	}
	if n := p.Config.Runner.Parallel; n > 0 {
		k.traits.Parallel = n
	}
	format := p.Format
	if p.Config.Verdict.Objective == policies.Capacity {
		format = func(tree fs.FS) seam.Format { return repo.ByCapacity{Format: p.Format(tree)} }
	}
	k.repo = repo.New(p.Clone, format, p.Config.Branch, p.Store, k.now)
	rivals := &repo.Rivals{Repo: k.repo, Community: p.Community, Log: p.Log}
	baselines := repo.Baselines{Officials: p.Officials}
	k.preflight = &preflight.Preflight{
		Repo: k.repo, Rivals: rivals, Store: p.Store, Knowledge: p.Knowledge,
		Baselines: baselines, Registry: p.Registry, Sweeps: p.Sweeps != nil,
		Containers: p.Config.Runner.UsesContainers(),
	}
	k.planner = &plan.Planner{
		Repo: k.repo, Store: p.Store, Config: p.Config, Knowledge: p.Knowledge,
		Baselines: baselines, Registry: p.Registry, Sweeps: p.Sweeps != nil, Runner: k.traits, Now: k.now,
	}
	k.review = &review.Services{Repo: k.repo, Rivals: rivals, Forge: p.Forge, Community: p.Community, Sweeps: p.Sweeps}
	return k
}

// now drops the monotonic reading, which would not survive the store.
func (k *kit) now() time.Time { return k.Now().Round(0) }

// Agent is the loop and the commands that steer it. It is safe for concurrent use.
type Agent struct {
	store.Records

	mu    sync.Mutex // held for one pass or one command, and never across an errand
	loop  *loop
	wake  chan struct{}
	pulse atomic.Pointer[Pulse]
}

// New returns an agent that has not yet done anything.
func New(p Parts) *Agent {
	return &Agent{Records: store.NewRecords(p.Store), loop: newLoop(newKit(p)), wake: make(chan struct{}, 1)}
}

// Reconfigure replaces everything but the store, between two passes.
func (a *Agent) Reconfigure(p Parts) {
	_ = a.command(func(l *loop) error {
		p.Store = l.Store
		l.reconfigure(newKit(p))
		return nil
	})
}

// Plan lists tonight's proposals for some recipes, or all. It changes nothing.
func (a *Agent) Plan(ctx context.Context, keys []tuner.Key) (p plan.Plan, err error) {
	k := a.kit()
	err = k.guard(func() error {
		p, err = k.planner.Plan(ctx, keys)
		return err
	})
	return p, err
}

// BaseRecipes lists the recipes of the base branch.
func (a *Agent) BaseRecipes(ctx context.Context) (recipes []tuner.Recipe, err error) {
	k := a.kit()
	err = k.guard(func() error {
		base, err := k.repo.Base(ctx, 0)
		if err == nil {
			recipes = base.Recipes
		}
		return err
	})
	return recipes, err
}

// CostSoFar returns what a job has cost. For one under way, that is newer than what the store has.
func (a *Agent) CostSoFar(j *store.Job) policies.GPUHours {
	if cost, ok := a.loop.running.Load(j.Key); ok && j.Open() {
		return cost.(policies.GPUHours)
	}
	return j.Status.Cost
}

// Strays lists Nightjar's own branches and jobs that belong to no attempt in the store.
func (a *Agent) Strays(ctx context.Context) ([]string, error) {
	k := a.kit()
	return k.repo.Strays(ctx, k.Runner)
}

func (a *Agent) kit() *kit {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loop.kit
}

// locked gives a function its turn at the loop's state.
func (a *Agent) locked(do func(*loop) error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loop.guard(func() error { return do(a.loop) })
}

// command is locked, followed by a pass.
func (a *Agent) command(do func(*loop) error) error {
	err := a.locked(do)
	select {
	case a.wake <- struct{}{}:
	default:
	}
	return err
}

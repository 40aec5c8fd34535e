package agenttest

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"nightjar/agent/seam"
	"nightjar/internal/recipes"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// Server is what one launch runs at one point.
type Server struct {
	tuner.Settings
	Key     tuner.Key
	Image   string
	Point   tuner.Point
	Arm     tuner.Arm
	Purpose tuner.Purpose
}

// Cluster is an seam.Runner whose jobs take virtual time. It reads each
// launch's recipe from its commit, so only an edit that was really made has an effect.
type Cluster struct {
	// Speed is the truth, as a multiple of an ordinary server's. Nil means 1.
	Speed func(Server) float64
	// Fail, if it returns a failure, ends the launch at that point.
	Fail func(Server) *tuner.Failure
	// Accuracy is the score that an evaluation gets. Nil means 0.9.
	Accuracy func(Server) float64
	// Shares makes a server's figures follow its users per GPU, and not its users.
	Shares bool
	// Noise is the standard deviation of a measurement, as a fraction.
	Noise float64
	// Queue is how long a job waits for GPUs, and PointTime how long a measurement takes.
	Queue, PointTime time.Duration
	// Down, if set, is what every call returns.
	Down error

	// Runs lists every job started, in order.
	Runs []*Run

	traits  func() seam.Traits
	trees   treeReader
	now     func() time.Time
	random  *rand.Rand
	recipes map[tuner.Commit][]tuner.Recipe
}

type treeReader interface {
	Tree(context.Context, tuner.Commit) (fs.FS, error)
}

// Run is a job that the cluster was given.
type Run struct {
	tuner.Job
	Begins, Ends time.Time
	Cancelled    bool

	results []tuner.LaunchResult
}

// newCluster returns a quiet cluster on which a measurement takes six minutes.
func newCluster(trees treeReader, now func() time.Time, traits func() seam.Traits) *Cluster {
	return &Cluster{
		Noise: 0.003, PointTime: 6 * time.Minute,
		traits: traits, trees: trees, now: now, random: rand.New(rand.NewPCG(1, 2)), recipes: map[tuner.Commit][]tuner.Recipe{},
	}
}

func (c *Cluster) find(key tuner.JobKey) *Run {
	if i := slices.IndexFunc(c.Runs, func(r *Run) bool { return r.Key == key }); i >= 0 {
		return c.Runs[i]
	}
	return nil
}

// NextEvent returns when the next job ends, and whether any is under way.
func (c *Cluster) NextEvent() (at time.Time, busy bool) {
	for _, r := range c.Runs {
		if r.Ends.After(c.now()) && (!busy || r.Ends.Before(at)) {
			at, busy = r.Ends, true
		}
	}
	return at, busy
}

// Start settles the job's results, which Poll gives out as their time comes.
func (c *Cluster) Start(ctx context.Context, job tuner.Job) error {
	if c.Down != nil || c.find(job.Key) != nil {
		return c.Down
	}
	run := &Run{Job: job, Begins: c.now().Add(c.Queue)}
	run.Ends = run.Begins
	failed := false
	for _, l := range job.Launches {
		result := tuner.LaunchResult{Failure: &tuner.Failure{Kind: tuner.Skipped, Detail: "An earlier launch failed."}}
		if !failed || job.Purpose == tuner.ForSearch {
			recipe, err := c.recipe(ctx, l.Commit, job.RecipeOf(l).Key)
			if err != nil {
				return err
			}
			result = c.launch(run, l, recipe)
		}
		failed = failed || result.Failure != nil
		run.results = append(run.results, result)
	}
	if !job.Deadline.IsZero() && job.Deadline.Before(run.Ends) {
		run.Ends = job.Deadline
	}
	c.Runs = append(c.Runs, run)
	return nil
}

func (c *Cluster) recipe(ctx context.Context, commit tuner.Commit, key tuner.Key) (tuner.Recipe, error) {
	if c.recipes[commit] == nil {
		tree, err := c.trees.Tree(ctx, commit)
		if err != nil {
			return tuner.Recipe{}, err
		}
		repository, err := recipes.Detect(tree).Read(tree)
		if err != nil {
			return tuner.Recipe{}, err
		}
		c.recipes[commit] = repository.Recipes
	}
	for _, r := range c.recipes[commit] {
		if r.Key == key {
			return r, nil
		}
	}
	return tuner.Recipe{}, fmt.Errorf("commit %s has no recipe %s", commit, key)
}

func (c *Cluster) launch(run *Run, l tuner.Launch, recipe tuner.Recipe) tuner.LaunchResult {
	result := tuner.LaunchResult{Node: "node-1", Started: run.Ends, Log: "logs/" + string(run.Key)}
	var s Server
	for _, p := range l.Points {
		s = Server{Settings: recipe.At(p.ID()), Key: recipe.Key, Image: recipe.Image, Point: p, Arm: l.Arm, Purpose: run.Purpose}
		run.Ends = run.Ends.Add(c.PointTime)
		result.Finished = run.Ends
		if c.Fail != nil {
			if result.Failure = c.Fail(s); result.Failure != nil {
				return result
			}
		}
		result.Measurements = append(result.Measurements, tuner.Measurement{Point: p, Metrics: c.measure(s), Took: c.PointTime})
		if stop, cut := judge.Cut(run.Cutoff, result.Measurements); cut && len(run.results) == 0 {
			result.Failure = &tuner.Failure{Kind: tuner.Interrupted, Detail: stop.Why}
			return result
		}
	}
	if l.Eval && recipe.Eval {
		result.Scores = []tuner.Score{{Task: "gsm8k", Value: truth(c.Accuracy, s, 0.9), StdErr: 0.008}}
	}
	if l.Smoke || l.Eval {
		result.Outputs = slices.Repeat([]string{"The capital of France is Paris."}, 8)
	}
	return result
}

func truth(of func(Server) float64, s Server, ordinary float64) float64 {
	if of == nil {
		return ordinary
	}
	return of(s)
}

func (c *Cluster) measure(s Server) tuner.Metrics {
	speed, load := truth(c.Speed, s, 1)*math.Exp(c.Noise*c.random.NormFloat64()), float64(max(s.Point.Conc, 1))
	if c.Shares {
		load = s.Point.LoadPerGPU()
	}
	perUser := 100 * speed / math.Sqrt(load)
	return tuner.Metrics{
		policies.Throughput: perUser * load, policies.TotalThroughput: 2 * perUser * load, policies.Interactivity: perUser, policies.ErrorRate: 0,
		policies.Median.Of(policies.TPOT): 1 / perUser, policies.Median.Of(policies.TTFT): 10 / perUser, policies.P99.Of(policies.TTFT): 20 / perUser,
	}
}

// Poll reports the launches that have finished by now.
func (c *Cluster) Poll(_ context.Context, key tuner.JobKey) (tuner.JobStatus, error) {
	run, now := c.find(key), c.now()
	status := tuner.JobStatus{State: tuner.Running}
	switch {
	case run == nil || c.Down != nil:
		return tuner.JobStatus{State: tuner.Absent}, c.Down
	case !now.Before(run.Ends):
		status.State, now = tuner.Ended, run.Ends
	case now.Before(run.Begins):
		status.State = tuner.Queued
	}
	status.Cost = run.cost(now)
	for _, result := range run.results {
		if result.Finished.After(now) && status.State == tuner.Ended {
			result = tuner.LaunchResult{Failure: &tuner.Failure{Kind: tuner.Interrupted, Detail: "The job was stopped."}}
		} else if result.Finished.After(now) {
			status.Launches = append(status.Launches, soFar(result, now))
			break
		}
		status.Launches = append(status.Launches, result)
	}
	return status, nil
}

// soFar returns what a launch that is under way has measured.
func soFar(r tuner.LaunchResult, now time.Time) tuner.LaunchResult {
	part, at := tuner.LaunchResult{Node: r.Node, Started: r.Started}, r.Started
	for _, m := range r.Measurements {
		if at = at.Add(m.Took); !at.After(now) {
			part.Measurements = append(part.Measurements, m)
		}
	}
	return part
}

func (r *Run) cost(until time.Time) policies.GPUHours {
	return policies.GPUHours(max(until.Sub(r.Begins), 0).Hours() * float64(r.Launches[0].Points[0].GPUs()))
}

// Cost returns the GPU time of every job so far, with those under way counted whole.
func (c *Cluster) Cost() (total policies.GPUHours) {
	for _, r := range c.Runs {
		total += r.cost(r.Ends)
	}
	return total
}

// Cancel ends a job at once.
func (c *Cluster) Cancel(_ context.Context, key tuner.JobKey) error {
	if run := c.find(key); c.Down == nil && run != nil && run.Ends.After(c.now()) {
		run.Ends, run.Cancelled = c.now(), true
	}
	return c.Down
}

// Traits are those of the runner that the settings name.
func (c *Cluster) Traits() seam.Traits { return c.traits() }

// Forget keeps the job, for the test to look at.
func (*Cluster) Forget(context.Context, tuner.JobKey) error { return nil }

// Tidy has nothing to do.
func (*Cluster) Tidy(context.Context) error { return nil }

// Limit notes a job's new limit.
func (c *Cluster) Limit(_ context.Context, key tuner.JobKey, limit policies.GPUHours) error {
	if run := c.find(key); c.Down == nil && run != nil {
		run.Limit = limit
	}
	return c.Down
}

// Package cluster gives a fake GitHub InferenceX's two workflows, on simulated
// GPUs. It measures whatever recipes a commit really holds.
package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/internal/git"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// How long a point waits for its GPUs, and then holds them.
const (
	Queue = 5 * time.Minute
	Takes = 15 * time.Minute
)

// Trial is one job: a point of a recipe, as one commit has it.
type Trial struct {
	Recipe  tuner.Recipe
	Point   tuner.Point
	Eval    bool // the job evaluates accuracy instead of speed
	Sweep   bool // it belongs to a pull request's own sweep
	Attempt int
}

// Result is how a trial goes. It starts as a success at the usual speed.
type Result struct {
	fakegithub.Outcome
	Speed float64 // 1 is Throughput
	Score float64
	Image string // as its row states it
	// Errors is how many of a hundred requests fail. With any, even a failed job leaves its row.
	Errors int
}

// Cluster runs trials.
type Cluster struct {
	// Behave, if set, changes how a trial goes.
	Behave func(Trial, *Result)
	// DraftsSweep is set for the layouts that sweep a draft.
	DraftsSweep bool

	t       testing.TB
	dir     string
	mu      sync.Mutex
	repeats map[string]uint64 // how often each trial has run
	recipes map[tuner.Commit][]tuner.Recipe
}

// Install makes e2e-tests.yml and run-sweep.yml run on a new cluster.
func Install(t testing.TB, server *fakegithub.Server) *Cluster {
	c := &Cluster{t: t, dir: server.Dir, repeats: map[string]uint64{}, recipes: map[tuner.Commit][]tuner.Recipe{}}
	server.Workflows["e2e-tests.yml"], server.Workflows["run-sweep.yml"] = c.endToEnd, c.sweep
	return c
}

// Throughput is a point's usual output, in tokens a second per GPU.
func Throughput(p tuner.Point) float64 { return 12 * math.Pow(float64(p.Conc), 0.55) }

// keptCommits bounds a cache that a long soak would grow to gigabytes.
const keptCommits = 64

// Recipes returns the recipes of a commit, or none if the repository lacks it.
func (c *Cluster) Recipes(commit tuner.Commit) []tuner.Recipe {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recipes[commit] == nil {
		tree, err := git.WorkTree(c.dir).Tree(context.Background(), string(commit))
		if err != nil {
			return nil
		}
		repository, err := inferencex.Format{}.Read(tree)
		if err != nil {
			c.t.Error(err)
		}
		if len(c.recipes) == keptCommits {
			clear(c.recipes)
		}
		c.recipes[commit] = repository.Recipes
	}
	return c.recipes[commit]
}

func (c *Cluster) endToEnd(t fakegithub.Trigger) fakegithub.Plan {
	options := parseCommand(t.Inputs["generate-cli-command"])
	allows := func(option, value string) bool {
		return options[option] == nil || slices.Contains(options[option], value)
	}
	var trials []Trial
	for _, r := range c.Recipes(tuner.Commit(t.Inputs["ref"])) {
		if !slices.Contains(options["--config-keys"], string(r.Key)) || !slices.Contains(options["--config-files"], r.Files[0]) {
			continue
		}
		points := slices.DeleteFunc(slices.Clone(r.Points), func(p tuner.Point) bool {
			return !allows("--conc", strconv.Itoa(p.Conc)) || !allows("--seq-lens", fmt.Sprintf("%dk%dk", p.ISL/1024, p.OSL/1024))
		})
		trials = append(trials, trialsOf(r, points, options["--no-evals"] == nil, false)...)
	}
	return c.plan(trials)
}

func parseCommand(command string) map[string][]string {
	options, option := map[string][]string{}, ""
	for _, word := range strings.Fields(command) {
		if strings.HasPrefix(word, "--") {
			option, options[word] = word, []string{}
		} else {
			options[option] = append(options[option], word)
		}
	}
	return options
}

var reuseCommand = regexp.MustCompile(`^/(reuse-sweep-run|use)\b`)

func isSweepLabel(label string) bool { return strings.Contains(label, "sweep-") }

// sweep measures the recipes that a pull request's new changelog entries name.
func (c *Cluster) sweep(t fakegithub.Trigger) fakegithub.Plan {
	if t.Label != "" && !isSweepLabel(t.Label) {
		return fakegithub.Plan{}
	}
	// The reuse command spares the sweeps of later pushes.
	if t.Action == "synchronize" && slices.ContainsFunc(t.Comments, reuseCommand.MatchString) {
		return fakegithub.Plan{}
	}
	plan := fakegithub.Plan{Group: fmt.Sprint("sweep-", t.Pull.Number)}
	labels := slices.DeleteFunc(t.Pull.Labels, func(l string) bool { return !isSweepLabel(l) })
	if len(labels) != 1 || t.Pull.State == tuner.PullDraft && !c.DraftsSweep {
		return plan
	}
	added := testenv.Git(c.t, c.dir, "diff", "--unified=0", t.Pull.Base+"..."+string(t.Pull.Head), "--", "*perf-changelog.yaml")
	var trials []Trial
	for _, r := range c.Recipes(t.Pull.Head) {
		if strings.Contains(added, "- "+string(r.Key)+"\n") {
			trials = append(trials, trialsOf(r, r.Points, true, true)...)
		}
	}
	plan.Stages = c.plan(trials).Stages
	return plan
}

// trialsOf evaluates the highest concurrency of 8k1k, if that is 16 or more.
func trialsOf(r tuner.Recipe, points []tuner.Point, evals, sweep bool) []Trial {
	var trials []Trial
	eval := Trial{Recipe: r, Eval: true, Sweep: sweep}
	for _, p := range points {
		trials = append(trials, Trial{Recipe: r, Point: p, Sweep: sweep})
		if p.ISL == 8192 && p.Conc > eval.Point.Conc {
			eval.Point = p
		}
	}
	if evals && eval.Point.Conc >= 16 {
		trials = append(trials, eval)
	}
	return trials
}

func (c *Cluster) plan(trials []Trial) fakegithub.Plan {
	generate := fakegithub.Job{Name: "get-jobs", Hosted: true, Run: func(int, []fakegithub.Artifact) fakegithub.Outcome {
		return fakegithub.Outcome{Takes: 20 * time.Second, Failed: len(trials) == 0, Log: "ValueError: no configuration matches\n"}
	}}
	var jobs []fakegithub.Job
	for _, t := range trials {
		jobs = append(jobs, fakegithub.Job{Name: t.name(), Run: func(attempt int, _ []fakegithub.Artifact) fakegithub.Outcome {
			t.Attempt = attempt
			return c.run(t)
		}})
	}
	return fakegithub.Plan{Stages: [][]fakegithub.Job{{generate}, jobs, {
		collector("collect-results", "bmk_", "results_bmk", "agg_bmk.json"),
		collector("collect-evals", "eval_job_", "eval_results_all", "agg_eval_all.json"),
	}}}
}

func (t Trial) name() string {
	name := fmt.Sprintf("single-node / (%.80s...) / p1.000 | %s %s %s sgl TP%d %s   c%d",
		t.Recipe.Image+", "+t.Recipe.Model, t.Recipe.Family, t.Recipe.Precision, t.Recipe.Pool, t.Point.Workers.TP, t.Point.Speculation, t.Point.Conc)
	if t.Eval {
		name += " | eval-only"
	}
	return name
}

func (c *Cluster) run(t Trial) fakegithub.Outcome {
	r := Result{Speed: 1, Score: 0.955, Image: t.Recipe.Image, Outcome: fakegithub.Outcome{Queue: Queue, Takes: Takes, Runner: fmt.Sprintf("%s-%d", t.Recipe.Pool, t.Point.Conc%3)}}
	if c.Behave != nil {
		c.Behave(t, &r)
	}
	if r.Failed && r.Errors == 0 || r.Lost {
		return r.Outcome
	}
	r.Speed *= 1 + c.noise(t)
	prefix, row := "bmk_", benchmarkRow(t, r)
	if t.Eval {
		prefix, row = "eval_job_", evalRow(t, r)
	}
	data, _ := json.Marshal(row)
	stem := string(t.Recipe.Key) + "_" + strings.ReplaceAll(string(t.Point.ID()), "/", "_")
	r.Artifacts = append(r.Artifacts, fakegithub.Artifact{Name: prefix + stem, Files: map[string]string{"agg_" + stem + ".json": string(data)}})
	return r.Outcome
}

// noise depends on the trial and how often it has run, and not on the order of other trials.
func (c *Cluster) noise(t Trial) float64 {
	const launchNoise = 0.003
	c.mu.Lock()
	defer c.mu.Unlock()
	name := fmt.Sprint(t.Recipe.Key, t.Recipe.Fingerprint, t.Point.ID(), t.Eval)
	c.repeats[name]++
	return launchNoise * rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(name))), c.repeats[name])).NormFloat64()
}

// collector joins the newest row of each job into one file.
func collector(job, prefix, name, file string) fakegithub.Job {
	return fakegithub.Job{Name: job, Hosted: true, Run: func(_ int, uploaded []fakegithub.Artifact) fakegithub.Outcome {
		newest := map[string]string{}
		for _, a := range uploaded {
			if strings.HasPrefix(a.Name, prefix) {
				maps.Copy(newest, a.Files)
			}
		}
		list := "[" + strings.Join(slices.Sorted(maps.Values(newest)), ",") + "]"
		return fakegithub.Outcome{Takes: 15 * time.Second, Artifacts: []fakegithub.Artifact{{Name: name, Files: map[string]string{file: list}}}}
	}}
}

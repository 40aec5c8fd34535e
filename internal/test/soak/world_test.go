package soak

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/githubtest"
	"nightjar/internal/test/inferencextest"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	master    = "configs/amd-master.yaml"
	changelog = "perf-changelog.yaml"
	released  = "lmsysorg/sglang:v0.5.%d-rocm720-mi35x"
	// pinned is a build that gets no bump, so that its recipes are searched instead.
	pinned       = "lmsysorg/sglang:model-build"
	firstRelease = 30
	gpus         = 8 // of every point

	entry = `%[1]s-fp8-mi355x-sglang:
  image: %[2]s
  model: example/%[1]s
  model-prefix: %[1]s
  runner: mi355x
  precision: fp8
  framework: sglang
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
      - { tp: 8, conc-list: [4, 16, 64] }

`
)

func modelOf(i int) string { return fmt.Sprint("model", i) }

func scriptOf(model string) string {
	return "benchmarks/single_node/fixed_seq_len/" + model + "_fp8_mi355x.sh"
}

// repository has InferenceX's shape, and n recipes of three points.
func repository(n int) map[string]string {
	files := inferencextest.Files()
	script := files[scriptOf("dsr1")]
	maps.DeleteFunc(files, func(name, _ string) bool {
		return strings.Contains(name, "_node/") || strings.HasSuffix(name, "-master.yaml")
	})
	for i := range n {
		image := fmt.Sprintf(released, firstRelease)
		if i%5 == 4 {
			image = pinned
		}
		files[master] += fmt.Sprintf(entry, modelOf(i), image)
		files[scriptOf(modelOf(i))] = script
	}
	return files
}

// world is all that is outside Nightjar.
type world struct {
	*githubtest.Rig
	t       *testing.T
	seed    uint64
	recipes int
	newest  int                                // release
	charged map[tuner.JobKey]policies.GPUHours // for each ended job, deleted ones too
	people
	upsets
	services

	mu     sync.Mutex // the fake's handlers read what follows
	random *rand.Rand
	weather
}

func newWorld(t *testing.T, recipes int, seed uint64) *world {
	w := &world{
		Rig: githubtest.NewAt(t, repository(recipes), stateDir(t)), t: t, seed: seed, recipes: recipes,
		random: rand.New(rand.NewPCG(seed, 0)), newest: firstRelease, weather: weather{shift: 1},
		charged: map[tuner.JobKey]policies.GPUHours{}, upsets: upsets{forgotten: map[tuner.JobKey]bool{}},
	}
	w.Stride = 23 * time.Minute
	w.Config.Tuning.Search, w.Config.PullRequest.Reuse, w.Config.PullRequest.MaxOpen = true, true, 8
	w.Config.Retention = policies.Retention{Logs: 7 * day, Attempts: 30 * day, Clone: day}
	w.Cluster.Behave, w.Strike = w.behave, w.strike
	w.GitHub.Intercept(w.intercept)
	w.startServices()
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) chance(p float64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.Float64() < p
}

func (w *world) pick(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

func (w *world) main() tuner.Commit { return w.GitHub.Head(fakegithub.DefaultBranch) }

func releaseOf(image string) int {
	release := firstRelease
	_, _ = fmt.Sscanf(image, released, &release) // a pinned build counts as the first
	return release
}

// fate is a number from 0 to 1 that depends on the seed and the name alone.
func (w *world) fate(name string) float64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return rand.New(rand.NewPCG(w.seed, h.Sum64())).Float64()
}

// speed is the truth. A release may help a recipe for good, or harm it until
// the next; one setting in eight helps, and one in eight harms.
func (w *world) speed(r tuner.Recipe, p tuner.Point) float64 {
	speed := 1.0
	for release := firstRelease + 1; release <= releaseOf(r.Image); release++ {
		switch fate := w.fate(fmt.Sprint(r.Key, release)); {
		case fate < 0.15:
			speed *= 1.05
		case release != releaseOf(r.Image):
		case fate < 0.3:
			speed *= 0.94
		case fate < 0.35 && p.Conc == 4:
			speed *= 0.85
		}
	}
	settings := r.At(p.ID())
	for _, group := range []map[string]string{settings.Args, settings.Env} {
		for name, value := range group {
			if fate := w.fate(fmt.Sprint(r.Key, name, "=", value)); fate < 0.125 {
				speed *= 1.06
			} else if fate < 0.25 {
				speed *= 0.95
			}
		}
	}
	return speed
}

// measure gives a trial its speed.
func (w *world) measure(t cluster.Trial, r *cluster.Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Noise of about 0.8%, and one measurement in thirty is four times as far off.
	noise := 0.007 * w.random.NormFloat64()
	if w.random.IntN(30) == 0 {
		noise *= 4
	}
	r.Speed = w.speed(t.Recipe, t.Point) * w.shift * math.Exp(noise)
}

func (w *world) behave(t cluster.Trial, r *cluster.Result) {
	w.measure(t, r)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch release := releaseOf(t.Recipe.Image); {
	case release > firstRelease && w.fate(fmt.Sprint(t.Recipe.Key, release)) > 0.95:
		r.Failed, r.Log = true, "ImportError: cannot import name 'fused_moe'\n"
	case w.random.IntN(200) == 0:
		r.Lost = true
	case w.during(stuckQueue):
		r.Queue = 30 * time.Hour
	}
}

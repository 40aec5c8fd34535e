package searchsim

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/search"
)

var (
	recipeCount = flag.Int("search-recipes", 40, "simulated recipes in each row of BenchmarkSearch")
	nullCount   = flag.Int("search-nights", 200, "nights of BenchmarkNullNights")
	eachNight   = flag.Bool("search-each", false, "print how each night ended")
	firstSeed   = flag.Uint64("search-seed", 1000, "seed of the first simulated recipe")
)

// mostWaves is how many jobs in a row a team can wait for, where each queues for hours.
const mostWaves = 8

func loadNoise(b *testing.B) noisemodel.Model {
	noise, err := noisemodel.Load()
	if err != nil {
		b.Fatal(err)
	}
	return noise
}

func simulated(b *testing.B, draw func(uint64, int, noisemodel.Model) *Problem, count, points int) []*Problem {
	noise := loadNoise(b)
	fmt.Printf("%d simulated recipes of %d points, with %s noise\n", count, points, noise.Name)
	var problems []*Problem
	for i := range uint64(count) {
		problems = append(problems, draw(*firstSeed+i, points, noise))
	}
	return problems
}

// tally sums up one way to tune over some recipes.
type tally struct {
	shares                []float64
	hours, sweeps         float64
	changes, broken, idle int
}

func (t *tally) add(p *Problem, change tuner.Change, spent search.Means) {
	t.hours += float64(spent.GPUHours)
	t.sweeps += float64(spent.Measurements) / float64(len(p.Recipe.Points))
	t.shares = append(t.shares, p.shareOf(change))
	if change.Empty() {
		return
	}
	t.changes++
	if p.BreaksGuard(change) {
		t.broken++
	}
	if p.KeepsIdleKnob(change) {
		t.idle++
	}
}

func (t *tally) print(method string) {
	n := float64(len(t.shares))
	mean, sd := stat.MeanStdDev(t.shares, nil)
	fmt.Printf("%-60s %5.1f%% ± %.1f of the best gain for %5.1f GPU-hours, %4.1f sweeps; of %d changes %d break a guard, %d hold the idle knob\n",
		method, 100*mean, 100*sd/math.Sqrt(n), t.hours/n, t.sweeps/n, t.changes, t.broken, t.idle)
}

// nights prints what Nightjar's pull requests hold. Its cost includes the proof.
func nights(b *testing.B, method string, problems []*Problem, budget func(*Problem) search.Means, wide bool) {
	var t tally
	chosen := 0.0
	for i, p := range problems {
		night := p.Night(uint64(i), budget(p), func(s *search.Search) { s.Wide = wide })
		if night.Spent.Measurements > budget(p).Measurements || night.Spent.GPUHours > 1.02*budget(p).GPUHours {
			b.Errorf("recipe %d took %v of %v", i, night.Spent, budget(p))
		}
		if *eachNight {
			fmt.Printf("%3d %.2f of %4.1f%% %3d probes %5.1f h: %s: %s\n",
				i, p.shareOf(night.Winner), 100*p.BestGain(), len(night.Probes), night.Spent.GPUHours, night.Winner, night.Why)
		}
		chosen += p.shareOf(night.Winner) / float64(len(problems))
		if !night.Proved || wide && night.Waves > mostWaves {
			night.Winner = tuner.Change{}
		}
		t.add(p, night.Winner, night.Spent)
	}
	t.print(fmt.Sprintf("%s (%.1f%% before the proof)", method, 100*chosen))
}

// studies prints what TPE's choices hold. It runs no proof, and so can lose none.
func studies(b *testing.B, problems []*Problem, trials int) {
	var t tally
	for i, p := range problems {
		change, spent := tpeSearch(b, p, rand.New(rand.NewPCG(uint64(i), 3)), trials)
		t.add(p, change, spent)
	}
	t.print(fmt.Sprintf("TPE, %d trials and a run-off, no proof", trials))
}

// BenchmarkEngines prices searches in GPU-hours, on engines with queues, cliffs and a start-up.
func BenchmarkEngines(b *testing.B) {
	problems := sync.OnceValue(func() []*Problem {
		return simulated(b, func(seed uint64, _ int, noise noisemodel.Model) *Problem { return Engine(seed, 0, noise) }, *recipeCount, 6)
	})
	row := func(startUp time.Duration, name string, run func(*testing.B)) {
		b.Run(fmt.Sprintf("start-up=%v/%s", startUp, name), func(b *testing.B) {
			for _, p := range problems() {
				p.StartUp = startUp
			}
			run(b)
		})
	}
	within := func(startUp time.Duration, hours policies.GPUHours, wide bool) {
		name := fmt.Sprintf("hours=%g,wide=%t", hours, wide)
		row(startUp, name, func(b *testing.B) {
			nights(b, "Nightjar, "+name, problems(), func(*Problem) search.Means { return GPUHours(hours) }, wide)
		})
	}
	const usual = 10 * time.Minute
	for _, hours := range []policies.GPUHours{75, 100, 150, policies.Default().Budget.AttemptGPUHours} {
		within(usual, hours, false)
	}
	within(usual, 150, true)
	within(10*time.Second, 75, false)
	within(15*time.Minute, 150, false)
	for _, trials := range []int{16, 28, 60} {
		row(usual, fmt.Sprint("tpe=", trials), func(b *testing.B) { studies(b, problems(), trials) })
	}
}

// BenchmarkSurfaces counts sweeps, on smooth surfaces whose launches are free.
func BenchmarkSurfaces(b *testing.B) {
	const sweeps, runOff = 40, 9
	compare := func(b *testing.B, problems []*Problem) {
		budget := func(p *Problem) search.Means { return Measurements(sweeps * len(p.Recipe.Points)) }
		b.Run("nightjar", func(b *testing.B) { nights(b, "Nightjar, 40 sweeps", problems, budget, false) })
		b.Run("tpe", func(b *testing.B) { studies(b, problems, sweeps-runOff) })
	}
	b.Run("six-points", func(b *testing.B) { compare(b, simulated(b, Simulated, *recipeCount, 6)) })
	b.Run("three-points", func(b *testing.B) { compare(b, simulated(b, Simulated, *recipeCount, 3)) })
	b.Run("rugged", func(b *testing.B) { compare(b, simulated(b, Rugged, *recipeCount, 4)) })
	b.Run("llama.cpp", func(b *testing.B) {
		problems, noise := llamaGrid(0.03), loadNoise(b)
		for i, p := range problems {
			p.Noisy(new(noise.Cluster(rand.New(rand.NewPCG(uint64(i), 5)), len(p.Recipe.Points), 0.005)))
		}
		fmt.Printf("%d starts on the llama.cpp grid that leave 3%% or more to gain, with %s noise\n", len(problems), noise.Name)
		compare(b, problems)
	})
}

func BenchmarkNullNights(b *testing.B) {
	pulls, proofs, measurements := 0, 0, 0
	for i, p := range simulated(b, Simulated, *nullCount, 3) {
		p.Speed = func([]int, int) float64 { return 0 }
		night := p.Night(uint64(i), Measurements(40*3), nil)
		if measurements += night.Spent.Measurements; !night.Winner.Empty() {
			proofs++
		}
		if night.Proved {
			pulls++
		}
	}
	fmt.Printf("Where no knob does anything, %d of %d nights tried a proof and %d opened a pull request; they used %.1f of 40 sweeps\n",
		proofs, *nullCount, pulls, float64(measurements)/3/float64(*nullCount))
}

// BenchmarkDecision times the last step of a search of an engine, under the default cap.
func BenchmarkDecision(b *testing.B) {
	var last search.Search
	night := Engine(*firstSeed, 10*time.Minute, noisemodel.Fitted()).Night(1, GPUHours(600), func(s *search.Search) { last = *s })
	last.Probes = night.Probes[:slices.IndexFunc(night.Probes, func(p search.Probe) bool { return p.RunOff })-1]
	for b.Loop() {
		last.Next()
	}
	b.ReportMetric(float64(len(last.Probes)), "launches")
}

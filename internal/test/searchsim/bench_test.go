package searchsim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

var (
	recipeCount = flag.Int("search-recipes", 40, "simulated recipes in each row of BenchmarkSearch")
	nullCount   = flag.Int("search-nights", 200, "nights of BenchmarkNullNights")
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

// table prints the mean share of the best gain for each way to tune.
type table struct {
	*tabwriter.Writer
	b        *testing.B
	problems []*Problem
	// idle counts the pull requests that move the knob with no effect.
	pulls, idle int
}

func newTable(b *testing.B, problems []*Problem) *table {
	t := &table{Writer: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0), b: b, problems: problems}
	fmt.Fprintln(t, "method\tbudget in sweeps\tshare of best gain\ttarget\tchanges\twith the idle knob\tsweeps used\twaves")
	return t
}

func (t *table) nightjar(sweeps int, wide bool, target float64) {
	name, n := "Nightjar, proof included", float64(len(t.problems))
	if wide {
		name = fmt.Sprintf("Nightjar, proved within %d waves", mostWaves)
	}
	var share, used, waves float64
	pulls, idle := 0, 0
	for i, p := range t.problems {
		budget := sweeps * len(p.Recipe.Points)
		night := p.Night(uint64(i), budget, func(s *search.Search) { s.Wide = wide })
		if night.Measurements > budget {
			t.b.Errorf("recipe %d took %d measurements of %d", i, night.Measurements, budget)
		}
		used, waves = used+float64(night.Measurements)/float64(len(p.Recipe.Points))/n, waves+float64(night.Waves)/n
		if night.Proved && (!wide || night.Waves <= mostWaves) {
			share, pulls = share+p.Share(night)/n, pulls+1
			if p.KeepsIdleKnob(night.Winner) {
				idle++
			}
		}
	}
	t.pulls, t.idle = t.pulls+pulls, t.idle+idle
	fmt.Fprintf(t, "%s\t%d\t%.1f%%\t%s\t%d\t%d\t%.1f\t%.1f\n", name, sweeps, 100*share, against(100*target, share >= target), pulls, idle, used, waves)
}

func against(target float64, met bool) string {
	if met {
		return fmt.Sprintf("%g%%: met", target)
	}
	return fmt.Sprintf("%g%%: MISSED", target)
}

func (t *table) peer(name string, tune peer, sweeps int) {
	share, changes, idle := 0.0, 0, 0
	for i, p := range t.problems {
		change := p.Change(tune(t.b, p, rand.New(rand.NewPCG(uint64(i), 3)), sweeps))
		if share += p.TrueGain(change) / p.BestGain() / float64(len(t.problems)); !change.Empty() {
			changes++
		}
		if p.KeepsIdleKnob(change) {
			idle++
		}
	}
	fmt.Fprintf(t, "%s, no proof\t%d\t%.1f%%\t\t%d\t%d\t%[2]d\t%[2]d\n", name, sweeps, 100*share, changes, idle)
}

func compare(b *testing.B, problems []*Problem) {
	t := newTable(b, problems)
	t.nightjar(40, false, 0.95)
	t.nightjar(30, false, 0.90)
	t.nightjar(40, true, 0.85)
	t.peer("TPE", tpeSearch, 40)
	t.peer("TPE", tpeSearch, 80)
	t.peer("greedy", greedySearch, 40)
	t.peer("random", randomSearch, 40)
	if err := t.Flush(); err != nil {
		b.Fatal(err)
	}
	fmt.Printf("The idle knob is in %d of Nightjar's %d pull requests (at most %s)\n", t.idle, t.pulls, against(5, 20*t.idle <= t.pulls))
}

func BenchmarkSearch(b *testing.B) {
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
	b.Run("llama.cpp-busy-desktop", func(b *testing.B) {
		// With 12% of noise, a small gain can be neither found nor proved.
		problems := llamaGrid(0.5)
		fmt.Printf("%d starts on the llama.cpp grid that leave 50%% or more to gain, with the grid's own noise\n", len(problems))
		compare(b, problems)
	})
}

func BenchmarkNullNights(b *testing.B) {
	pulls, proofs, measurements := 0, 0, 0
	for i, p := range simulated(b, Simulated, *nullCount, 3) {
		p.Speed = func([]int, int) float64 { return 0 }
		night := p.Night(uint64(i), 40*3, nil)
		if measurements += night.Measurements; !night.Winner.Empty() {
			proofs++
		}
		if night.Proved {
			pulls++
		}
	}
	fmt.Printf("Where no knob does anything, %d of %d nights tried a proof and %d opened a pull request (at most %s); they used %.1f of 40 sweeps\n",
		proofs, *nullCount, pulls, against(1, 100*pulls <= *nullCount), float64(measurements)/3/float64(*nullCount))
}

// BenchmarkDecision times one step of a search of 8 knobs that holds 500
// observations. The step chooses a whole wave.
func BenchmarkDecision(b *testing.B) {
	p := Simulated(*firstSeed, 6, noisemodel.Fitted())
	for seed := *firstSeed; len(p.Start) < 8; seed++ {
		p = Simulated(seed, 6, noisemodel.Fitted())
	}
	p.Noisy(new(noisemodel.Fitted().Cluster(rand.New(rand.NewPCG(1, 1)), 6, 0.1))) // so that it is not yet settled
	s := search.Search{Recipe: p.Recipe, Knobs: knobs.Of(p.Recipe, engines.Knowledge{}), Policy: p.Policy, Budget: 1000}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 500 {
		levels := p.Start
		if i >= 6 {
			levels = nil
			for _, knob := range p.Recipe.Tune {
				levels = append(levels, rng.IntN(len(knob.Values)))
			}
		}
		probe := search.Probe{Change: p.Change(levels), Points: tuner.IDs(p.Recipe.Points)[i%6:][:1], Wave: i / 20}
		probe.Measurements, probe.Failed = p.Measure(rng, probe.Change, probe.Points)
		s.Probes = append(s.Probes, probe)
	}
	const repeats = 5
	before, chosen := processTime(b), 0
	for b.Loop() {
		for range repeats {
			chosen = len(s.Next().Probes)
		}
	}
	if chosen < 2 {
		b.Fatalf("the step chose %d measurements, so it skipped most of the work", chosen)
	}
	b.ReportMetric(float64((processTime(b)-before).Milliseconds())/float64(repeats*b.N), "cpu-ms/step")
	b.ReportMetric(float64(chosen), "measurements/step")
}

func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

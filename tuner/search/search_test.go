package search_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/searchsim"
	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

func sized(name string) tuner.Choice {
	return tuner.Choice{Name: name, Values: []string{"16", "32", "64"}}
}

func TestSearchFindsTheBestOfQuietRecipes(t *testing.T) {
	for seed := range uint64(3) {
		p := searchsim.Simulated(seed, 3, noisemodel.Fitted())
		p.Noisy(nil)
		if n := p.Night(seed, 120, nil); p.Share(n) < 0.97 || p.KeepsIdleKnob(n.Winner) || n.Measurements > 100 {
			t.Errorf("recipe %d: %s holds %.2f of the gain after %d measurements", seed, n.Winner, p.Share(n), n.Measurements)
		}
	}
}

func TestSearchFindsTwoValuesThatGainOnlyTogether(t *testing.T) {
	for _, seed := range []uint64{104, 113} {
		p := searchsim.Rugged(seed, 3, noisemodel.Fitted())
		p.Noisy(nil)
		if n := p.Night(seed, 120, nil); p.Share(n) < 0.97 {
			t.Errorf("recipe %d: %s holds %.2f of the gain", seed, n.Winner, p.Share(n))
		}
	}
}

func TestSearchKeepsToAnyBudget(t *testing.T) {
	for budget := 0; budget <= 42; budget += 7 {
		p := searchsim.Simulated(uint64(budget), 2, noisemodel.Fitted())
		for _, wide := range []bool{false, true} {
			asked := 0
			for _, probe := range p.Night(1, 0, func(s *search.Search) { s.Budget, s.Wide, s.StartUp = budget, wide, 3 }).Probes {
				asked += len(probe.Points)
			}
			if asked > budget {
				t.Errorf("asked for %d measurements of %d", asked, budget)
			}
		}
	}
}

func TestSearchResumesFromStoredProbes(t *testing.T) {
	p := searchsim.Simulated(7, 2, noisemodel.Fitted())
	var s search.Search
	whole := p.Night(7, 50, func(started *search.Search) { s = *started }).Probes
	cut := slices.IndexFunc(whole, func(p search.Probe) bool { return p.Wave == 3 })
	stored, err := json.Marshal(whole[:cut])
	if err != nil || json.Unmarshal(stored, &s.Probes) != nil {
		t.Fatal(err)
	}
	next := s.Next().Probes
	if len(next) == 0 || !slices.EqualFunc(next, whole[cut:][:len(next)], func(a, b search.Probe) bool {
		return a.Change.String() == b.Change.String() && slices.Equal(a.Points, b.Points)
	}) {
		t.Errorf("resumed with %+v", next)
	}
}

func TestSearchTradesOneKnobForAnotherAtTheMemorysEdge(t *testing.T) {
	p := searchsim.New(3, []int{1, 0, 0}, sized("batch"), sized("chunk"), sized("idle"))
	p.Speed = func(l []int, _ int) float64 { return 0.01*float64(l[0]) + 0.05*float64(l[1]) }
	p.Fails = func(l []int, point int) bool { return l[0]+l[1] > 2 && point == 2 }
	p.Gaussian(0.003, 0)
	if n := p.Night(1, 90, nil); !n.Proved || n.Winner.String() != "--set batch=16 --set chunk=64" {
		t.Errorf("got %q: %s", n.Winner, n.Why)
	}
}

func TestSearchRunsItsWinnerOnLongPromptsToo(t *testing.T) {
	p := searchsim.New(8, []int{0}, sized("chunk"))
	p.Speed = func(l []int, _ int) float64 { return 0.05 * float64(l[0]) }
	p.Fails = func(l []int, point int) bool { return l[0] == 2 && point == 7 } // at 8k tokens and a light load
	if n := p.Night(1, 200, nil); !n.Proved || n.Winner.String() != "--set chunk=32" {
		t.Errorf("got %q: %s", n.Winner, n.Why)
	}
}

func TestSearchHeedsLimitsAndPastLosses(t *testing.T) {
	p := searchsim.New(2, []int{0}, sized("batch"))
	p.Launch = func(_ *rand.Rand, l []int) func(int) tuner.Metrics {
		return func(int) tuner.Metrics {
			return tuner.Metrics{policies.Throughput: 100 + 10*float64(l[0]), policies.P99.Of(policies.E2EL): 1 + float64(l[0])}
		}
	}
	if n := p.Night(1, 60, func(s *search.Search) { s.Lost = []tuner.Change{tunertest.Setting("batch=64")} }); n.Winner.String() != "--set batch=32" {
		t.Errorf("after 64 had lost, got %q", n.Winner)
	}
	for limit, want := range map[time.Duration]string{9 * time.Second: "--set batch=64", 2500 * time.Millisecond: "--set batch=32", 1500 * time.Millisecond: ""} {
		p.Policy.Limits = map[policies.Metric]time.Duration{policies.P99.Of(policies.E2EL): limit}
		if n := p.Night(1, 60, nil); n.Winner.String() != want || want == "" && !strings.Contains(n.Why, "guard") {
			t.Errorf("within %v, got %q: %s", limit, n.Winner, n.Why)
		}
	}
}

func TestSearchIsNotFooledByDrift(t *testing.T) {
	p := searchsim.New(3, []int{0, 0, 0}, sized("a"), sized("b"), sized("idle"))
	launches := 0.0
	p.Launch = func(rng *rand.Rand, l []int) func(int) tuner.Metrics {
		launches++
		return func(int) tuner.Metrics {
			return tuner.Metrics{policies.Throughput: math.Exp(0.04*float64(l[0]-l[1]) + 0.001*launches + 0.004*rng.NormFloat64())}
		}
	}
	if n := p.Night(1, 90, nil); n.Winner.String() != "--set a=64" {
		t.Errorf("got %q", n.Winner)
	}
}

func TestSearchBudget(t *testing.T) {
	r := searchsim.New(3, []int{0, 0, 0, 0}, sized("a"), sized("b"), sized("c"), sized("d")).Recipe
	const plenty = 1000
	for _, c := range []struct {
		tonight, limit, want int
		why                  string
	}{
		{120, plenty, 95, "all that four rounds leave"},
		{36, plenty, 15, "a useful search, with three rounds"},
		{30, plenty, 43, "several nights"},
		{plenty, 30, 11, "what the cap allows"},
		{plenty, 25, 0, "none"},
		{plenty, plenty, 198, "no more than it can use"},
	} {
		if got := search.Budget(r, knobs.Of(r, engines.Knowledge{}), c.tonight, c.limit); got != c.want {
			t.Errorf("with %d tonight and %d in all, got %d; want %d, %s", c.tonight, c.limit, got, c.want, c.why)
		}
	}
}

// gonum panics on a matrix that is empty or not finite.
func TestSearchTakesAnyReadings(t *testing.T) {
	p := searchsim.Simulated(7, 2, noisemodel.Fitted())
	var s search.Search
	probes := p.Night(7, 30, func(started *search.Search) { s = *started }).Probes
	rng := rand.New(rand.NewPCG(1, 1))
	odd := []float64{0, -1, math.NaN(), math.Inf(1), 1e-300, 1e300, 1}
	for i := range 3 * len(odd) {
		spoilt := s
		spoilt.Probes = slices.Clone(probes)
		for j := range spoilt.Probes {
			measurements := slices.Clone(spoilt.Probes[j].Measurements)
			for k := range measurements {
				if rng.IntN(1+4*(i%3)) == 0 {
					value := odd[i/3]
					measurements[k].Metrics = tuner.Metrics{policies.Throughput: value, tunertest.MedianTPOT: value, tunertest.MedianTTFT: value}
				}
			}
			spoilt.Probes[j].Measurements = measurements
		}
		step := spoilt.Next()
		if _, err := json.Marshal(step); err != nil || strings.Contains(step.Why, "NaN") {
			t.Errorf("with readings of %g: %+v, %v", odd[i/3], step, err)
		}
	}
}

func TestSearchIsNotLedByCheats(t *testing.T) {
	for name, c := range map[string]tunertest.Cheat{
		"cut answers":      func(_ int, ms tuner.Metrics) { tunertest.Scale(ms, 0.9, policies.OutputTokens) },
		"a refused prompt": func(_ int, ms tuner.Metrics) { ms[policies.RequestsCompleted]-- },
		"no TTFT":          func(_ int, ms tuner.Metrics) { delete(ms, tunertest.MedianTTFT) },
		"a long tail":      func(_ int, ms tuner.Metrics) { tunertest.Scale(ms, 20, tunertest.P99TTFT) },
	} {
		p := searchsim.New(2, []int{0}, sized("batch"))
		p.Launch = func(_ *rand.Rand, levels []int) func(int) tuner.Metrics {
			return func(point int) tuner.Metrics {
				ms := tunertest.Speeds(1+0.1*float64(levels[0])).Working(120, 120, 1000, 1000).With(-1, tunertest.P99TTFT, 1)(0, point)
				if levels[0] == 2 {
					c(point, ms)
				}
				return ms
			}
		}
		if n := p.Night(1, 60, nil); n.Winner.String() != "--set batch=32" {
			t.Errorf("where 64 gains by %s, got %q: %s", name, n.Winner, n.Why)
		}
	}
}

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
	"nightjar/tuner/cost"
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
		if n := p.Night(seed, searchsim.Measurements(120), nil); p.Share(n) < 0.97 || p.KeepsIdleKnob(n.Winner) {
			t.Errorf("recipe %d: %s holds %.2f of the gain after %d measurements", seed, n.Winner, p.Share(n), n.Spent.Measurements)
		}
	}
}

func TestSearchFindsTwoValuesThatGainOnlyTogether(t *testing.T) {
	for _, seed := range []uint64{113} {
		p := searchsim.Rugged(seed, 3, noisemodel.Fitted())
		p.Noisy(nil)
		if n := p.Night(seed, searchsim.Measurements(120), nil); p.Share(n) < 0.97 {
			t.Errorf("recipe %d: %s holds %.2f of the gain", seed, n.Winner, p.Share(n))
		}
	}
}

func TestSearchKeepsToAnyBudget(t *testing.T) {
	for budget := 0; budget <= 42; budget += 7 {
		p := searchsim.Simulated(uint64(budget), 2, noisemodel.Fitted())
		for _, wide := range []bool{false, true} {
			asked := 0
			for _, probe := range p.Night(1, searchsim.Measurements(0), func(s *search.Search) { s.Budget, s.Wide, s.Panel = budget, wide, 2 }).Probes {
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
	whole := p.Night(7, searchsim.Measurements(50), func(started *search.Search) {
		if n := len(started.Probes); n > 0 && started.Probes[n-1].Wave == 2 {
			s = *started
		}
	}).Probes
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
	if n := p.Night(1, searchsim.Measurements(90), nil); !n.Proved || n.Winner.String() != "--set batch=16 --set chunk=64" {
		t.Errorf("got %q: %s", n.Winner, n.Why)
	}
}

func TestSearchRunsItsWinnerOnLongPromptsToo(t *testing.T) {
	p := searchsim.New(8, []int{0}, sized("chunk"))
	p.Speed = func(l []int, _ int) float64 { return 0.05 * float64(l[0]) }
	p.Fails = func(l []int, point int) bool { return l[0] == 2 && point == 7 } // at 8k tokens and a light load
	if n := p.Night(1, searchsim.Measurements(200), nil); !n.Proved || n.Winner.String() != "--set chunk=32" {
		t.Errorf("got %q: %s", n.Winner, n.Why)
	}
}

func TestSearchHeedsLimitsAndPastLosses(t *testing.T) {
	p := searchsim.New(2, []int{0}, sized("batch"))
	p.Launch = func(_ *rand.Rand, l []int) func(int, tuner.Length) tuner.Metrics {
		return func(int, tuner.Length) tuner.Metrics {
			return tuner.Metrics{policies.Throughput: 100 + 10*float64(l[0]), policies.P99.Of(policies.E2EL): 1 + float64(l[0])}
		}
	}
	if n := p.Night(1, searchsim.Measurements(60), func(s *search.Search) { s.Lost = []tuner.Change{tunertest.Setting("batch=64")} }); n.Winner.String() != "--set batch=32" {
		t.Errorf("after 64 had lost, got %q", n.Winner)
	}
	for limit, want := range map[time.Duration]string{9 * time.Second: "--set batch=64", 2500 * time.Millisecond: "--set batch=32", 1500 * time.Millisecond: ""} {
		p.Policy.Limits = map[policies.Metric]time.Duration{policies.P99.Of(policies.E2EL): limit}
		if n := p.Night(1, searchsim.Measurements(60), nil); n.Winner.String() != want || want == "" && !strings.Contains(n.Why, "guard") {
			t.Errorf("within %v, got %q: %s", limit, n.Winner, n.Why)
		}
	}
}

func TestSearchIsNotFooledByDrift(t *testing.T) {
	p := searchsim.New(3, []int{0, 0, 0}, sized("a"), sized("b"), sized("idle"))
	launches := 0.0
	p.Launch = func(rng *rand.Rand, l []int) func(int, tuner.Length) tuner.Metrics {
		launches++
		return func(int, tuner.Length) tuner.Metrics {
			return tuner.Metrics{policies.Throughput: math.Exp(0.04*float64(l[0]-l[1]) + 0.001*launches + 0.004*rng.NormFloat64())}
		}
	}
	if n := p.Night(1, searchsim.Measurements(90), nil); n.Winner.String() != "--set a=64" {
		t.Errorf("got %q", n.Winner)
	}
}

func TestSizing(t *testing.T) {
	r := searchsim.New(6, []int{0, 0, 0, 0}, sized("a"), sized("b"), sized("c"), sized("d")).Recipe
	for _, c := range []struct {
		startUp, point time.Duration
		tonight, limit policies.GPUHours
		want           search.Size
		why            string
	}{
		{time.Hour, 0, 30, 1000, search.Size{Budget: 24 * 6, Panel: 6}, "all that the proof leaves"},
		{time.Hour, 0, 20, 1000, search.Size{Budget: 14 * 6, Panel: 6}, "a useful search"},
		{time.Hour, 0, 10, 1000, search.Size{Budget: 34 * 6, Panel: 6}, "several nights, and no more than it can use"},
		{time.Hour, 0, 1000, 14, search.Size{Budget: 8 * 6, Panel: 6}, "what the cap allows"},
		{time.Hour, 0, 1000, 10, search.Size{Panel: 6}, "none"},
		{0, time.Hour, 110, 1000, search.Size{Budget: 74, Panel: 2}, "few points, where a launch is free"},
	} {
		timing := cost.Timing{Startup: c.startUp, Points: map[tuner.PointID]time.Duration{}}
		for _, id := range tuner.IDs(r.Points) {
			timing.Points[id] = c.point
		}
		z := search.Sizing{
			Costs: cost.Model{Recipe: r, Timing: timing}, Knobs: knobs.Of(r, engines.Knowledge{}), Most: 500, Limit: 1000,
			Tonight: searchsim.GPUHours(c.tonight), Cap: searchsim.GPUHours(c.limit),
		}
		if got := z.Size(); got != c.want {
			t.Errorf("with %v tonight and %v in all, got %+v; want %+v, %s", c.tonight, c.limit, got, c.want, c.why)
		}
	}
}

func TestSearchReadsEveryPointOfADearLaunch(t *testing.T) {
	p := searchsim.Engine(3, 10*time.Minute, noisemodel.Fitted())
	n := p.Night(1, searchsim.GPUHours(100), nil)
	if n.Spent.GPUHours > 100 || p.Share(n) < 0.6 || n.Spent.Measurements < 4*len(n.Probes) {
		t.Errorf("%d launches and %+v gave %s, with %.2f of the gain", len(n.Probes), n.Spent, n.Winner, p.Share(n))
	}
}

// The stored probes of an older search read one point each, at full length, and its control only some.
func TestSearchGoesOnFromProbesOfOnePoint(t *testing.T) {
	p := searchsim.New(4, []int{0, 0}, sized("batch"), sized("idle"))
	p.Speed = func(l []int, _ int) float64 { return 0.05 * float64(l[0]) }
	var old []search.Probe
	for i, setting := range []string{"", "batch=32", "idle=64", "batch=64", ""} {
		probe := search.Probe{Points: tuner.IDs(p.Recipe.Points)[i%3:][:1], Wave: i / 2}
		if setting != "" {
			probe.Change = tunertest.Setting(setting)
		}
		probe.Measurements, _, _ = p.Measure(rand.New(rand.NewPCG(1, 1)), probe.Change, probe.Launch(p.Recipe, false))
		old = append(old, probe)
	}
	n := p.Night(1, searchsim.Measurements(100), func(s *search.Search) {
		if len(s.Probes) == 0 {
			s.Probes = old
		}
	})
	if !n.Proved || n.Winner.String() != "--set batch=64" {
		t.Errorf("got %q: %s", n.Winner, n.Why)
	}
}

func TestOnlyABenchmarkGetsAConditionOnLoad(t *testing.T) {
	p := searchsim.New(4, []int{0, 0}, sized("overlap"), sized("small"))
	p.Speed = func(l []int, point int) float64 {
		return []float64{-0.1, -0.1, 0.1, 0.1}[point]*float64(min(l[0], 1)) + 0.03*float64(l[1]/2*(1-point/2))
	}
	for benchmark, want := range map[bool]string{false: "--set small=64", true: "--when conc>=16"} {
		p.Recipe.Benchmark = benchmark
		// Within its condition, the small gain at light loads adds nothing.
		if n := p.Night(1, searchsim.Measurements(200), nil); !strings.HasSuffix(n.Winner.String(), want) || len(n.Winner.Set) != 1 {
			t.Errorf("got %q, want %q: %s", n.Winner, want, n.Why)
		}
	}
}

func TestSearchTakesAnyReadings(t *testing.T) {
	p := searchsim.Simulated(7, 2, noisemodel.Fitted())
	var s search.Search
	probes := p.Night(7, searchsim.Measurements(30), func(started *search.Search) { s = *started }).Probes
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
		p.Launch = func(_ *rand.Rand, levels []int) func(int, tuner.Length) tuner.Metrics {
			return func(point int, _ tuner.Length) tuner.Metrics {
				ms := tunertest.Speeds(1+0.1*float64(levels[0])).Working(120, 120, 1000, 1000).With(-1, tunertest.P99TTFT, 1)(0, point)
				if levels[0] == 2 {
					c(point, ms)
				}
				return ms
			}
		}
		if n := p.Night(1, searchsim.Measurements(60), nil); n.Winner.String() != "--set batch=32" {
			t.Errorf("where 64 gains by %s, got %q: %s", name, n.Winner, n.Why)
		}
	}
}

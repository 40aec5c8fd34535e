package capacity_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/capacity"
	"nightjar/tuner/judge"
)

var tpot = policies.Median.Of(policies.TPOT)

// server is a closed loop whose TPOT grows as a power of its load, and jumps past a cliff.
type server struct {
	power, cliff, speed float64
	limit               time.Duration
}

func draw(rng *rand.Rand, cliffs bool) server {
	s := server{power: 0.3 + 0.4*rng.Float64(), cliff: math.Inf(1), speed: 1}
	crossing := 24 * math.Pow(16, rng.Float64())
	s.limit = time.Duration(s.tpot(crossing) * float64(time.Second))
	if cliffs {
		s.cliff = math.Floor(crossing * (0.6 + 0.4*rng.Float64()))
	}
	return s
}

func (s server) tpot(load float64) float64 {
	tpot := 0.01 * math.Pow(load, s.power) / s.speed
	if load > s.cliff {
		tpot *= 3
	}
	return tpot
}

func (s server) truth() float64 {
	load := min(math.Pow(s.limit.Seconds()*s.speed/0.01, 1/s.power), s.cliff)
	return load / s.tpot(load)
}

// find searches the server, each load with an offset from noise if that is set.
func (s server) find(listed []float64, open bool, noise []noisemodel.Offset) (result tuner.Metrics, loads int) {
	search := capacity.Search{Limits: map[policies.Metric]time.Duration{tpot: s.limit}, Listed: listed, Open: open}
	for load, more := search.Next(); more; load, more = search.Next() {
		var offset noisemodel.Offset
		if noise != nil {
			offset = noise[loads%len(noise)]
		}
		search.Add(load, tuner.Metrics{
			policies.Throughput: load / s.tpot(load) * math.Exp(offset.Throughput),
			tpot:                s.tpot(load) * math.Exp(offset.TPOT),
		})
		loads++
	}
	return search.Result(), loads
}

var listed = []float64{4, 16, 64}

func TestCapacityIsWithinThreePerCent(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 2000 {
		s := draw(rng, i%2 == 0)
		got, loads := s.find([][]float64{listed, {1000}}[i/2%2], i%8 >= 4, nil)
		if off := got[policies.Capacity]/s.truth() - 1; !(math.Abs(off) <= 0.03) || loads > 16 || got[policies.FailingLoad] == 0 {
			t.Fatalf("%+v gives %v in %d loads, %+.1f%% off", s, got, loads, 100*off)
		}
	}
}

func TestWhereNoLoadFailsOrNonePasses(t *testing.T) {
	s := server{power: 0.5, cliff: math.Inf(1), speed: 1, limit: time.Hour}
	want := tuner.Metrics{policies.Capacity: 1024 / s.tpot(1024), policies.PassingLoad: 1024}
	if got, _ := s.find(listed, false, nil); !maps.Equal(got, want) {
		t.Errorf("without a failure: %v", got)
	}
	s.limit = time.Microsecond
	for _, open := range []bool{false, true} {
		if got, loads := s.find(listed, open, nil); len(got) > 0 || loads > 9 {
			t.Errorf("without a pass: %v in %d loads", got, loads)
		}
	}
}

func TestALoadThatLosesWorkFails(t *testing.T) {
	at := func(errors, tokens float64) tuner.Metrics {
		return tuner.Metrics{
			policies.Throughput: 100, tpot: 0.01, policies.ErrorRate: errors, policies.RequestsCompleted: 10, policies.OutputTokens: tokens,
		}
	}
	for name, heavy := range map[string]tuner.Metrics{"refused": at(0.2, 1000), "cut": at(0, 500), "dead": nil} {
		s := capacity.Search{Limits: map[policies.Metric]time.Duration{tpot: time.Second}, Listed: listed}
		s.Add(4, at(0, 1000))
		s.Add(64, heavy)
		if got := s.Result(); got[policies.PassingLoad] != 4 || got[policies.FailingLoad] != 64 {
			t.Errorf("%s: %v", name, got)
		}
	}
}

// trial judges a candidate that is faster by a factor, and lists other loads, until the verdict stands.
func trial(rng *rand.Rand, model noisemodel.Model, speed float64, cliffs bool) (verdict tuner.Verdict, off float64) {
	control := draw(rng, cliffs)
	candidate := control
	candidate.speed = speed
	point := tuner.Point{ISL: 1024, OSL: 1024, Conc: 4, Workers: tuner.Workers{TP: 1}}
	in := judge.Input{Points: []tuner.Point{point}, Goal: tuner.MustGain, Policy: policies.Default().Verdict}
	in.Policy.Objective = policies.Capacity
	in.Policy.Limits = map[policies.Metric]time.Duration{tpot: control.limit}
	cluster := model.Cluster(rng, 9, 0.005)
	launch := func(s server, listed []float64) map[tuner.PointID]tuner.Metrics {
		got, _ := s.find(listed, false, cluster.Launch(rng))
		off = math.Abs(got[policies.Capacity]/s.truth() - 1)
		return map[tuner.PointID]tuner.Metrics{point.ID(): got}
	}
	for {
		in.Rounds = append(in.Rounds, tuner.Round{
			Control:   launch(control, listed),
			Candidate: launch(candidate, []float64{4, 8, 12, 24, 48, 96, 192}),
		})
		if j := judge.Decide(in); len(j.Next) == 0 {
			return j.Verdict, off
		}
	}
}

func simulate(tb testing.TB, trials int, speed float64, cliffs bool) (improved, medianOff float64) {
	model, err := noisemodel.Load()
	if err != nil {
		model = noisemodel.Fitted()
	}
	rng := rand.New(rand.NewPCG(2, 2))
	offs := make([]float64, trials)
	for i := range offs {
		var verdict tuner.Verdict
		if verdict, offs[i] = trial(rng, model, speed, cliffs); verdict == tuner.Improved {
			improved += 1 / float64(trials)
		}
	}
	slices.Sort(offs)
	tb.Logf("speed %.2f, cliffs %t: %.1f%% improved; one launch is off by %.1f%% at the median and %.1f%% at p90",
		speed, cliffs, 100*improved, 100*offs[trials/2], 100*offs[trials*9/10])
	return improved, offs[trials/2]
}

func TestAFinerGridIsNoGainAndAFasterServerIs(t *testing.T) {
	if same, _ := simulate(t, 200, 1, false); same > 0.02 {
		t.Error("too many false wins")
	}
	if faster, _ := simulate(t, 50, 1.1, false); faster < 0.8 {
		t.Error("too few true wins")
	}
}

func BenchmarkCapacity(b *testing.B) {
	for b.Loop() {
		for _, cliffs := range []bool{false, true} {
			if falseWins, off := simulate(b, 2000, 1, cliffs); falseWins > 0.01 || off > 0.03 {
				b.Error("a target is missed")
			}
			simulate(b, 500, 1.05, cliffs)
		}
	}
}

package cost_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

// timed is a launch that starts in one time and measures each point in another.
func timed(points []tuner.Point, startup, each time.Duration) tuner.LaunchResult {
	r := tuner.LaunchResult{Started: tunertest.Night(0)}
	for _, p := range points {
		r.Measurements = append(r.Measurements, tuner.Measurement{Point: p, Took: each})
	}
	r.Finished = r.Started.Add(startup + each*time.Duration(len(points)))
	return r
}

func wantCost(t *testing.T, got cost.Estimate, hours float64, took time.Duration) {
	t.Helper()
	if math.Abs(float64(got.GPUHours)-hours) > 1e-6 || (got.Time-took).Abs() > time.Millisecond {
		t.Errorf("cost = %+v, want %g GPU-hours in %s", got, hours, took)
	}
}

func TestCosts_BeforeTheFirstRun(t *testing.T) {
	points := tunertest.OnGPUs(4, tunertest.Ladder(1))
	for _, tt := range []struct {
		name     string
		official tuner.Metrics
		request  time.Duration
	}{
		{"end-to-end latency", tuner.Metrics{tunertest.MedianTPOT: 0.05, policies.Mean.Of(policies.E2EL): 36}, 36 * time.Second},
		{"TTFT and TPOT", tuner.Metrics{tunertest.MedianTPOT: 0.05, tunertest.MedianTTFT: 2.8}, 54 * time.Second},
		{"throughput alone", tuner.Metrics{policies.Throughput: 64}, 16 * time.Second},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := cost.Model{Recipe: tuner.Recipe{Points: points}, Official: tunertest.Publish([]tuner.Measurement{{Point: points[0], Metrics: tt.official}})}
			took := 11 * tt.request // one is the warm-up
			wantCost(t, c.Launch(points, false), 4*took.Hours(), took)
			wantCost(t, c.Round(points, false), 8*took.Hours(), 2*took)

			c.Recipe.Benchmark, c.Recipe.LaunchPerPoint, c.Recipe.NodeGPUs = true, true, 8
			took = 10*tt.request + 10*time.Minute
			wantCost(t, c.Launch(points, false), 8*took.Hours(), took)
		})
	}
}

func TestCosts_RefuseNothingOnAGuess(t *testing.T) {
	c := cost.Model{Recipe: tuner.Recipe{Points: tunertest.Ladder(6)}}
	if plan := c.PlanProof(c.Recipe.Points, false, 0.001); c.Known() || !plan.Fits || plan.Proof != nil {
		t.Errorf("plan = %+v", plan)
	}
}

func TestCosts_FromHistory(t *testing.T) {
	points := tunertest.OnGPUs(2, tunertest.Ladder(3))
	c := cost.Model{Recipe: tuner.Recipe{Points: points, Eval: true}}
	c.Timing = c.Learn(tuner.Launch{}, timed(points[:1], 15*time.Minute, 5*time.Minute))
	wantCost(t, c.Launch(points, false), 1, 30*time.Minute) // one point speaks for its like

	before := c
	c.Timing = c.Learn(tuner.Launch{Eval: true}, timed(points, 45*time.Minute, 15*time.Minute))
	wantCost(t, c.Launch(points, false), 2*55.0/60, 55*time.Minute)
	wantCost(t, c.Launch(points, true), 2*85.0/60, 85*time.Minute)
	wantCost(t, before.Launch(points, false), 1, 30*time.Minute)

	untimed := timed(points, time.Hour, 0)
	wantCost(t, cost.Model{Recipe: c.Recipe, Timing: cost.Model{}.Learn(tuner.Launch{}, untimed)}.Launch(points[:1], false), 2.0/3, 20*time.Minute)
}

func TestCosts_ChargeAllocatedGPUs(t *testing.T) {
	points := append(tunertest.OnGPUs(8, tunertest.Ladder(1)), tunertest.OnGPUs(2, tunertest.Ladder(1))...)
	c := cost.Model{Recipe: tuner.Recipe{Points: points}, Timing: cost.Model{}.Learn(tuner.Launch{}, timed(points, 0, time.Hour))}
	wantCost(t, c.Launch(points, false), 16, 2*time.Hour)
	c.Recipe.LaunchPerPoint = true
	wantCost(t, c.Launch(points, false), 10, 2*time.Hour)
	if got := c.Cheapest(points); got.GPUs() != 2 {
		t.Errorf("the cheapest point is %s", got.ID())
	}
}

func TestCosts_PlanProof(t *testing.T) {
	points := tunertest.OnGPUs(8, tunertest.Ladder(7))
	for i := range points {
		points[i].ISL, points[i].OSL, points[i].Dataset = 0, 0, tuner.Agentic
	}
	c := cost.Model{Recipe: tuner.Recipe{Points: points, Benchmark: true}}
	// A measurement costs 8, so the first round costs 112.
	for _, tt := range []struct {
		limit, cost policies.GPUHours
		proof       []int
		fits        bool
	}{
		{1000, 448, nil, true},
		{336, 448, nil, true},
		{335, 256, []int{4, 32, 256}, true},
		{255, 176, []int{4, 256}, true},
		{175, 176, nil, false},
	} {
		plan := c.PlanProof(points, false, tt.limit)
		var proof []int
		for _, p := range tuner.Pick(points, plan.Proof) {
			proof = append(proof, p.Conc)
		}
		if plan.Fits != tt.fits || plan.Cost.GPUHours != tt.cost || !slices.Equal(proof, tt.proof) {
			t.Errorf("within %v: %+v", tt.limit, plan)
		}
		if rest := c.PlanRepeats(points, tt.limit-112); rest.Fits != tt.fits || !slices.Equal(rest.Proof, plan.Proof) {
			t.Errorf("within %v, after the first round: %+v", tt.limit, rest)
		}
	}
	if plan := c.PlanProof(points[:1], false, 47); plan.Fits || plan.Cost.GPUHours != 48 {
		t.Errorf("one point: %+v", plan)
	}
}

func TestCosts_TellAScriptsStartUpFromItsFirstPoint(t *testing.T) {
	points := tunertest.OnGPUs(1, tunertest.Ladder(3))
	backward := slices.Clone(points)
	slices.Reverse(backward)
	for _, startup := range []time.Duration{0, 10 * time.Minute} {
		c := cost.Model{Recipe: tuner.Recipe{Points: points, LaunchPerPoint: true}}
		for _, order := range [][]tuner.Point{points, backward} {
			r := timed(order, 0, 2*time.Minute)
			r.Measurements[0].Took += startup
			c.Timing = c.Learn(tuner.Launch{}, r)
			wantCost(t, c.Launch(points, false), (startup + 6*time.Minute).Hours(), startup+6*time.Minute)
		}
		wantCost(t, c.Launch(points[1:2], false), (startup + 2*time.Minute).Hours(), startup+2*time.Minute)
	}
}

func TestCosts_OfShortPoints(t *testing.T) {
	points := tunertest.OnGPUs(1, tunertest.Ladder(1))
	short := tuner.Launch{Points: points, Requests: map[tuner.PointID]int{points[0].ID(): 3 * points[0].Conc}}
	c := cost.Model{Recipe: tuner.Recipe{Points: points}}
	c.Timing = c.Learn(tuner.Launch{}, timed(points, 0, 11*time.Minute))
	wantCost(t, c.Of(short), 4.0/60, 4*time.Minute) // three waves and a warm-up

	r := timed(points, 0, 6*time.Minute)
	r.Measurements[0].Length = short.Length(points[0])
	c.Timing = c.Learn(short, r)
	wantCost(t, c.Of(short), 0.1, 6*time.Minute)
	wantCost(t, c.Launch(points, false), 11.0/60, 11*time.Minute)
}

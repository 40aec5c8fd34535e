package bisect_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"nightjar/internal/test/noisemodel"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
	"nightjar/tuner/stat"
)

// scenario is a row of images, of which those from one on are slower.
type scenario struct {
	name   string
	loss   float64
	drift  float64 // the standard deviation between jobs
	broken float64 // the share of images that do not start
}

var scenarios = []scenario{
	{name: "10% loss", loss: 0.10},
	{name: "5% loss", loss: 0.05},
	{name: "10% loss, jobs differ by 5%", loss: 0.10, drift: 0.05},
	{name: "10% loss, a tenth broken", loss: 0.10, broken: 0.1},
	{name: "no loss"},
}

type tally struct{ right, wrong, launches float64 }

// simulate bisects as a request does, from a first round of both ends on every point.
func (c scenario) simulate(rng *rand.Rand, noise noisemodel.Model, sum *tally) {
	const images = 30
	policy := policies.Default().Verdict
	r := tuner.Recipe{}
	for _, users := range []int{4, 16, 64} {
		r.Points = append(r.Points, tuner.Point{Conc: users})
	}
	cluster := noise.Cluster(rng, len(r.Points), 0)
	firstBad := 1 + rng.IntN(images-1)
	broken := make([]bool, images)
	for i := 1; i < images-1; i++ {
		broken[i] = rng.Float64() < c.broken
	}
	var job float64
	launch := func(image int) (l tuner.LaunchResult) {
		sum.launches++
		speed := job
		if image >= firstBad {
			speed += math.Log1p(-c.loss)
		}
		for i, offset := range cluster.Launch(rng) {
			l.Measurements = append(l.Measurements, tuner.Measurement{Point: r.Points[i], Metrics: offset.Faster(speed).Metrics(1000)})
		}
		return l
	}
	good, bad := []tuner.LaunchResult{launch(0)}, []tuner.LaunchResult{launch(images - 1)}
	harm, ok := bisect.Locate(r, policy, good, bad, "")
	if !ok {
		good, bad = append(good, launch(0)), append(bad, launch(images-1))
		harm, ok = bisect.Locate(r, policy, good, bad, "")
	}
	s := harm.Search(images, policy, stat.Noise{})
	read := func(reading bisect.Reading, from, to tuner.LaunchResult) {
		reading.Before, reading.After, _ = harm.Read(r, policy, from, to)
		s.Readings = append(s.Readings, reading)
	}
	anchor := good[0]
	for i := range good {
		read(bisect.Reading{To: images - 1}, good[i], bad[i])
	}
	for ok {
		step := s.Next()
		job = c.drift * rng.NormFloat64()
		switch {
		case step.Action == bisect.Found:
			if c.loss > 0 && step.From < firstBad && firstBad <= step.To && !slices.Contains(broken[step.From+1:step.To], false) {
				sum.right++
			} else {
				sum.wrong++
			}
			return
		case step.Action != bisect.Probe && step.Action != bisect.Confirm:
			return
		case broken[step.To] || broken[step.From]:
			sum.launches += 2
			s.Broken = append(s.Broken, map[bool]int{true: step.To, false: step.From}[broken[step.To]])
			continue
		}
		from := anchor
		if !step.Alone {
			if from = launch(step.From); step.From == 0 {
				anchor = from
			}
		}
		read(bisect.Reading{From: step.From, To: step.To, Alone: step.Alone, Confirms: step.Action == bisect.Confirm}, from, launch(step.To))
	}
}

func (c scenario) run(noise noisemodel.Model, times int) (mean tally) {
	rng := rand.New(rand.NewPCG(19, 30))
	for range times {
		c.simulate(rng, noise, &mean)
	}
	n := float64(times)
	return tally{mean.right / n, mean.wrong / n, mean.launches / n}
}

// BenchmarkBisection gives the simulated figures of docs/images.md.
func BenchmarkBisection(b *testing.B) {
	noise, err := noisemodel.Load()
	if err != nil {
		b.Fatal(err)
	}
	for i, c := range scenarios {
		b.Run(c.name+", "+noise.Name+" noise", func(b *testing.B) {
			got := c.run(noise, 1000)
			b.ReportMetric(100*got.right, "%right")
			b.ReportMetric(100*got.wrong, "%wrong")
			b.ReportMetric(got.launches, "launches")
			if got.wrong > 0.01 || i == 0 && (got.right < 0.95 || got.launches > 20) {
				b.Errorf("a target is missed: %+v", got)
			}
		})
	}
}

func TestTheRightPairIsFoundAndNoOther(t *testing.T) {
	for _, c := range scenarios {
		if got := c.run(noisemodel.Fitted(), 12); got.wrong > 0 || c.loss > 0 && got.right < 0.75 {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestOneWildLaunchIsOutweighed(t *testing.T) {
	s := bisect.Search{Images: 16, Noise: 0.01, Least: 0.03}
	for {
		step := s.Next()
		if step.Action != bisect.Probe && step.Action != bisect.Confirm {
			if step.Action != bisect.Found || step.To != 13 || step.Rounds < 2 {
				t.Errorf("got %+v", step)
			}
			return
		}
		r := bisect.Reading{From: step.From, To: step.To, Alone: step.Alone, Confirms: step.Action == bisect.Confirm}
		if step.From < 13 && step.To >= 13 || len(s.Readings) == 1 {
			r.After = -0.1
		}
		s.Readings = append(s.Readings, r)
	}
}

func TestAGradualDeclineHasNoImageToBlame(t *testing.T) {
	s := bisect.Search{Images: 30, Noise: 0.01, Least: 0.03}
	step := s.Next()
	for ; step.Action == bisect.Probe || step.Action == bisect.Confirm; step = s.Next() {
		after := -0.004 * float64(step.To-step.From)
		s.Readings = append(s.Readings, bisect.Reading{From: step.From, To: step.To, After: after, Confirms: step.Action == bisect.Confirm})
	}
	if step.Action != bisect.Unsure {
		t.Errorf("got %+v", step)
	}
}

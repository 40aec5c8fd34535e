package judge_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"nightjar/internal/results"
	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

// trueCurve is one layout's noiseless figures on one workload, by rising load.
type trueCurve []tuner.Measurement

// officialCurves returns the published curves of at least four loads, or an invented one without the data set.
func officialCurves(tb testing.TB) (curves []trueCurve, source string) {
	tb.Helper()
	dir, ok := testenv.DataPath("official")
	if !ok {
		return []trueCurve{inventedCurve()}, "invented"
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json.gz"))
	byName := map[string]map[int]tuner.Measurement{}
	for _, file := range files {
		rows, err := results.ReadMeasured(file)
		if err != nil {
			tb.Fatal(err)
		}
		for _, row := range rows {
			layout := row.Point
			layout.Conc = 0
			name := fmt.Sprint(row.Names, layout.ID())
			if _, timed := row.Metrics.Reading(policies.Interactivity); !timed || row.Metrics[policies.Throughput] == 0 {
				continue
			}
			if byName[name] == nil {
				byName[name] = map[int]tuner.Measurement{}
			}
			byName[name][row.Point.Conc] = tuner.Measurement{Point: row.Point, Metrics: row.Metrics}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		byLoad := func(a, b tuner.Measurement) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) }
		if curve := slices.SortedFunc(maps.Values(byName[name]), byLoad); len(curve) >= 4 {
			curves = append(curves, curve)
		}
	}
	return curves, "official"
}

func inventedCurve() (curve trueCurve) {
	for conc := 4; conc <= 128; conc *= 2 {
		speed := 100 / math.Sqrt(float64(conc))
		curve = append(curve, tuner.Measurement{
			Point:   tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8}},
			Metrics: tuner.Metrics{policies.Throughput: speed * float64(conc) / 8, policies.Interactivity: speed},
		})
	}
	return curve
}

// denser adds a point between each two, on the same curve.
func (c trueCurve) denser() trueCurve {
	dense := slices.Clone(c)
	for i := range c[1:] {
		m := tuner.Measurement{Point: c[i].Point, Metrics: tuner.Metrics{}}
		m.Point.Conc = int(math.Sqrt(float64(c[i].Point.Conc * c[i+1].Point.Conc)))
		for metric, value := range c[i].Metrics {
			m.Metrics[metric] = math.Sqrt(value * c[i+1].Metrics[metric])
		}
		if m.Point.Conc > c[i].Point.Conc {
			dense = append(dense, m)
		}
	}
	return dense
}

// relaid is the same worth on twice the workers. It also lists the control's lightest load, which then has no partner.
func (c trueCurve) relaid() (moved trueCurve) {
	for _, m := range c {
		m.Point.Workers.Count = 2 * max(m.Point.Workers.Count, 1)
		if m.Point.Disaggregated() {
			m.Point.Decode.Count = 2 * max(m.Point.Decode.Count, 1)
		}
		m.Point.Conc *= 2
		moved = append(moved, m)
	}
	lightest := moved[0]
	lightest.Point.Conc = c[0].Point.Conc
	return append(moved, lightest)
}

func (c trueCurve) points() (points []tuner.Point) {
	for _, m := range c {
		points = append(points, m.Point)
	}
	return points
}

// launch measures some of a curve's points, with noise, on a server that is faster by a factor.
func (c trueCurve) launch(ids []tuner.PointID, noise []noisemodel.Offset, factor float64) map[tuner.PointID]tuner.Metrics {
	figures := map[tuner.PointID]tuner.Metrics{}
	for i, m := range c {
		if !slices.Contains(ids, m.Point.ID()) {
			continue
		}
		o := noise[i%len(noise)].Faster(math.Log(factor))
		speed, _ := m.Metrics.Reading(policies.Interactivity)
		ms := tuner.Metrics(o.Metrics(m.Metrics[policies.Throughput]))
		ms[policies.Median.Of(policies.TPOT)] = math.Exp(o.TPOT) / speed
		ms[policies.RequestsCompleted] = float64(tuner.RequestsPerSlot * m.Point.Conc)
		figures[m.Point.ID()] = ms
	}
	return figures
}

// reshaping is a change to a curve's points, with the bounds on how often, in per cent, it may be called improved.
type reshaping struct {
	name        string
	change      func(trueCurve) trueCurve
	factor      float64
	least, most float64
}

var reshapings = []reshaping{
	{"twice the points", trueCurve.denser, 1, 0, 1},
	{"the lightest point dropped", func(c trueCurve) trueCurve { return c[1:] }, 1, 0, 1},
	{"the heaviest point dropped", func(c trueCurve) trueCurve { return c[:len(c)-1] }, 1, 0, 1},
	{"another layout of equal worth", trueCurve.relaid, 1, 0, 1},
	{"a layout 5% better", trueCurve.relaid, 1.05, 90, 100},
}

// improved returns how often, in per cent, the real pairing and judge call the change improved.
func (r reshaping) improved(curves []trueCurve, model noisemodel.Model, trials int) float64 {
	rng := rand.New(rand.NewPCG(1, uint64(len(r.name))))
	wins := 0
	for range trials {
		control := curves[rng.IntN(len(curves))]
		candidate := r.change(control)
		pairing := tuner.PairPoints(control.points(), candidate.points())
		cluster := model.Cluster(rng, len(control), 0.005)
		in := judge.Input{Points: pairing.Points(tuner.Control), Goal: tuner.MustGain, Policy: policies.Default().Verdict}
		j := tuner.Judgement{Next: tuner.IDs(in.Points)}
		for len(j.Next) > 0 {
			in.Rounds = append(in.Rounds, tuner.Round{
				Control:   control.launch(j.Next, cluster.Launch(rng), 1),
				Candidate: candidate.launch(pairing.Partners(j.Next), cluster.Launch(rng), r.factor),
			})
			j = judge.DecidePairs(in, pairing)
		}
		if j.Verdict == tuner.Improved {
			wins++
		}
	}
	return 100 * float64(wins) / float64(trials)
}

// BenchmarkVerdictsOnPairs gives the table of changes to the points in docs/statistics.md.
func BenchmarkVerdictsOnPairs(b *testing.B) {
	model, err := noisemodel.Load()
	if err != nil {
		b.Fatal(err)
	}
	curves, source := officialCurves(b)
	fmt.Printf("\nSimulated verdicts on %d %s curves: %s noise, %d trials a row.\n", len(curves), source, model.Name, *verdictTrials)
	for _, r := range reshapings {
		got := r.improved(curves, model, *verdictTrials)
		if fmt.Printf("%-32s improved %.1f%%\n", r.name, got); got < r.least || got > r.most {
			b.Errorf("%s misses its target", r.name)
		}
	}
}

func TestPairs_MeetTheirTargetsInASmallSimulation(t *testing.T) {
	const trials, slack = 60, 5
	for _, r := range reshapings {
		got := r.improved([]trueCurve{inventedCurve()}, noisemodel.Fitted(), trials)
		if got < r.least-slack || got > r.most+slack {
			t.Errorf("%s is improved in %.0f%% of trials", r.name, got)
		}
	}
}

package judge_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/testenv"
	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

func checkBaseline(r tuner.Recipe, o tuner.Official, controls ...[]tuner.Measurement) judge.Baseline {
	return judge.CheckBaseline(r, o, controls, stat.Noise{}, policies.Default().Official)
}

func TestCheckBaseline_LinesPointsUp(t *testing.T) {
	point := func(isl, tp, conc int) tuner.Point {
		return tuner.Point{ISL: isl, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: tp}}
	}
	row := func(p tuner.Point, throughput float64, image string, night int) tuner.OfficialRow {
		return tuner.OfficialRow{Point: p, Metrics: tuner.Metrics{policies.Throughput: throughput}, Image: image, Date: tunertest.Night(night)}
	}
	c4, c8 := point(8192, 8, 4), point(8192, 8, 8)
	spelt := c4
	spelt.Workers.PP, spelt.Workers.EP = 1, 1
	vague := row(point(8192, 0, 4), 100, "", 0)
	vague.Ambiguous = []tuner.PointID{c4.ID(), c8.ID()}
	type rows = []tuner.OfficialRow
	for _, tt := range []struct {
		name   string
		rows   rows
		state  judge.BaselineState
		counts [3]int // matched, retired, unpublished
		text   string
	}{
		{"nothing published", nil, judge.BaselineNone, [3]int{0, 0, 2}, "control alone"},
		{"retired and unpublished points do not block", rows{row(c4, 100, "", 0), row(point(1024, 8, 4), 100, "", 0)}, judge.BaselineLinedUp, [3]int{1, 1, 1}, ""},
		{"defaults spelt out", rows{row(spelt, 100, "srv:2@sha256:ab", 0)}, judge.BaselineLinedUp, [3]int{1, 0, 1}, ""},
		{"another TP", rows{row(point(8192, 4, 4), 100, "", 0)}, judge.BaselineMismatch, [3]int{0, 1, 2}, "8k1k/tp4/c4"},
		{"too vague", rows{vague}, judge.BaselineMismatch, [3]int{0, 0, 2}, "ambiguous"},
		{"twins that disagree", rows{row(c4, 100, "", 0), row(c4, 150, "", 0)}, judge.BaselineMismatch, [3]int{0, 0, 2}, "ambiguous"},
		{"twins that agree", rows{row(c4, 100, "", 0), row(c4, 100, "", 0)}, judge.BaselineLinedUp, [3]int{1, 0, 1}, ""},
		{"the newest row", rows{row(c4, 100, "", 5), row(c4, 150, "", 0)}, judge.BaselineLinedUp, [3]int{1, 0, 1}, ""},
		{"the recipe's own image", rows{row(c4, 150, "srv:3", 5), row(c4, 100, "docker.io#srv:2", 0)}, judge.BaselineLinedUp, [3]int{1, 0, 1}, ""},
		{"another image", rows{row(c4, 100, "srv:1", 0)}, judge.BaselineLinedUp, [3]int{1, 0, 1}, "another image (srv:1)"},
		{"mixed runs", rows{row(c4, 100, "", 0), row(c8, 100, "", 3)}, judge.BaselineLinedUp, [3]int{2, 0, 0}, "mix 2 runs, from 2026-01-01 to 2026-01-04"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := checkBaseline(tuner.Recipe{Image: "srv:2", Points: []tuner.Point{c4, c8}}, tuner.Official{Rows: tt.rows})
			counts := [3]int{len(b.Matched), len(b.Retired), len(b.Unpublished)}
			if b.State != tt.state || counts != tt.counts || !strings.Contains(fmt.Sprint(b.Why, b.Notes), tt.text) ||
				tt.text == "" && len(b.Notes) > 0 || len(b.Rows) > 0 && b.Rows[0].Official != 100 {
				t.Errorf("%+v", b)
			}
		})
	}
}

func TestCheckBaseline_Drift(t *testing.T) {
	r, official := tuner.Recipe{Points: tunertest.Ladder(6)}, tunertest.Publish(tunertest.Speeds(1).Launch(0, 6))
	for _, tt := range []struct {
		name     string
		controls []tunertest.Script
		want     judge.BaselineState
	}{
		{"close", []tunertest.Script{tunertest.Speeds(0.96)}, judge.BaselineHeld},
		{"one point wanders", []tunertest.Script{tunertest.Speeds(0.9, 1)}, judge.BaselineHeld},
		{"one point collapses", []tunertest.Script{tunertest.Speeds(0.8, 1)}, judge.BaselineDoubtful},
		{"slow once", []tunertest.Script{tunertest.Speeds(0.9)}, judge.BaselineDoubtful},
		{"slow, then fine", []tunertest.Script{tunertest.Speeds(0.7), tunertest.Speeds(1)}, judge.BaselineHeld},
		{"slow twice", []tunertest.Script{tunertest.Speeds(0.9), tunertest.Speeds(0.92)}, judge.BaselineDrift},
		{"fast twice", []tunertest.Script{tunertest.Speeds(1.4), tunertest.Speeds(1.4)}, judge.BaselineDrift},
		{"fine, then slow", []tunertest.Script{tunertest.Speeds(1), tunertest.Speeds(0.9)}, judge.BaselineDoubtful},
		{"one point collapses twice", []tunertest.Script{tunertest.Speeds(0.7, 1), tunertest.Speeds(0.72, 1.04)}, judge.BaselineDrift},
		{"slow twice, and far apart", []tunertest.Script{tunertest.Speeds(0.9), tunertest.Speeds(0.7)}, judge.BaselineDoubtful},
		{"slow three times, and far apart", []tunertest.Script{tunertest.Speeds(0.9), tunertest.Speeds(0.7), tunertest.Speeds(0.85)}, judge.BaselineHeld},
		{"far slower than it is noisy", []tunertest.Script{tunertest.Speeds(0.6), tunertest.Speeds(0.5), tunertest.Speeds(0.55)}, judge.BaselineDrift},
		{"on both sides", []tunertest.Script{tunertest.Speeds(0.9), tunertest.Speeds(1.1)}, judge.BaselineHeld},
	} {
		var controls [][]tuner.Measurement
		for _, s := range tt.controls {
			controls = append(controls, s.Launch(0, 6))
		}
		if b := checkBaseline(r, official, controls...); b.State != tt.want {
			t.Errorf("%s: %s, want %s: %s", tt.name, b.State, tt.want, b.Why)
		}
	}

	slow := [][]tuner.Measurement{tunertest.Speeds(0.85).Launch(0, 6), tunertest.Speeds(0.85).Launch(0, 6)}
	shifted := func(round, point int) tuner.Metrics { return tunertest.Speeds(1-0.15*float64(round/4))(round, point) }
	for want, memory := range map[judge.BaselineState]tunertest.Script{judge.BaselineHeld: tunertest.Speeds(1).Jitter(0.15, 1), judge.BaselineDrift: shifted} {
		if b := judge.CheckBaseline(r, official, slow, tunertest.Remember(6, 8, memory), policies.Default().Official); b.State != want {
			t.Errorf("with a memory: %s, want %s: %s", b.State, want, b.Why)
		}
	}
}

func TestCheckBaseline_ComparesOutputWithTotalThroughput(t *testing.T) {
	p := tuner.Point{ISL: 8192, OSL: 1024, Conc: 4}
	official := tunertest.Publish([]tuner.Measurement{{Point: p, Metrics: tuner.Metrics{policies.TotalThroughput: 900}}})
	b := checkBaseline(tuner.Recipe{Points: []tuner.Point{p}}, official, []tuner.Measurement{{Point: p, Metrics: tuner.Metrics{policies.Throughput: 102}}})
	if b.State != judge.BaselineHeld || math.Abs(float64(*b.Gap)-0.02) > 1e-9 || math.Abs(b.Rows[0].Measured-918) > 1e-9 {
		t.Errorf("%+v", b)
	}
}

// nightPairs takes each real night of a recipe as official and each other as
// the control. It counts the pairs, and those that raise an alarm at once.
func nightPairs(t testing.TB) (calm, calmAlarms, shifted, shiftedAlarms int) {
	readings, err := noisemodel.ReadNights(testenv.Data(t, noisemodel.NightsFile))
	if err != nil {
		t.Fatal(err)
	}
	type sweep struct {
		recipe, night string
		before        bool
	}
	sweeps := map[sweep][]tuner.Measurement{}
	for _, r := range readings {
		key := sweep{r.Recipe, r.Night, r.BeforeShift()}
		sweeps[key] = append(sweeps[key], tuner.Measurement{Point: tuner.Point{Dataset: r.Point}, Metrics: tuner.Metrics{policies.TotalThroughput: r.Throughput}})
	}
	keys := slices.Collect(maps.Keys(sweeps))
	for _, official := range keys {
		for _, control := range keys {
			if official == control || official.recipe != control.recipe || official.before && control.before {
				continue
			}
			var r tuner.Recipe
			for _, m := range sweeps[control] {
				r.Points = append(r.Points, m.Point)
			}
			pairs, alarms := &calm, &calmAlarms
			if official.before != control.before {
				pairs, alarms = &shifted, &shiftedAlarms
			}
			state := checkBaseline(r, tunertest.Publish(sweeps[official]), sweeps[control]).State
			if state != judge.BaselineMismatch {
				*pairs++
			}
			if state == judge.BaselineDoubtful {
				*alarms++
			}
		}
	}
	if calm == 0 || shifted == 0 || 50*calmAlarms > calm || shiftedAlarms < shifted {
		t.Errorf("alarms on %d of %d calm pairs, want at most 2%%; on %d of %d across the shift, want all", calmAlarms, calm, shiftedAlarms, shifted)
	}
	return calm, calmAlarms, shifted, shiftedAlarms
}

func TestCheckBaseline_OnRealNights(t *testing.T) { nightPairs(t) }

func BenchmarkBaselineOnRealNights(b *testing.B) {
	calm, calmAlarms, shifted, shiftedAlarms := nightPairs(b)
	fmt.Printf("\nReal nights as official and control: alarms on %d of %d calm pairs, and on %d of %d across the MI355X shift.\n", calmAlarms, calm, shiftedAlarms, shifted)
}

// driftRate is the per cent of simulated attempts that end as a drift, where the
// official results are one launch and each doubt is answered with another.
func driftRate(shared, shift float64, launches int) float64 {
	const trials, points = 500, 6
	model, drifts := noisemodel.Fitted(), 0
	for trial := range uint64(trials) {
		d := world{}.draw(model, points, 1, trial)
		launch := func(by float64) (ms []tuner.Measurement) {
			for i, o := range d.launch(by+shared*d.rng.NormFloat64(), tuner.Control) {
				ms = append(ms, tuner.Measurement{Point: d.points[i], Metrics: o.Metrics(1000)})
			}
			return ms
		}
		first := launch(0)
		noise := stat.Noise{}.Learn("a", tunertest.Night(0), first)
		for night := 1; night < launches; night++ {
			noise = noise.Learn("a", tunertest.Night(night), launch(0))
		}
		var controls [][]tuner.Measurement
		state := judge.BaselineDoubtful
		for state == judge.BaselineDoubtful {
			controls = append(controls, launch(math.Log1p(shift)))
			state = judge.CheckBaseline(tuner.Recipe{Points: d.points}, tunertest.Publish(first), controls, noise, policies.Default().Official).State
		}
		if state == judge.BaselineDrift {
			drifts++
		}
	}
	return 100 * float64(drifts) / trials
}

func BenchmarkBaselineOnNoisyClusters(b *testing.B) {
	fmt.Println("\nSimulated drifts, per cent of attempts: with no shift, the same after calibration, and with a shift of 40%.")
	for _, shared := range []float64{0.005, 0.01, 0.03, 0.15} {
		alarms, found := driftRate(shared, 0, 1), driftRate(shared, 0.4, 1)
		fmt.Printf("shared %4.1f%%  %5.1f  %5.1f  %5.1f\n", 100*shared, alarms, driftRate(shared, 0, 8), found)
		if shared <= 0.01 && (alarms > 2 || found < 100) {
			b.Errorf("at shared %g: %.1f%% false drifts, %.1f%% of shifts found", shared, alarms, found)
		}
	}
}

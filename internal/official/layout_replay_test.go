package official

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"nightjar/internal/list"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/layout"
)

// replay is a workload whose published rows stand for its cluster.
type replay struct {
	truth map[tuner.PointID]tuner.Metrics
	rng   *rand.Rand
}

// read returns a point's figures, as a launch that is some share faster or slower gives them.
func (w replay) read(p tuner.Point, noise float64) tuner.Metrics {
	ms, speed := maps.Clone(w.truth[p.ID()]), math.Exp(noise*w.rng.NormFloat64())
	for _, m := range []policies.Metric{policies.Throughput, policies.TotalThroughput, policies.Interactivity} {
		ms[m] *= speed
	}
	return ms
}

func (w replay) gain(pair tuner.Pair) float64 {
	return math.Log(w.truth[pair.Candidate.ID()][policies.Throughput] / w.truth[pair.Control.ID()][policies.Throughput])
}

// prove judges a change as a night does, and narrows it where the layouts cross. It returns the points if it passes.
func (w replay) prove(t *testing.T, r tuner.Recipe, change tuner.Change) (after []tuner.Point, gain float64) {
	for range 3 {
		rows, _ := layout.Split(r.Points, change)
		after, err := layout.Apply(r.Points, rows)
		if err != nil {
			t.Fatal(err)
		}
		pairing := layout.Touched(tuner.PairPoints(r.Points, after), func(tuner.Point) bool { return false })
		in := judge.Input{Points: pairing.Points(tuner.Control), Goal: tuner.MustGain, Policy: policies.Default().Verdict}
		j := tuner.Judgement{Next: tuner.IDs(in.Points)}
		for len(j.Next) > 0 {
			round := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
			for _, pair := range pairing.Pairs {
				if slices.Contains(j.Next, pair.Control.ID()) {
					round.Control[pair.Control.ID()] = w.read(pair.Control, 0.005)
					round.Candidate[pair.Candidate.ID()] = w.read(pair.Candidate, 0.005)
				}
			}
			in.Rounds = append(in.Rounds, round)
			j = judge.DecidePairs(in, pairing)
		}
		if j.Verdict == tuner.Improved {
			for _, pair := range pairing.Pairs {
				gain += w.gain(pair)
			}
			if gain <= 0 {
				t.Errorf("%s: %s is a false win", r.Key, change)
			}
			return after, gain
		}
		var ok bool
		if change, ok = layout.WhereItWins(r, j); !ok || j.Verdict != tuner.Mixed {
			break
		}
	}
	return nil, 0
}

// night takes up ideas until none is left, and returns their true gain.
func (w replay) night(t *testing.T, r tuner.Recipe, published [][]tuner.OfficialRow, siblings []tuner.Recipe) (total float64) {
	lost := map[string]bool{}
	for {
		ideas := list.Filter(layout.Layouts(r, published, siblings), func(i layout.Idea) bool { return !lost[i.Change.String()] })
		if len(ideas) == 0 {
			return total
		}
		lost[ideas[0].Change.String()] = true
		if after, gain := w.prove(t, r, ideas[0].Change); after != nil {
			r.Points = after
			total += gain
		}
	}
}

// TestReplayOfPublishedLayouts starts from each layout of each single-node workload that has several. What the
// others offer is the best of those on no more GPUs, on each of its rays.
func TestReplayOfPublishedLayouts(t *testing.T) {
	t.Parallel()
	dir := testenv.Data(t, "official")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/benchmarks" {
			fmt.Fprint(w, "[]")
			return
		}
		http.ServeFile(w, r, filepath.Join(dir, r.URL.Query().Get("model")+".json.gz"))
	}))
	defer server.Close()
	cfg := policies.Default().Official
	cfg.Kind, cfg.URL = policies.InferenceXOfficial, server.URL
	source, rng := New(cfg, "", time.Now), rand.New(rand.NewPCG(1, 2))
	var starts int
	var offered, fromResults, fromSiblings float64
	for _, r := range publishedRecipes(t, "2026-05-08-c227f764a") {
		if len(r.Points) == 0 || r.Points[0].MultiNode {
			continue
		}
		o, err := source.Results(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		w := replay{map[tuner.PointID]tuner.Metrics{}, rng}
		var seen []tuner.OfficialRow
		curves := map[string]tuner.Recipe{}
		for _, row := range o.Rows {
			if p := row.Point; slices.Contains(r.Points, p) && len(row.Ambiguous) == 0 && row.Metrics.Usable() && p.Shape == "" {
				w.truth[p.ID()] = row.Metrics
				seen = append(seen, tuner.OfficialRow{Point: p, Metrics: w.read(p, 0.01)})
				curves[p.Row()] = tuner.Recipe{Key: r.Key, Points: append(curves[p.Row()].Points, p)}
			}
		}
		var siblings []tuner.Recipe
		for _, name := range slices.Sorted(maps.Keys(curves)) {
			siblings = append(siblings, curves[name])
		}
		for _, start := range siblings {
			offer := 0.0
			for _, p := range start.Points {
				best := 0.0
				for _, row := range seen {
					q := row.Point
					if q.Workload() == p.Workload() && q.LoadPerGPU() == p.LoadPerGPU() && q.GPUs() <= p.GPUs() && q.Speculation == p.Speculation {
						best = max(best, w.gain(tuner.Pair{Control: p, Candidate: q}))
					}
				}
				offer += best
			}
			if offer > 0 {
				starts++
			}
			offered += offer
			fromResults += w.night(t, start, [][]tuner.OfficialRow{seen}, nil)
			fromSiblings += w.night(t, start, nil, siblings)
		}
	}
	t.Logf("%d starts have something to gain: nights get %.0f%% of it from published results, and %.0f%% from siblings' layouts alone",
		starts, 100*fromResults/offered, 100*fromSiblings/offered)
	if !(fromResults >= 0.8*offered) {
		t.Error("that is under 80%")
	}
}

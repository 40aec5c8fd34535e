package agent_test

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/noisemodel"
	"nightjar/internal/test/searchsim"
	"nightjar/store"
	"nightjar/tuner"
)

var searchRuns = flag.Int("search-runs", 30, "simulated recipes in each row of BenchmarkSearchNights")

// BenchmarkSearchNights reports what one run ends with, through the real agent,
// store, recipe editor, git and local forge. The cluster's noise is normal, 0.8%.
func BenchmarkSearchNights(b *testing.B) {
	const points = 3
	for _, sweeps := range []int{40, 30} {
		b.Run(fmt.Sprint(sweeps, "-sweeps"), func(b *testing.B) {
			var share, pulls, idle float64
			for seed := range uint64(*searchRuns) {
				p := searchsim.Simulated(2000+seed, points, noisemodel.Fitted())
				r := agenttest.New(b, fmt.Sprintf("budget: {measurements: %d}", sweeps*points), map[string]string{"recipes/a.yaml": p.RecipeFile()})
				r.Cluster.Noise, r.Cluster.PointTime = 0.008, time.Minute
				r.Cluster.Speed = func(s agenttest.Server) float64 { return math.Exp(p.Speed(p.Locate(s.Args, s.Point))) }
				r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
					return crashIf(p.Fails(p.Locate(s.Args, s.Point)), noHeadroom)
				}
				s := r.Night()[0]
				if s.Measurements > sweeps*points {
					b.Errorf("recipe %d took %d measurements", seed, s.Measurements)
				}
				if s.State == store.InReview {
					share, pulls = share+p.TrueGain(s.Change)/p.BestGain(), pulls+1
					if p.KeepsIdleKnob(s.Change) {
						idle++
					}
				}
			}
			b.ReportMetric(100*share/float64(*searchRuns), "%-of-best-gain")
			b.ReportMetric(pulls, "PRs")
			b.ReportMetric(idle, "PRs-with-idle-knob")
		})
	}
}

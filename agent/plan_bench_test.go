package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
)

// BenchmarkPlan holds planning to a time in proportion to the recipes, up to the most that a repository may have.
func BenchmarkPlan(b *testing.B) {
	plan := func(recipes int) time.Duration {
		files := map[string]string{}
		for i := range recipes {
			recipe := strings.Replace(agenttest.Recipe, "model: toy", fmt.Sprint("model: toy", i/10), 1)
			files[fmt.Sprintf("recipes/r%d.yaml", i)] = recipe + "tune:\n  slots: [4, 16, 32]\n"
		}
		r := agenttest.New(b, "", files)
		began := time.Now()
		if p, err := r.Agent.Plan(b.Context(), nil); err != nil || len(p.Proposals) != recipes {
			b.Fatalf("%d proposals for %d recipes: %v", len(p.Proposals), recipes, err)
		}
		return time.Since(began)
	}
	for b.Loop() {
		small, large := plan(1_000), plan(10_000)
		b.ReportMetric(small.Seconds(), "s/1000")
		b.ReportMetric(large.Seconds(), "s/10000")
		if large > 15*small {
			b.Errorf("ten times the recipes take %.1f times as long", float64(large)/float64(small))
		}
	}
}

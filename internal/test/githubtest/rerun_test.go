package githubtest_test

import (
	"testing"
	"time"

	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/policies"
	"nightjar/store"
)

// TestARerunKeepsWithinTheNightsBudget gives a night a little more than a calm one takes to reach
// some state, and then has the last runs before that state lose two of their runners.
func TestARerunKeepsWithinTheNightsBudget(t *testing.T) {
	for name, tc := range map[string]struct {
		state store.State
		spare policies.GPUHours
		paid  bool
	}{
		"a round that the night can pay for":    {store.Judged, 9, true},
		"a round that the night cannot pay for": {store.Judged, 3, false},
		"a sweep that the night can pay for":    {store.InReview, 9, true},
		"a sweep that the night cannot pay for": {store.InReview, 3, false},
	} {
		t.Run(name, func(t *testing.T) {
			calm := bumping(t)
			cost := calm.Await(1, tc.state).Cost
			dispatches := calm.count("dispatch")

			w := newWorld(t, files())
			w.offerBump()
			w.Config.Budget.GPUHours = cost + tc.spare
			launches := map[int]int{} // by load
			w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
				if t.Attempt == 1 && !t.Eval && t.Point.Conc <= 8 {
					launches[t.Point.Conc]++
					r.Lost = t.Sweep || tc.state == store.Judged && launches[t.Point.Conc] == dispatches
				}
			}
			w.Until("a rerun is due", func() bool { return w.count("dispatch") == dispatches })
			w.For(3 * time.Hour)
			w.View(func(tx *store.Tx) {
				if n := tx.Night(1); n.Spent.GPUHours > n.Budget.GPUHours {
					t.Errorf("the night has spent %.1f of %.1f GPU-hours", n.Spent.GPUHours, n.Budget.GPUHours)
				}
			})
			equal(w, "it has reached "+string(tc.state), w.Attempt(1).State == tc.state, tc.paid)
		})
	}
}

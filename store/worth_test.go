package store_test

import (
	"math"
	"testing"

	"nightjar/internal/test/storetest"
	"nightjar/store"
	"nightjar/tuner"
)

func TestWorthCountsABumpUnderFlagsAndCreditsATwinToItself(t *testing.T) {
	tuned := storetest.Story{Key: "a", State: store.Merged, Gain: 0.05}.Evidence()
	tuned.Attempt.Latest().Over = 1
	bump := storetest.Story{Key: "a", Gain: 0.2}.Evidence().Attempt.Candidates
	tuned.Attempt.Candidates = append(bump, tuned.Attempt.Candidates...)
	twin := storetest.Story{Key: "b", State: store.Merged, Gain: 0.5}.Evidence()
	twin.Attempt.Latest().Change.New = &tuner.Addition{Key: "b-mtp"}

	s := storetest.Open(t, t.TempDir())
	storetest.Night(t, s, storetest.Start, tuned, twin)
	worth, err := store.NewRecords(s).Worth()
	check(t, err)
	gains := map[tuner.Key]float64{}
	for _, w := range worth {
		gains[w.Key] = math.Round(100 * float64(w.Gain()))
	}
	if gains["a"] != 26 || gains["b"] != 0 || gains["b-mtp"] != 50 {
		t.Errorf("the gains are %v per cent", gains)
	}
}

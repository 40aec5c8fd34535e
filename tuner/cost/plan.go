package cost

import (
	"cmp"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
)

// A win needs FewestRounds without history, and most have it by UsualRounds.
const (
	FewestRounds = policies.MinRounds
	UsualRounds  = 4
)

// ProofPlan is how a verdict is to be reached within a cap.
type ProofPlan struct {
	Proof []tuner.PointID // the points to replicate, if not all can be
	Cost  Estimate        // the usual cost or, if nothing fits, the least
	Fits  bool
}

// PlanProof replicates every point if the cap allows. Otherwise it covers them
// all once, and replicates three or two that span the range of load.
func (c Model) PlanProof(points []tuner.Point, eval bool, limit policies.GPUHours) ProofPlan {
	return c.planAfter(c.Round(points, eval), points, limit)
}

// PlanRepeats is PlanProof once the first round has been paid for, and has
// shown what the points really cost.
func (c Model) PlanRepeats(points []tuner.Point, limit policies.GPUHours) ProofPlan {
	return c.planAfter(Estimate{}, points, limit)
}

func (c Model) planAfter(first Estimate, points []tuner.Point, limit policies.GPUHours) ProofPlan {
	price := func(replicated []tuner.Point, rounds int) Estimate {
		return first.Plus(c.Round(replicated, false).Times(rounds - 1))
	}
	least := price(points, FewestRounds)
	if least.GPUHours <= limit || !c.Known() {
		return ProofPlan{Cost: price(points, UsualRounds), Fits: true}
	}
	// Three points are worth having only with a round to spare for a doubtful one.
	for _, try := range []struct{ points, rounds int }{{3, UsualRounds}, {2, FewestRounds}} {
		if try.points >= len(points) {
			continue
		}
		chosen := spanning(points, try.points)
		cost := price(chosen, try.rounds)
		if cost.GPUHours <= limit {
			return ProofPlan{Proof: tuner.IDs(chosen), Cost: cost, Fits: true}
		}
		if cost.GPUHours < least.GPUHours {
			least = cost
		}
	}
	return ProofPlan{Cost: least}
}

// spanning picks n points spread evenly from the lightest load to the heaviest.
func spanning(points []tuner.Point, n int) []tuner.Point {
	byLoad := slices.SortedFunc(slices.Values(points), func(a, b tuner.Point) int {
		return cmp.Or(cmp.Compare(a.Conc, b.Conc), cmp.Compare(a.Rate, b.Rate), tuner.ComparePoints(a, b))
	})
	chosen := make([]tuner.Point, n)
	for i := range chosen {
		chosen[i] = byLoad[i*(len(byLoad)-1)/(n-1)]
	}
	return chosen
}

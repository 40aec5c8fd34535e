package tuner

import (
	"cmp"
	"slices"

	"nightjar/policies"
)

// A win needs fewestRounds without history, and most have it by usualRounds.
const (
	fewestRounds = policies.MinRounds
	usualRounds  = 4
)

// ProofPlan is how a verdict is to be reached within a cap.
type ProofPlan struct {
	Proof []PointID // the points to replicate, if not all can be
	Cost  Cost      // the usual cost or, if nothing fits, the least
	Fits  bool
}

// PlanProof replicates every point if the cap allows. Otherwise it covers them
// all once, and replicates three or two that span the range of load.
func (c Costs) PlanProof(points []Point, eval bool, limit policies.GPUHours) ProofPlan {
	return c.planAfter(c.Canary(points).Plus(c.Round(points, eval)), points, limit)
}

// Canary estimates one launch at the cheapest of the points.
func (c Costs) Canary(points []Point) Cost { return c.Launch([]Point{c.Cheapest(points)}, false) }

// PlanRepeats is PlanProof once the first round has been paid for, and has
// shown what the points really cost.
func (c Costs) PlanRepeats(points []Point, limit policies.GPUHours) ProofPlan {
	return c.planAfter(Cost{}, points, limit)
}

func (c Costs) planAfter(first Cost, points []Point, limit policies.GPUHours) ProofPlan {
	price := func(replicated []Point, rounds int) Cost {
		return first.Plus(c.Round(replicated, false).Times(rounds - 1))
	}
	least := price(points, fewestRounds)
	if least.GPUHours <= limit || !c.Known() {
		return ProofPlan{Cost: price(points, usualRounds), Fits: true}
	}
	// Three points are worth having only with a round to spare for a doubtful one.
	for _, try := range []struct{ points, rounds int }{{3, usualRounds}, {2, fewestRounds}} {
		if try.points >= len(points) {
			continue
		}
		chosen := spanning(points, try.points)
		cost := price(chosen, try.rounds)
		if cost.GPUHours <= limit {
			return ProofPlan{Proof: IDs(chosen), Cost: cost, Fits: true}
		}
		if cost.GPUHours < least.GPUHours {
			least = cost
		}
	}
	return ProofPlan{Cost: least}
}

// spanning picks n points spread evenly from the lightest load to the heaviest.
func spanning(points []Point, n int) []Point {
	byLoad := slices.SortedFunc(slices.Values(points), func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.Conc, b.Conc), cmp.Compare(a.Rate, b.Rate), ComparePoints(a, b))
	})
	chosen := make([]Point, n)
	for i := range chosen {
		chosen[i] = byLoad[i*(len(byLoad)-1)/(n-1)]
	}
	return chosen
}

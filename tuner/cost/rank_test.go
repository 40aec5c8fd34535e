package cost_test

import (
	"testing"
	"time"

	"nightjar/internal/test/tunertest"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
)

func TestRankGoesByGainForCostAndStarvesNobody(t *testing.T) {
	const day = 24 * time.Hour
	proposal := func(key tuner.Key, price policies.GPUHours, idle time.Duration) cost.Proposal {
		return cost.Proposal{Recipes: []tuner.Recipe{{Key: key}}, Change: tunertest.Setting("a=1"), Cost: price, Idle: idle, Attempted: true}
	}
	for idle, want := range map[time.Duration]string{day: "cheap middling dear ", 31 * day: "dear cheap middling "} {
		got := ""
		for _, p := range cost.Rank([]cost.Proposal{proposal("dear", 500, idle), proposal("cheap", 1, day), proposal("middling", 10, day)}) {
			got += string(p.Recipes[0].Key) + " "
		}
		if got != want {
			t.Errorf("with the dear one idle for %v, got %s", idle, got)
		}
	}
}

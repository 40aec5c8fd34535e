package attempt

import (
	"nightjar/internal/list"
	"nightjar/store"
)

// Blocked has the attempt wait for, or yield to, another that holds one of its recipes.
func (a *Attempt) Blocked() bool {
	if !a.Proposing() {
		return false
	}
	for _, other := range a.World.Live {
		holds := len(other.Subjects) > 0 || other.ID < a.ID && other.State != store.Proposed
		if other == a || !holds || !other.Proposing() || !list.Overlap(other.Recipes(), a.Recipes()) {
			continue
		}
		switch {
		case other.State == store.InReview || other.State == store.Judged && other.Idle:
			a.Close(store.ReasonDuplicate, "Attempt %s already awaits a decision on this recipe.", other.ID)
		case len(a.Subjects) > 0 && len(other.Subjects) > 0 && a.ID < other.ID && other.State == store.Preflight:
			continue // each reached the other's recipe through a shared file; the older goes first
		default:
			a.Owed = a.By != ""
			a.Wait("Waiting for attempt %s, which holds the recipe", other.ID)
		}
		return true
	}
	return false
}

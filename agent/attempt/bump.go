package attempt

import (
	"fmt"
	"slices"

	"nightjar/store"
	"nightjar/tuner"
)

// A change that moves the image and also tunes flags is proved in two trials, so that
// neither hides behind the other: the bump against the base, then the flags against the bump.

// firstCandidate returns the candidate that a change begins with, or nil for an empty change.
func firstCandidate(recipes []tuner.Recipe, asked tuner.Change) *store.Pending {
	if asked.Empty() {
		return nil
	}
	bumps := slices.ContainsFunc(recipes, func(r tuner.Recipe) bool { return asked.Image != "" && asked.Image != r.Image })
	if tuning, move := splitChange(asked); bumps && !tuning.Empty() && asked.New == nil {
		return &store.Pending{Change: move, Deferred: tuning, Origin: store.FromRequest}
	}
	return &store.Pending{Change: asked, Origin: store.FromRequest}
}

// splitChange parts the values that a change tunes from the move to an image, with what that renames and removes.
func splitChange(c tuner.Change) (tuning, move tuner.Change) {
	tuning = tuner.Change{Set: c.Set, Env: c.Env, When: c.When, Parts: c.Parts, Rows: c.Rows}
	move = tuner.Change{Image: c.Image, Rename: c.Rename, Unset: c.Unset, UnsetEnv: c.UnsetEnv}
	return tuning, move
}

// isBump reports whether a candidate differs from its control in the image.
func isBump(c store.Pending) bool { return c.Over == 0 && c.Change.Image != "" && c.Change.New == nil }

// tryDeferred sets the flags that waited for a bump against it, now that it has passed.
func (a *Attempt) tryDeferred() {
	c := a.Latest()
	a.tryNext(store.Pending{
		Change:   c.Change.With(c.Deferred),
		Origin:   store.FromDeferred,
		Deferred: c.Deferred,
		Over:     len(a.Candidates),
		Note:     "The image passed, so its tuning flags are now judged against it.",
	})
}

// lose ends the newest candidate. Where that was tuning flags on a proven
// bump, the bump goes on alone; otherwise the attempt bisects or closes.
func (a *Attempt) lose(reason store.Reason, format string, args ...any) {
	over := 0
	if a.Next != nil {
		over = a.Next.Over
	} else if c := a.Latest(); c != nil {
		over = c.Over
	}
	if over == 0 {
		if ending := (store.Ending{State: store.Closed, Reason: reason, Detail: fmt.Sprintf(format, args...)}); !a.bisectLoss(ending) {
			a.end(ending)
		}
		return
	}
	bump := a.Candidates[over-1]
	bump.Origin = store.FromBumpAlone
	bump.Deferred = tuner.Change{}
	bump.Note = "The tuning flags are dropped. " + fmt.Sprintf(format, args...)
	a.Candidates = append(a.Candidates, bump)
	a.Next = nil
	for i, accepted := range a.Accepted {
		if accepted.Candidate == over {
			a.Accepted[i].Candidate = len(a.Candidates)
		}
	}
	a.StopJobs()
	a.Move(store.Judged, "%s", bump.Note)
}

// Remeasure starts again from the first trial, since a recipe has changed on the base branch.
func (a *Attempt) Remeasure() {
	c := a.Latest()
	next := store.Pending{Change: c.Change, Deferred: c.Deferred, Origin: store.FromNewBase}
	next.Note = "The recipe changed in " + a.BaseBranch + ", so the change is measured again."
	if c.Over > 0 {
		next.Change = a.Candidates[c.Over-1].Change
	}
	a.tryNext(next)
}

package attempt

import (
	"fmt"
	"slices"

	"nightjar/store"
)

// Moves is the table of states, each with those that it may move to. The
// diagram in docs/operations.md is tested against it.
var Moves = map[store.State][]store.State{
	store.Proposed: {store.Preflight, store.Cleanup},
	// A proven bump is judged again, alone, if its tuning flags cannot be made.
	store.Preflight: {store.Baseline, store.Judged, store.Cleanup},
	// A way back to preflight is a new candidate: a search's winner, a repair,
	// a narrowed change, a bump's tuning flags, or the same change on a changed recipe.
	store.Baseline:  {store.Searching, store.Measuring, store.Preflight, store.Judged, store.Cleanup},
	store.Searching: {store.Preflight, store.Cleanup},
	store.Measuring: {store.Judged, store.Preflight, store.Cleanup},
	store.Judged:    {store.InReview, store.Preflight, store.Cleanup},
	store.InReview:  {store.Preflight, store.Judged, store.Cleanup},
	store.Cleanup:   {store.Merged, store.Checked, store.Closed},
	// Someone may merge the pull request of a cancelled attempt while the forge refuses to close it.
	store.Closed: {store.Merged},
}

// enter is the one place where a state changes. A move that is not in the table is a bug.
func (a *Attempt) enter(to store.State) {
	if to != a.State && !slices.Contains(Moves[a.State], to) {
		panic(fmt.Sprintf("an attempt cannot move from %s to %s", a.State, to))
	}
	a.State = to
	a.Progress()
}

// Move enters a state, and says what the attempt does there.
func (a *Attempt) Move(to store.State, format string, args ...any) {
	a.enter(to)
	a.Announce(fmt.Sprintf(format, args...))
}

// Close begins the cleanup of an attempt that leads to no merge.
func (a *Attempt) Close(reason store.Reason, format string, args ...any) {
	a.end(store.Ending{State: store.Closed, Reason: reason, Detail: fmt.Sprintf(format, args...)})
}

// Finish begins the cleanup of an attempt that did what it set out to do.
func (a *Attempt) Finish(state store.State, format string, args ...any) {
	a.end(store.Ending{State: state, Detail: fmt.Sprintf(format, args...)})
}

// end keeps the first ending that an attempt is given. Its jobs stop at once, whatever the forge does.
func (a *Attempt) end(e store.Ending) {
	if a.Ending != nil {
		return
	}
	e.Stage = store.StageAnnounce
	a.Ending = &e
	a.Left = store.Progress{}
	a.StopJobs()
	a.enter(store.Cleanup)
}

// CleanedUp enters the state that the ending names, and keeps what the attempt taught.
func (a *Attempt) CleanedUp() {
	if e := a.Ending; e.Reason != "" {
		a.Move(e.State, "Closed as %s: %s", e.Reason, e.Detail)
	} else {
		a.Move(e.State, "%s", e.Detail)
	}
	a.rememberEnding()
}

// HandToReviewers notes that the pull request is ready, and that its change is worth trying on siblings.
func (a *Attempt) HandToReviewers(format string, args ...any) {
	a.Move(store.InReview, format, args...)
	a.rememberWin()
}

// tryNext sends the attempt back to preflight with a new candidate.
func (a *Attempt) tryNext(p store.Pending) {
	a.Next = &p
	a.StopJobs()
	a.Move(store.Preflight, "Next candidate: %s. %s", p.Change, p.Note)
}

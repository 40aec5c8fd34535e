package store

// Kind says what an attempt sets out to do.
type Kind string

// The kinds.
const (
	KindChange      Kind = "change"      // prove a given change
	KindSearch      Kind = "search"      // find a change, then prove it
	KindCheck       Kind = "check"       // judge someone else's pull request
	KindBisect      Kind = "bisect"      // find the image that brought a harm, then prove the last good one
	KindCalibration Kind = "calibration" // measure the control against itself
)

// Proposes reports whether the kind leads to a pull request of Nightjar's.
func (k Kind) Proposes() bool { return k == KindChange || k == KindSearch || k == KindBisect }

// State is how far an attempt has come.
type State string

// The states, in their usual order.
const (
	Proposed  State = "proposed"
	Preflight State = "preflight"
	Baseline  State = "baseline"
	Searching State = "searching"
	Measuring State = "measuring"
	Judged    State = "judged"
	InReview  State = "in-review"
	Cleanup   State = "cleanup"
	Merged    State = "merged"
	Checked   State = "checked"
	Closed    State = "closed"
)

// Finished reports whether the attempt is over.
func (s State) Finished() bool { return s == Merged || s == Checked || s == Closed }

// Working reports whether the attempt has been admitted and has no verdict yet.
func (s State) Working() bool {
	return s == Preflight || s == Baseline || s == Searching || s == Measuring
}

// Reason says why an attempt closed.
type Reason string

// The reasons.
const (
	ReasonRegressed           Reason = "regressed"
	ReasonNoGain              Reason = "no-gain"
	ReasonInconclusive        Reason = "inconclusive"
	ReasonAccuracyRegressed   Reason = "accuracy-regressed"
	ReasonPointMismatch       Reason = "baseline-point-mismatch"
	ReasonBaselineDrift       Reason = "baseline-drift"
	ReasonBaselineUnavailable Reason = "baseline-unavailable"
	ReasonImageUnavailable    Reason = "image-unavailable"
	ReasonIncompatible        Reason = "incompatible"
	ReasonEditRefused         Reason = "edit-refused"
	ReasonInfrastructure      Reason = "infrastructure"
	ReasonBudgetExhausted     Reason = "budget-exhausted"
	ReasonSuperseded          Reason = "superseded"
	ReasonDuplicate           Reason = "duplicate"
	ReasonExpired             Reason = "expired"
	ReasonCancelled           Reason = "cancelled"
	ReasonClosedByMaintainer  Reason = "closed-by-maintainer"
)

// Transient reports whether the cause lies outside the change, so that the
// change comes back by itself after a pause.
func (r Reason) Transient() bool {
	switch r {
	case ReasonPointMismatch, ReasonBaselineDrift, ReasonBaselineUnavailable, ReasonImageUnavailable,
		ReasonInfrastructure, ReasonSuperseded, ReasonDuplicate:
		return true
	default:
		return false
	}
}

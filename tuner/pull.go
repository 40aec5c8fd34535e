package tuner

// PullState is how a pull request stands.
type PullState string

// The states.
const (
	PullDraft  PullState = "draft"
	PullOpen   PullState = "open"
	PullClosed PullState = "closed"
	PullMerged PullState = "merged"
)

// Live reports whether the pull request still awaits a decision.
func (s PullState) Live() bool { return s == PullDraft || s == PullOpen }

package tuner

import (
	"time"

	"nightjar/policies"
)

// Commit is the full name of a git commit.
type Commit string

// Arm is one side of a comparison.
type Arm string

// The arms.
const (
	Control   Arm = "control"
	Candidate Arm = "candidate"
)

// Purpose says why a job runs. Only proof counts toward a verdict.
type Purpose string

// The purposes.
const (
	ForBaseline Purpose = "baseline"
	ForCanary   Purpose = "canary" // both arms at one point, to see whose fault a failure was
	ForSearch   Purpose = "search"
	ForProof    Purpose = "proof"
	// A bisection probes images, and then confirms a pair of them.
	ForBisection    Purpose = "bisection"
	ForConfirmation Purpose = "confirmation"
	ForRange        Purpose = "range" // the points that only one arm has
)

// JobKey names a job among those of every store. It holds only lower-case
// letters, digits and hyphens, so it is safe in a path, a branch and a title.
type JobKey string

// Job is what a runner is asked to do: launches, in order, on one node where
// the runner allows. A round is one job.
type Job struct {
	Key      JobKey   `json:"key"`
	Purpose  Purpose  `json:"purpose"`
	Recipe   Recipe   `json:"recipe"` // as the control has it
	Launches []Launch `json:"launches"`

	// Fork says that the candidate is an outsider's commit, which is approved for this job and nothing else.
	Fork bool `json:"fork,omitempty"`

	// InTurn says that the first launch is the canary of the rest, which must not start beside it.
	InTurn bool `json:"in_turn,omitempty"`
	// Cutoff, if set, ends the job once its first launch falls short.
	Cutoff *Cutoff `json:"cutoff,omitempty"`

	// Seed picks the requests. Every launch of the job sends the same ones.
	Seed uint64 `json:"seed"`
	// Limits are the latencies within which a request counts as goodput.
	Limits map[policies.Metric]time.Duration `json:"limits,omitempty"`
	// Capacity asks for the capacity of each point's curve too, under those limits.
	Capacity bool `json:"capacity,omitempty"`
	// Estimate is how long the job should run once it has its GPUs.
	Estimate time.Duration `json:"estimate,omitempty"`
	// Limit, if set, is the most GPU time that the job may have, even if nobody is left to cancel it.
	Limit policies.GPUHours `json:"limit,omitempty"`
	// Deadline, if set, is when the job must stop even if nobody cancels it.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Launch is one fresh start of one arm.
type Launch struct {
	Arm    Arm     `json:"arm"`
	Commit Commit  `json:"commit"`
	Image  string  `json:"image,omitempty"` // the recipe's at that commit
	Points []Point `json:"points"`
	// Recipe is set where the arm runs another recipe than the job's, or other points. It has no settings.
	Recipe *Recipe `json:"recipe,omitempty"`
	// Requests shortens some points to a number of requests. It is for those that the
	// recipe Shortens, on a runner with that trait. The rest run at full length.
	Requests map[PointID]int `json:"requests,omitempty"`
	// Brief shortens the agentic points, on a runner that Screens.
	Brief bool `json:"brief,omitempty"`
	// Smoke asks for Outputs, which only a serve recipe can give.
	Smoke bool `json:"smoke,omitempty"`
	// Eval asks for those, and for the recipe's accuracy evaluation too.
	Eval bool `json:"eval,omitempty"`
}

// RecipeOf returns the recipe that one of the job's launches runs.
func (j Job) RecipeOf(l Launch) Recipe {
	if l.Recipe != nil {
		return *l.Recipe
	}
	return j.Recipe
}

// JobState is how far a job has come.
type JobState string

// The states. A job is Ended only once nothing of it still runs.
const (
	Absent  JobState = "absent"
	Queued  JobState = "queued"
	Running JobState = "running"
	Ended   JobState = "ended"
)

// JobStatus is a runner's account of a job.
type JobStatus struct {
	State JobState `json:"state"`
	// Launches holds results so far, in the job's order. An ended job has one
	// for each launch, with a Failure wherever something asked for is lacking.
	Launches []LaunchResult    `json:"launches,omitempty"`
	Cost     policies.GPUHours `json:"cost"` // allocated so far
	// Committed estimates the cost once the reruns under way have ended. It is zero without any.
	Committed policies.GPUHours `json:"committed,omitempty"`
}

// Due returns what the budget must hold for the job.
func (s JobStatus) Due() policies.GPUHours { return max(s.Cost, s.Committed) }

// LaunchResult is what one launch gave.
type LaunchResult struct {
	Measurements []Measurement `json:"measurements,omitempty"`
	Scores       []Score       `json:"scores,omitempty"`
	Outputs      []string      `json:"outputs,omitempty"` // greedy answers to the fixed smoke prompts
	Failure      *Failure      `json:"failure,omitempty"`
	Warnings     []string      `json:"warnings,omitempty"`

	Node     string    `json:"node,omitempty"`
	Hardware Hardware  `json:"hardware,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Log      string    `json:"log,omitempty"`   // the file that keeps the launch's log
	Links    []Link    `json:"links,omitempty"` // the run's page first
}

// Link is a page about a run.
type Link struct {
	Title string `json:"title"`
	URL   string `json:"url"`
}

// FailureKind is what a runner saw go wrong. The cause is read from the log.
type FailureKind string

// The kinds.
const (
	NoStart        FailureKind = "no-start"       // the server exited before it was ready
	Crashed        FailureKind = "crashed"        // the server, script or evaluation died
	TimedOut       FailureKind = "timed-out"      // it hung
	BadResult      FailureKind = "bad-result"     // no usable result came back
	Infrastructure FailureKind = "infrastructure" // a fault that is no arm's doing
	Interrupted    FailureKind = "interrupted"    // cancelled, or stopped at its deadline
	Skipped        FailureKind = "skipped"        // not run, since an earlier launch failed
)

// Failure says why a launch lacks results. It holds no secret.
type Failure struct {
	Kind    FailureKind `json:"kind"`
	Detail  string      `json:"detail"`            // one sentence
	Point   PointID     `json:"point,omitempty"`   // where it struck, if at one point
	Excerpt string      `json:"excerpt,omitempty"` // the log's first errors and its end, at most 16 KiB
}

package store

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
	"nightjar/tuner/stat"
)

// ID numbers an attempt within its store.
type ID int

func (id ID) String() string { return strconv.Itoa(int(id)) }

// Attempt is the work toward one pull request.
type Attempt struct {
	ID ID `json:"id"`
	// Token is random. It keeps branch names and job keys apart from those of
	// another store, or of this one before a backup was restored.
	Token string       `json:"token"`
	Kind  Kind         `json:"kind"`
	Keys  []tuner.Key  `json:"keys"`           // the recipes asked for
	Asked tuner.Change `json:"asked,omitzero"` // before any migration, repair or narrowing
	By    string       `json:"by,omitempty"`   // who asked; empty if a night proposed it
	Why   []string     `json:"why,omitempty"`  // why a night proposed it
	// Fingerprints are those of the recipes when the attempt was last pinned.
	Fingerprints map[tuner.Key]string `json:"fingerprints,omitempty"`

	RetryOf   ID      `json:"retry_of,omitempty"`
	RetriedAs ID      `json:"retried_as,omitempty"`
	Night     NightID `json:"night,omitempty"` // the latest that took it on

	State    State     `json:"state"`
	Activity string    `json:"activity,omitempty"` // what it is doing or waiting for
	Starved  bool      `json:"starved,omitempty"`  // what it waits for is budget
	Left     Progress  `json:"left,omitzero"`
	Created  time.Time `json:"created"`
	Moved    time.Time `json:"moved"` // its last change of state, or end of a job
	Ending   *Ending   `json:"ending,omitempty"`

	BaseBranch string       `json:"base_branch,omitempty"`
	Base       tuner.Commit `json:"base,omitempty"`
	Head       tuner.Commit `json:"head,omitempty"` // someone else's commit, which a check judges
	// From, if set, stands in for the base branch of a check.
	From       tuner.Commit `json:"from,omitempty"`
	Subjects   []Subject    `json:"subjects,omitempty"`
	Search     *Search      `json:"search,omitempty"`
	Next       *Pending     `json:"next,omitempty"` // the candidate that preflight is to make
	Candidates []Candidate  `json:"candidates,omitempty"`
	Bisections []Bisection  `json:"bisections,omitempty"`
	Pull       *Pull        `json:"pull,omitempty"`

	// Owed says that a person asked for it, and a pause or another attempt has held it up.
	Owed bool `json:"owed,omitempty"`
	// RetiredPulls counts the pull requests that it has given up before this one.
	RetiredPulls int  `json:"retired_pulls,omitempty"`
	NoDrafts     bool `json:"no_drafts,omitempty"` // the forge has refused a draft
	Swept        bool `json:"swept,omitempty"`     // the repository's own sweep must be paid for too
	// RivalsUnknown says that the forge could not be asked whether another pull request is open on the recipes.
	RivalsUnknown bool `json:"rivals_unknown,omitempty"`

	// Dismissed says that a person chose not to accept the drift that closed it.
	Dismissed bool `json:"dismissed,omitempty"`

	Accepted []Acceptance `json:"accepted,omitempty"`
	Models   []string     `json:"models,omitempty"` // LLMs whose advice it took into account

	Cost         policies.GPUHours `json:"cost"`
	GPUPrice     policies.Price    `json:"gpu_price,omitempty"` // as set when it last measured
	Measurements int               `json:"measurements"`
	Faults       int               `json:"faults,omitempty"`    // infrastructure faults in a row
	NotBefore    time.Time         `json:"not_before,omitzero"` // for its next job
	Trouble      *Trouble          `json:"trouble,omitempty"`
}

// Progress estimates the work that remains until a verdict.
type Progress struct {
	Measurements int       `json:"measurements,omitempty"`
	Until        time.Time `json:"until,omitzero"`
}

// Trouble is an error that keeps a step from finishing.
type Trouble struct {
	Error string `json:"error"`
	Times int    `json:"times"` // in a row
}

// Ending is how an attempt ends, and how far its cleanup has come.
type Ending struct {
	State   State        `json:"state"` // the finished state that cleanup leads to
	Reason  Reason       `json:"reason,omitempty"`
	Detail  string       `json:"detail"` // one sentence
	Stage   CleanupStage `json:"stage"`
	Log     string       `json:"log,omitempty"` // of the launch whose failure ended it
	Excerpt string       `json:"excerpt,omitempty"`
}

// Excerpt returns what may be shown of the log of the launch whose failure ended an attempt.
func (a *Attempt) Excerpt() string {
	switch {
	case a.Ending == nil || a.Ending.Excerpt == "":
		return ""
	case slices.ContainsFunc(a.Subjects, func(s Subject) bool { return s.Recipe.Private() }):
		return "The log is not quoted, since it may hold a dataset's prompts."
	}
	return a.Ending.Excerpt
}

// CleanupStage is the next thing that cleanup does.
type CleanupStage string

// The stages, in order. An attempt is finished from StageDeleteBranch on,
// since a branch that cannot be deleted never blocks closing.
const (
	StageAnnounce     CleanupStage = "announce"
	StageUnlabel      CleanupStage = "unlabel"
	StageStopRuns     CleanupStage = "stop-runs"
	StageAwaitRuns    CleanupStage = "await-runs"
	StageClose        CleanupStage = "close"
	StageDeleteBranch CleanupStage = "delete-branch"
	StageDone         CleanupStage = "done"
)

// Subject is one recipe of an attempt, as the pinned base has it.
type Subject struct {
	Recipe   tuner.Recipe   `json:"recipe"`
	Official tuner.Official `json:"official"`
	Baseline judge.Baseline `json:"baseline"`
	Controls int            `json:"controls,omitempty"` // launches that Baseline rests on
	Noise    stat.Noise     `json:"noise"`              // as known before this attempt
	Timing   cost.Timing    `json:"timing"`
}

// Search is the state of a search that its jobs do not hold.
type Search struct {
	Knobs     []knobs.Knob   `json:"knobs"`
	Hints     []tuner.Change `json:"hints,omitempty"`
	Lost      []tuner.Change `json:"lost,omitempty"`
	Vetoed    []tuner.Change `json:"vetoed,omitempty"`     // closed by a maintainer
	History   []string       `json:"history,omitempty"`    // for the advisor, until it has been asked
	Budget    int            `json:"budget"`               // measurements
	Panel     int            `json:"panel,omitempty"`      // the points of one launch; 0 until their cost is known
	Short     bool           `json:"short,omitempty"`      // whether its probes are shortened
	RunnersUp []tuner.Change `json:"runners_up,omitempty"` // those yet to be tried
	Wide      bool           `json:"wide,omitempty"`
	Refused   []search.Probe `json:"refused,omitempty"` // probes that could not be made
	Why       string         `json:"why,omitempty"`     // how it ended
	Worth     []search.Worth `json:"worth,omitempty"`   // of each value, once it has ended
}

// Override names what a person can accept.
type Override string

// The overrides.
const (
	AcceptDrift    Override = "baseline-drift"
	AcceptMixed    Override = "mixed"
	AcceptSweep    Override = "sweep"
	AcceptAccuracy Override = "accuracy"
)

// Acceptance records that a person overrode a check.
type Acceptance struct {
	What Override  `json:"what"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	// Candidate counts the candidates that there were then.
	Candidate int `json:"candidate"`
}

// Accepts reports whether a person has overridden a check. Only an accepted
// drift carries over to a later candidate.
func (a *Attempt) Accepts(what Override) bool {
	for _, ok := range a.Accepted {
		if ok.What == what && (what == AcceptDrift || ok.Candidate == len(a.Candidates)) {
			return true
		}
	}
	return false
}

// Cleared reports whether the latest candidate passed, or a person has accepted all that kept it from passing.
func (a *Attempt) Cleared() bool {
	c := a.Latest()
	return c != nil && (c.MeetsGoal() || a.Accepts(AcceptMixed)) && (c.Doubted() == nil || a.Accepts(AcceptAccuracy))
}

// Latest returns the newest candidate, or nil.
func (a *Attempt) Latest() *Candidate {
	if len(a.Candidates) == 0 {
		return nil
	}
	return &a.Candidates[len(a.Candidates)-1]
}

// Subject returns one of the attempt's recipes, or nil.
func (a *Attempt) Subject(key tuner.Key) *Subject {
	for i := range a.Subjects {
		if a.Subjects[i].Recipe.Key == key {
			return &a.Subjects[i]
		}
	}
	return nil
}

// Recipes lists the recipes asked for, and those that share a file with them.
func (a *Attempt) Recipes() []tuner.Key {
	if len(a.Subjects) == 0 {
		return a.Keys
	}
	keys := make([]tuner.Key, len(a.Subjects))
	for i, s := range a.Subjects {
		keys[i] = s.Recipe.Key
	}
	return keys
}

// Change returns the change that the attempt now stands for.
func (a *Attempt) Change() tuner.Change {
	if c := a.Latest(); c != nil {
		return c.Change
	}
	return a.Asked
}

// Live reports whether the attempt still needs steps.
func (a *Attempt) Live() bool { return a.Ending == nil || a.Ending.Stage != StageDone }

// Proposing reports whether the attempt is unfinished and leads to a pull request. It then holds its recipes.
func (a *Attempt) Proposing() bool { return a.Kind.Proposes() && !a.State.Finished() }

var notInBranch = regexp.MustCompile(`[^A-Za-z0-9.]+|\.{2,}`)

// BranchName returns the branch that its pull request has, or will have.
func (a *Attempt) BranchName() string {
	switch {
	case a.Pull != nil:
		return a.Pull.Branch
	case len(a.Keys) == 0:
		return ""
	}
	name := strings.Trim(notInBranch.ReplaceAllString(string(a.Keys[0]), "-"), "-.")
	name = "nightjar/" + name[:min(len(name), 80)] + "-" + a.Token
	if a.RetiredPulls > 0 {
		name += "-" + strconv.Itoa(a.RetiredPulls+1)
	}
	return name
}

package agent

import (
	"context"
	"errors"
	"io/fs"

	"nightjar/tuner"
)

// Runner runs jobs somewhere. No call waits for a benchmark. An error means
// "ask again"; a failed benchmark is a result.
type Runner interface {
	// Start is idempotent by the job's key, across restarts too.
	Start(context.Context, tuner.Job) error
	// Poll reports Absent for a job that Start has not fully submitted.
	Poll(context.Context, tuner.JobKey) (tuner.JobStatus, error)
	// Cancel asks a job to end; Poll confirms it. An absent or ended job is no error.
	Cancel(context.Context, tuner.JobKey) error
}

// Format reads and edits one kind of repository. It never writes.
type Format interface {
	// Read lists a recipe that it cannot understand with its problems; only a
	// tree that it cannot read at all is an error.
	Read(fs.FS) (Repository, error)
	// Edit applies a change to the given recipes and reads it back. What it
	// cannot do safely it refuses with an input.Error. Where the change is in
	// force already, it returns no files.
	Edit(tree fs.FS, keys []tuner.Key, change tuner.Change, link PullLink) (Edit, error)
	// Lint reports the faults that head has and base has not.
	Lint(base, head fs.FS, link PullLink) ([]Finding, error)
}

// Repository is what a format understood of a tree.
type Repository struct {
	Recipes     []tuner.Recipe // sorted by key
	Conventions Conventions
}

// Conventions are a repository's rules for pull requests.
type Conventions struct {
	SweepLabels  []string // those that start the repository's own sweep, the preferred one first
	DraftsSweep  bool     // whether that sweep runs on a draft
	ReuseCommand string   // the comment that, with a run's ID after it, publishes that sweep at merge
	Chinese      bool     // titles and bodies carry Simplified Chinese too
	Disclosure   bool     // bodies say which models were used, even if none was
	Cookbook     bool     // a new flag must be in the engine's cookbook before it merges
}

// PullLink names the pull request that an edit belongs to. Either field may be
// unknown; both are before the pull request exists.
type PullLink struct {
	Number int
	URL    string
}

// Edit is the outcome of a change.
type Edit struct {
	Files map[string][]byte // new contents by path
	Keys  []tuner.Key       // every recipe affected, sharers of a file included
}

// Rule names a lint rule.
type Rule string

// RuleChangelogLink is the one rule that a change cannot meet before it has a pull request.
const RuleChangelogLink Rule = "changelog-link"

// Finding is one fault that lint found.
type Finding struct {
	Rule    Rule   `json:"rule"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Officials serves published results. A recipe with none is no error: it gets
// no rows, and a note that says why. An error means "ask again".
type Officials interface {
	Results(context.Context, tuner.Recipe) (tuner.Official, error)
}

// Registry looks up container images. An empty arch means any.
type Registry interface {
	// Next never reports a failed lookup as "no newer image".
	Next(ctx context.Context, image, arch string) (Bump, error)
	// Check returns an error that wraps ErrNoImage if the registry says that
	// the image does not exist for arch. Any other error means "ask again".
	Check(ctx context.Context, image, arch string) error
}

// ErrNoImage means that an image is known not to exist.
var ErrNoImage = errors.New("no such image")

// Bump is the image to move to.
type Bump struct {
	Image     string   // pinned by digest; empty if there is none
	Reason    string   // why this one, or why none
	Behind    int      // how many eligible versions are newer than the current one
	Fallbacks []string // eligible images between the two, newest first
}

// Advisor suggests changes. What it returns passes the same checks as any
// other change, and the night goes on without it if it fails.
type Advisor interface {
	Advise(context.Context, Question) (Advice, error)
}

// Question asks for changes worth measuring or, if Failure is set, for a repair.
type Question struct {
	Recipe  tuner.Recipe
	History []string // what has been tried on the recipe, a line each
	Change  tuner.Change
	Failure *tuner.Failure
	Tokens  int // the most that the answer may cost
}

// Advice is an advisor's answer. Tokens is set even beside an error.
type Advice struct {
	Changes []tuner.Change
	Model   string // as the server names it
	Tokens  int
	// Warnings say what the advisor had to do without, such as release notes.
	Warnings []string
}

package seam

import (
	"fmt"
	"io/fs"

	"nightjar/tuner"
)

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
	OwnHarness   bool     // its own workflow measures its recipes, at the loads that they list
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

func (f Finding) String() string {
	return fmt.Sprintf("%s:%d: %s (%s)", f.File, f.Line, f.Message, f.Rule)
}

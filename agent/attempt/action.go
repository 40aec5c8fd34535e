package attempt

import (
	"time"

	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

// Action is something that only the loop can do for an attempt.
type Action interface{ action() }

func (Admit) action()   {}
func (Prepare) action() {}
func (Probe) action()   {}
func (Consult) action() {}
func (Run) action()     {}
func (Sleep) action()   {}
func (Review) action()  {}

// Admit asks for a place in the night.
type Admit struct{}

// Run asks for a job on one of the attempt's recipes.
type Run struct {
	Subject *store.Subject
	Job     *store.Job
	Why     string // logged once the job is submitted, if set
}

// Sleep asks to decide again at a time.
type Sleep struct{ Until time.Time }

// Review hands a judged candidate to the pull request.
type Review struct {
	// Hold, if set, says why it stays a draft until a person accepts it.
	Hold string
}

// Consult asks the advisor. Advised takes the answer.
type Consult struct{ Question seam.Question }

// Workspace is where an attempt's commits are made.
type Workspace struct {
	Keys    []tuner.Key
	Base    tuner.Commit // as pinned; empty before the first preflight
	Owner   string       // keeps the commits in the clone
	Created time.Time    // their date, so that making one again gives the same commit
}

func (a *Attempt) workspace() Workspace {
	return Workspace{Keys: a.Keys, Base: a.Base, Owner: a.Token, Created: a.Created}
}

// Prepare asks for all that a trial needs and that costs no GPU time. Prepared takes the answer.
type Prepare struct {
	Workspace
	Repin    bool        // take the newest base
	Enrolled []tuner.Key // the recipes of Base whose official results are known

	// Change, unless empty, is to be made on the base, committed and linted.
	Change     tuner.Change
	CheckImage bool
	// Head, if set, is someone else's commit. The base is then the commit of Branch that it grew from.
	Head   tuner.Commit
	Branch string
	From   tuner.Commit // stands in for Branch, if set
	Link   seam.PullLink

	// Claim asks whether another pull request is open on the recipes.
	Claim bool
	// Survey asks for every recipe of the base, and for what has won on them.
	Survey bool
}

// Prepared is the answer to Prepare.
type Prepared struct {
	Branch   string
	Base     tuner.Commit
	Swept    bool           // whether the repository sweeps its pull requests itself
	Recipes  []tuner.Recipe // those asked for, as the base has them
	Subjects []Enrolment    // these, and those that share a file with them

	Change   tuner.Change // as migrated to its image
	Commit   tuner.Commit // empty if the base has the change already
	After    map[tuner.Key]tuner.Recipe
	Matches  []tuner.Match // of a Head: each recipe that it changes or adds
	Diff     string
	Cautions []string
	Digest   string // of the image, if the registry was asked
	Refusal  string // why the change cannot be made

	// Obstacle closes the attempt, whichever candidate it is at.
	Obstacle *store.Ending
	// RivalsUnknown says that the forge could not be asked about a Claim.
	RivalsUnknown bool

	Peers []tuner.Recipe
	Wins  []knobs.Win
	Idle  map[string][]knobs.Idle // by image
}

// Enrolment is a recipe with all that is known of it.
type Enrolment struct {
	Recipe   tuner.Recipe
	Official tuner.Official // unless it was enrolled before
	Memory   store.Memory
}

func (p Prepared) memory(key tuner.Key) store.Memory {
	for _, s := range p.Subjects {
		if s.Recipe.Key == key {
			return s.Memory
		}
	}
	return store.Memory{}
}

// Probe asks for a search's next step, with a commit for each change in it. Probed takes the answer.
type Probe struct {
	Workspace
	Search search.Search
}

// Probed is the answer to Probe.
type Probed struct {
	Step search.Step
	Made []Made // one for each of the step's probes
}

// Made is a probe's commit, or else why it cannot be made.
type Made struct {
	Commit  tuner.Commit
	Refusal string
}

// Package doctor tests whether a night could do its work: each credential,
// permission, registry, runner and official source that the settings name.
//
// It goes through the same parts that a night does. It runs no hook, starts no
// job, pushes no branch and never waits for the store.
package doctor

import (
	"cmp"
	"context"
	"os"
	"time"

	"nightjar/agent"
	"nightjar/agent/seam"
	"nightjar/internal/checklist"
	"nightjar/internal/redact"
	"nightjar/internal/runners/secrets"
	"nightjar/policies"
)

// Report is every check, in the order in which they ran.
type Report struct {
	OK     bool              `json:"ok"` // no check failed
	Checks []checklist.Check `json:"checks"`
}

// Setup is what is examined.
type Setup struct {
	Config   policies.Config
	Settings string // the file that Config came from; empty for the defaults
	// State returns the state folder, and Wire the parts of a night that uses it.
	State func(context.Context) (string, error)
	Wire  func(ctx context.Context, state string) (agent.Parts, error)
}

// exam is one run of the checks.
type exam struct {
	Setup
	checklist.List
	dir string // the state folder, once it is known
}

// Run makes the checks, and hands each one to each as soon as it is known.
func Run(ctx context.Context, s Setup, each func(checklist.Check)) Report {
	_, withheld := secrets.Withhold(os.Environ(), s.Config.SecretVariables())
	redactor := redact.New(append(withheld, redact.In(os.Environ())...))
	report := Report{OK: true}
	e := &exam{Setup: s, List: func(c checklist.Check) {
		c.Detail = redactor.Replace(c.Detail)
		c.Remedy = redactor.Replace(c.Remedy)
		report.OK = report.OK && c.Status != checklist.Failed
		report.Checks = append(report.Checks, c)
		each(c)
	}}
	e.Pass("settings", "%s; the schedule next fires at %s", cmp.Or(s.Settings, "the defaults, as there is no "+policies.FileName),
		s.Config.Schedule.Next(time.Now()).Local().Format("2006-01-02 15:04 MST"))
	if parts, ok := e.foundations(ctx); ok {
		base := e.base(ctx, parts)
		e.runner(ctx, parts.Runner, base)
		e.strays(ctx, parts)
		e.registries(ctx, parts.Registry, base.Recipes)
		e.official(ctx, parts.Officials, base.Recipes)
	} else {
		e.Skip("everything else",
			"the repository, the forge, the runner, registries and the official source wait for the above")
	}
	e.services(ctx)
	return report
}

// foundations checks what the parts of a night are built on, and builds them.
func (e *exam) foundations(ctx context.Context) (parts agent.Parts, ok bool) {
	if !e.git(ctx) || !e.checkout(ctx) {
		return parts, false
	}
	state, err := e.State(ctx)
	if err != nil {
		e.Fail("state folder", err, "name a folder that this user can write with --state")
		return parts, false
	}
	if !e.state(state) {
		return parts, false
	}
	e.dir = state
	e.store(state)
	if parts, err = e.Wire(ctx, state); err != nil {
		e.Fail("set-up", err, "correct repo, forge and tuning.knowledge in the settings")
	}
	return parts, err == nil
}

// runner has the runner make its own checks.
func (e *exam) runner(ctx context.Context, runner seam.Runner, base checklist.Base) {
	if examiner, ok := runner.(checklist.Examiner); ok {
		examiner.Examine(ctx, e.List, base)
	} else {
		e.Skip("runner", "it has no checks")
	}
}

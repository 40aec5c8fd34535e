// Package doctor tests whether a night could do its work: each credential,
// permission, registry, runner and official source that the settings name.
//
// It goes through the same parts that a night does. It runs no hook, starts no
// job, pushes no branch and never waits for the store.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"nightjar/agent"
	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/internal/runners/secrets"
	"nightjar/policies"
)

// Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Warning Status = "warning" // nights can run, but perhaps not as meant
	Failed  Status = "failed"  // nights cannot do what the settings ask
	Skipped Status = "skipped" // it depends on a check that failed
)

// Check is one test of the set-up.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy"` // never empty for a warning or a failure
}

// Report is every check, in the order in which they ran.
type Report struct {
	OK     bool    `json:"ok"` // no check failed
	Checks []Check `json:"checks"`
}

// Setup is what is examined.
type Setup struct {
	Config   policies.Config
	Settings string // the file that Config came from; empty for the defaults
	// State returns the state folder, and Wire the parts of a night that uses it.
	State func(context.Context) (string, error)
	Wire  func(ctx context.Context, state string) (agent.Parts, error)
}

// patience bounds each question to a program or a service.
const patience = 45 * time.Second

// exam is one run of the checks.
type exam struct {
	Setup
	report   Report
	each     func(Check)
	redactor *strings.Replacer
}

// Run makes the checks, and hands each one to each as soon as it is known.
func Run(ctx context.Context, s Setup, each func(Check)) Report {
	_, withheld := secrets.Withhold(os.Environ(), s.Config.SecretVariables())
	e := &exam{Setup: s, report: Report{OK: true}, each: each, redactor: secrets.Redactor(append(withheld, secrets.In(os.Environ())...))}
	e.pass("settings", "%s; the schedule next fires at %s", cmp.Or(s.Settings, "the defaults, as there is no "+policies.FileName),
		s.Config.Schedule.Next(time.Now()).Local().Format("2006-01-02 15:04 MST"))
	if parts, ok := e.foundations(ctx); ok {
		base := e.base(ctx, parts)
		e.runner(ctx, parts, base)
		e.registries(ctx, parts.Registry, base.recipes)
		e.official(ctx, parts.Officials, base.recipes)
	} else {
		e.skip("everything else", "the repository, the forge, the runner, registries and the official source wait for the above")
	}
	e.services(ctx)
	return e.report
}

// foundations checks what the parts of a night are built on, and builds them.
func (e *exam) foundations(ctx context.Context) (parts agent.Parts, ok bool) {
	if !e.git(ctx) || !e.checkout(ctx) {
		return parts, false
	}
	state, err := e.State(ctx)
	if err != nil {
		e.fail("state folder", err, "name a folder that this user can write with --state")
		return parts, false
	}
	if !e.state(state) {
		return parts, false
	}
	e.store(state)
	if parts, err = e.Wire(ctx, state); err != nil {
		e.fail("set-up", err, "correct repo, forge and tuning.knowledge in the settings")
	}
	return parts, err == nil
}

func (e *exam) add(c Check) {
	c.Detail, c.Remedy = e.redactor.Replace(c.Detail), e.redactor.Replace(c.Remedy)
	e.report.OK = e.report.OK && c.Status != Failed
	e.report.Checks = append(e.report.Checks, c)
	e.each(c)
}

func (e *exam) pass(name, format string, args ...any) {
	e.add(Check{Name: name, Status: OK, Detail: fmt.Sprintf(format, args...)})
}

func (e *exam) skip(name, why string)                      { e.add(Check{name, Skipped, why, ""}) }
func (e *exam) warn(name, detail, remedy string)           { e.add(Check{name, Warning, detail, remedy}) }
func (e *exam) refuse(name, detail, remedy string)         { e.add(Check{name, Failed, detail, remedy}) }
func (e *exam) fail(name string, err error, remedy string) { e.add(failure(name, err, remedy)) }

// failure takes the remedy from an input.Error, which brings its own.
func failure(name string, err error, remedy string) Check {
	if input.IsError(err) {
		return worded(name, err.Error(), remedy)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Check{name, Failed, "no answer in time: " + err.Error(), remedy}
	}
	return Check{name, Failed, err.Error(), remedy}
}

// worded splits a message of the form "problem; remedy". Libraries join
// errors with the same mark, but a remedy never begins with a capital.
func worded(name, message, otherwise string) Check {
	if i := strings.LastIndex(message, "; "); i >= 0 && strings.IndexFunc(message[i+2:], unicode.IsUpper) != 0 {
		return Check{name, Failed, message[:i], message[i+2:]}
	}
	return Check{name, Failed, message, otherwise}
}

// within asks one question, with patience.
func within[T any](ctx context.Context, ask func(context.Context) T) T {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return ask(ctx)
}

func some(names []string) string { return report.Few(names, 3) }

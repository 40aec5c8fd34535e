// Package checklist is how a part of a night tells nightjar doctor what it has
// tested of itself, and what it found.
package checklist

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode"

	"nightjar/internal/input"
	"nightjar/internal/report"
	"nightjar/tuner"
)

// Examiner is a runner that tests whether it could run a night's jobs. It runs
// no hook, starts no job and pushes no branch.
type Examiner interface {
	Examine(context.Context, List, Base)
}

// Base is the base commit. It is empty if that could not be read.
type Base struct {
	Tree    fs.FS
	Recipes []tuner.Recipe // those that nights may work on
}

// Patience bounds each question to a program or a service.
const Patience = 45 * time.Second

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

// List takes each check as soon as it is known.
type List func(Check)

// Add adds a check.
func (l List) Add(c Check) { l(c) }

// Pass adds one that found all well.
func (l List) Pass(name, format string, args ...any) {
	l(Check{Name: name, Status: OK, Detail: fmt.Sprintf(format, args...)})
}

// Skip adds one that could not be made.
func (l List) Skip(name, why string) { l(Check{name, Skipped, why, ""}) }

// Warn adds a Doubt.
func (l List) Warn(name, detail, remedy string) { l(Doubt(name, detail, remedy)) }

// Refuse adds a Refusal.
func (l List) Refuse(name, detail, remedy string) { l(Refusal(name, detail, remedy)) }

// Fail adds a Failure.
func (l List) Fail(name string, err error, remedy string) { l(Failure(name, err, remedy)) }

// Doubt is a check that ends in a warning.
func Doubt(name, detail, remedy string) Check { return Check{name, Warning, detail, remedy} }

// Refusal is a check that failed.
func Refusal(name, detail, remedy string) Check { return Check{name, Failed, detail, remedy} }

// Failure takes the remedy from an input.Error, which brings its own.
func Failure(name string, err error, remedy string) Check {
	if input.IsError(err) {
		return Worded(name, err.Error(), remedy)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Refusal(name, "no answer in time: "+err.Error(), remedy)
	}
	return Refusal(name, err.Error(), remedy)
}

// Worded splits a message of the form "problem; remedy". Libraries join
// errors with the same mark, but a remedy never begins with a capital.
func Worded(name, message, otherwise string) Check {
	if i := strings.LastIndex(message, "; "); i >= 0 && strings.IndexFunc(message[i+2:], unicode.IsUpper) != 0 {
		return Refusal(name, message[:i], message[i+2:])
	}
	return Refusal(name, message, otherwise)
}

// Within asks one question, with patience.
func Within[T any](ctx context.Context, ask func(context.Context) T) T {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return ask(ctx)
}

// Some names the first few of many.
func Some(names []string) string { return report.Few(names, 3) }

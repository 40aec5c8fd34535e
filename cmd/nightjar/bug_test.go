package main

import (
	"log/slog"
	"strings"
	"testing"
)

type panicking struct{}

func (panicking) Write([]byte) (int, error) { panic("a mistake") }

func TestAPanicInACommandIsReportedAsABug(t *testing.T) {
	t.Parallel()
	var said strings.Builder
	status := execute(t.Context(), []string{"version"}, panicking{}, &said)
	if status != 1 || !strings.Contains(said.String(), "a bug in Nightjar") || !strings.Contains(said.String(), "bug_test.go") {
		t.Errorf("exit status %d: %s", status, &said)
	}
}

func TestAPanicInAChoreIsLoggedAndTheDaemonGoesOn(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	d := &daemon{log: slog.New(slog.NewTextHandler(&log, nil))}
	if err := d.guard(func() error { panic("a mistake") }); err == nil || !strings.Contains(log.String(), "bug_test.go") {
		t.Errorf("%v; the log is %s", err, &log)
	}
}

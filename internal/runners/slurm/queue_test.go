package slurm

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"nightjar/policies"
)

func TestAListingThatAnotherJobOvertookIsNotReused(t *testing.T) {
	bin := t.TempDir()
	answers := filepath.Join(bin, "answers")
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(syscall.Mkfifo(answers, 0o600))
	must(os.WriteFile(filepath.Join(bin, "squeue"), []byte("#!/bin/sh\ncat \"${0%/*}/answers\"\n"), 0o700))
	must(os.WriteFile(filepath.Join(bin, "scancel"), []byte("#!/bin/sh\n"), 0o700))
	r := New(policies.Default(), t.TempDir(), nil, "")

	listed := make(chan error, 1)
	go func() {
		_, err := r.queue(t.Context(), time.Hour)
		listed <- err
	}()
	pipe, err := os.OpenFile(answers, os.O_WRONLY, 0) // returns once squeue is waiting
	must(err)
	must(r.cancel(t.Context(), "other"))
	must(pipe.Close())
	must(<-listed)

	must(os.Remove(answers))
	must(os.WriteFile(answers, []byte("nightjar-other|7|CANCELLED|0:01|None\n"), 0o600))
	if jobs, err := r.queue(t.Context(), time.Hour); err != nil || len(jobs["nightjar-other"]) != 1 {
		t.Errorf("the listing is %v: %v", jobs, err)
	}
}

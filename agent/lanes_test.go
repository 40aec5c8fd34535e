package agent_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

// downForge fails every call while it is down.
type downForge struct {
	seam.Forge
	seam.Community
	down bool
}

var errDown = errors.New("502 Bad Gateway")

func (f *downForge) Ensure(ctx context.Context, d seam.Desired) (seam.Pull, error) {
	if f.down {
		return seam.Pull{}, errDown
	}
	return f.Forge.Ensure(ctx, d)
}

func (f *downForge) OpenPulls(context.Context, string) ([]seam.Pull, error) {
	if f.down {
		return nil, errDown
	}
	return nil, nil
}

func (*downForge) Queued(context.Context, int) (bool, error) { return false, nil }

func (*downForge) Commands(context.Context, time.Time) ([]seam.Command, error) { return nil, nil }

func TestAForgeOutageDelaysOnlyThePullRequest(t *testing.T) {
	r := slotsRig(t, "pull_request: {flags: draft-first}", "a")
	forge := &downForge{Forge: r.Parts.Forge, down: true}
	r.Parts.Forge, r.Parts.Community = forge, forge
	r.Restart()
	id := r.Start(winning, "a").Attempt
	r.Pass(6 * time.Hour)
	if s := r.Expect(id, store.Judged, "").Attempt.Summary(); s.Verdict != tuner.Improved || !strings.Contains(s.Trouble, "502") {
		t.Fatalf("after six hours the verdict is %q, and the trouble %q", s.Verdict, s.Trouble)
	}
	jobs := len(r.Cluster.Runs)
	forge.down = false
	r.Pass(2 * time.Hour)
	if a := r.Expect(id, store.InReview, "").Attempt; a.Trouble != nil || len(r.Cluster.Runs) != jobs {
		t.Errorf("afterwards the trouble is %+v, and %d more jobs ran", a.Trouble, len(r.Cluster.Runs)-jobs)
	}
}

// firstJobFails cannot say how the first job stands.
type firstJobFails struct {
	seam.Runner
	first tuner.JobKey
}

func (f *firstJobFails) Poll(ctx context.Context, key tuner.JobKey) (tuner.JobStatus, error) {
	if f.first == "" {
		f.first = key
	}
	if key == f.first {
		return tuner.JobStatus{}, errDown
	}
	return f.Runner.Poll(ctx, key)
}

func TestOneJobsErrorDoesNotHideTheOthers(t *testing.T) {
	r := slotsRig(t, "", "a", "b")
	r.Parts.Runner = &firstJobFails{Runner: r.Cluster}
	r.Restart()
	id := r.Start(winning, "a", "b").Attempt
	r.Pass(6 * time.Hour)
	a := r.Attempt(id).Attempt
	if b := a.Latest().Trial("b"); !b.Passed() || a.Trouble == nil || !strings.HasPrefix(a.Trouble.Error, "job 1:") {
		t.Errorf("the second recipe stands at %+v, and the trouble is %+v", b.Judgement, a.Trouble)
	}
}

type panickingFormat struct{ seam.Format }

func (panickingFormat) Read(fs.FS) (seam.Repository, error) { panic("injected") }

func TestAPanicInPlanningOrACommandIsReportedAsABug(t *testing.T) {
	r := slotsRig(t, "", "a")
	r.Start(tuner.Change{})
	r.Parts.Format = func(fs.FS) seam.Format { return panickingFormat{} }
	r.Parts.Log = nil
	r.Restart()
	_, planning := r.Agent.Plan(t.Context(), nil)
	_, command := r.Agent.Submit(t.Context(), store.Request{Action: store.ActionRun})
	night := errors.New(strings.Join(r.Finish().Night.Notes, " "))
	for _, err := range []error{planning, command, night} {
		if err == nil || !strings.Contains(err.Error(), "a bug in Nightjar") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v, want a report of a bug", err)
		}
	}
}

func TestACommandWhoseCallerHasGoneDoesNothing(t *testing.T) {
	r := slotsRig(t, "", "a")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Agent.Submit(ctx, store.Request{Action: store.ActionPause})
	if paused, _ := r.Agent.Paused(); paused || !errors.Is(err, context.Canceled) {
		t.Errorf("paused is %t, and the error %v", paused, err)
	}
}

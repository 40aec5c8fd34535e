package agent_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/agent"
	"nightjar/agent/seam"
	"nightjar/internal/official"
	"nightjar/internal/runners/local"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/storetest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// logKeeper is a runner that notes which jobs it was told to forget.
type logKeeper struct {
	seam.Runner
	forgotten []tuner.JobKey
	broken    error
}

func (k *logKeeper) Forget(_ context.Context, key tuner.JobKey) error {
	if k.broken == nil {
		k.forgotten = append(k.forgotten, key)
	}
	return k.broken
}

func TestRetention_DropsLogsThenAttemptsAndSparesWhatIsOpenOrMerged(t *testing.T) {
	const day = 24 * time.Hour
	r := slotsRig(t, "retention: {logs: 2d, attempts: 5d}", "a", "b")
	keeper := &logKeeper{Runner: r.Cluster}
	r.Parts.Runner, r.Stride = keeper, day
	r.Restart()
	open, lost := r.Try(winning, "a"), r.Try(losing, "b")
	check := func(when string, attempts int, logsGone ...store.Evidence) {
		t.Helper()
		var want []tuner.JobKey
		for _, e := range logsGone {
			for _, j := range e.Jobs {
				want = append(want, j.Key)
			}
		}
		if got := len(r.Attempts()); got != attempts || !slices.Equal(keeper.forgotten, want) {
			t.Fatalf("%s: %d attempts, want %d; forgot %v, want %v", when, got, attempts, keeper.forgotten, want)
		}
	}
	r.Pass(day)
	check("after a day", 2)
	keeper.broken = errors.New("the disk is away")
	r.Pass(5 * day)
	check("while logs cannot be deleted", 2)
	keeper.broken = nil
	r.Restart()
	r.Pass(time.Hour)
	check("once they can", 1, lost)

	testenv.Git(t, r.Repo, "merge", "--quiet", open.Attempt.Pull.Branch)
	r.Pass(day)
	r.Expect(open.Attempt.ID, store.Merged, "")
	check("a day after the merge", 1, lost)
	r.Pass(6 * day)
	check("a week after the merge", 1, lost, open)
	if nights, err := r.Agent.Nights(0, 10); len(nights) != 0 || err != nil {
		t.Errorf("%d old nights are left (%v)", len(nights), err)
	}
	if next := r.Try(idle, "b").Attempt.ID; next != 3 {
		t.Errorf("the next attempt is %s; an ID must never come back", next)
	}
}

func TestRetention_WorksThroughABacklogAndZeroKeepsAll(t *testing.T) {
	t.Parallel()
	db, cfg := storetest.Open(t, t.TempDir()), policies.Default()
	var backlog []store.Evidence
	for range 230 {
		backlog = append(backlog, storetest.Story{Reason: store.ReasonCancelled, Points: []tuner.Point{{Conc: 1}}}.Evidence())
	}
	storetest.Night(t, db, storetest.Start, backlog...)
	now := storetest.Start.AddDate(2, 0, 0)
	for want, retention := range []policies.Retention{{}, cfg.Retention} {
		cfg.Retention, want = retention, 230*(1-want)
		a := agent.New(agent.Parts{Store: db, Config: cfg, Runner: local.New(cfg, t.TempDir(), nil, ""), Now: func() time.Time { return now }})
		for next := now; !next.After(now); {
			var err error
			if next, err = a.Tick(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if left, err := a.Attempts(store.Query{}); len(left) != want || err != nil {
			t.Errorf("with %+v, %d attempts are left (%v), want %d", retention, len(left), err, want)
		}
	}
}

func TestRetention_TidiesTheCloneAroundWhatIsOpen(t *testing.T) {
	r := slotsRig(t, "retention: {clone: 2h}\nschedule: 0 0 1 1 *", "a", "b")
	open, lost := r.Try(winning, "a").Attempt, r.Try(losing, "b").Attempt
	clone := filepath.Join(r.State, "clone")
	testenv.Git(t, clone, "update-ref", "refs/fetched/pull/7/head", string(lost.Latest().Commit))
	// Git goes by the real clock, so the objects are made to look old.
	if out, err := exec.Command("find", filepath.Join(clone, "objects"), "-type", "f", "-exec", "touch", "-t", "202001010000", "{}", "+").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r.Parts.Scheduled = true
	r.Restart()
	r.Pass(3 * time.Hour)
	objects := testenv.Git(t, clone, "cat-file", "--batch-all-objects", "--batch-check")
	if strings.Contains(objects, string(lost.Latest().Commit)) || !strings.Contains(objects, string(open.Latest().Commit)) {
		t.Errorf("want %s gone and %s kept:\n%s", lost.Latest().Commit, open.Latest().Commit, objects)
	}
	testenv.Git(t, r.Repo, "merge", "--quiet", open.Pull.Branch)
	r.Pass(time.Hour)
	r.Expect(open.ID, store.Merged, "")
	r.Expect(r.Try(agenttest.Set("slots", "16"), "b").Attempt.ID, store.InReview, "")
}

func TestRetention_DropsOfficialResponsesThatNoOpenAttemptCites(t *testing.T) {
	const day = 24 * time.Hour
	r := slotsRig(t, "retention: {logs: 2d}", "a", "b")
	published, kept := t.TempDir(), t.TempDir()
	for key, conc := range map[string]string{"a": "4", "b": "16"} {
		if err := os.WriteFile(filepath.Join(published, key+".csv"), []byte("isl,osl,conc,median_ttft_ms,output_throughput\n1024,1024,"+conc+",90,100\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.Parts.Config.Official = policies.Official{Kind: policies.FileOfficial, File: filepath.Join(published, "{key}.csv"), Tolerance: 100}
	r.Parts.Officials, r.Stride = official.New(r.Parts.Config.Official, kept, r.Parts.Now), day
	r.Restart()
	open, lost := r.Try(winning, "a"), r.Try(losing, "b")
	r.Expect(open.Attempt.ID, store.InReview, "")
	cited := []string{open.Attempt.Subjects[0].Official.Evidence, lost.Attempt.Subjects[0].Official.Evidence}
	for _, want := range [][]string{cited, cited[:1]} {
		if got, _ := filepath.Glob(filepath.Join(kept, "*")); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("on %s the folder holds %v, want %v", r.Now, got, want)
		}
		r.Pass(3 * day)
	}
}

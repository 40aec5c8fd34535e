package agent_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func schedule(r *agenttest.Rig) {
	r.Parts.Scheduled = true
	r.Restart()
}

func nights(t *testing.T, r *agenttest.Rig) []*store.Night {
	t.Helper()
	var list []*store.Night
	if err := r.Store.View(func(tx *store.Tx) error { list = slices.Collect(tx.Nights()); return nil }); err != nil {
		t.Fatal(err)
	}
	slices.Reverse(list)
	return list
}

func TestOverlappingAttemptsOutliveARestartAndANight(t *testing.T) {
	r := slotsRig(t, "runner: {kind: slurm}\nbudget: {gpu_hours: 24, wall: 20h}\nrecipes: {exclude: ['*']}", "a", "b", "c")
	r.Cluster.PointTime, r.Cluster.Queue = time.Hour, 2*time.Hour
	schedule(r)
	pair, single := r.Start(winning, "a", "b").Attempt, r.Start(losing, "c").Attempt

	r.Until(func() bool { return len(r.Cluster.Runs) >= 3 })
	busy := map[tuner.Key]bool{}
	for _, run := range r.Cluster.Runs {
		busy[run.Recipe.Key] = busy[run.Recipe.Key] || run.Ends.After(r.Now)
	}
	if !busy["a"] || !busy["b"] || !busy["c"] {
		t.Errorf("recipes with a job under way: %v; want all three at once", busy)
	}
	r.Now = r.Now.Add(3 * time.Hour)
	r.Restart()
	if first := r.Finish(); first.Night.ID != 1 || !r.Attempt(pair).Attempt.State.Working() {
		t.Fatalf("after night %d the pair is %s; want it to wait for the second", first.Night.ID, r.Attempt(pair).Attempt.State)
	}

	r.Until(func() bool {
		return !r.Attempt(pair).Attempt.State.Working() && !r.Attempt(single).Attempt.State.Working()
	})
	r.Finish()
	won, lost := r.Expect(pair, store.InReview, ""), r.Expect(single, store.Closed, store.ReasonRegressed)
	for _, o := range won.Attempt.Latest().Trials {
		if o.Judgement.Verdict != tuner.Improved {
			t.Errorf("%s is %s", o.Key, o.Judgement.Verdict)
		}
	}
	if files := testenv.Git(t, r.Repo, "diff", "--name-only", "main..."+won.Attempt.Pull.Branch); files != "recipes/a.yaml\nrecipes/b.yaml" {
		t.Errorf("the pull request changes %q", files)
	}
	if jobs := slices.Concat(won.Jobs, lost.Jobs); len(jobs) != len(r.Cluster.Runs) || slices.ContainsFunc(jobs, func(j *store.Job) bool { return !j.Complete() }) {
		t.Errorf("%d jobs saved and %d run; want each run once, to its end", len(jobs), len(r.Cluster.Runs))
	}
	var spent store.Spend
	for _, n := range nights(t, r) {
		if spent = spent.Plus(n.Spent); n.Spent.GPUHours > 24 || n.Reserved.GPUHours > 1e-9 {
			t.Errorf("night %d spent %v of 24 GPU-hours, and still holds %v", n.ID, n.Spent.GPUHours, n.Reserved.GPUHours)
		}
	}
	if spent.GPUHours != r.Cluster.Cost() {
		t.Errorf("the nights count %v GPU-hours, and the cluster %v", spent.GPUHours, r.Cluster.Cost())
	}
}

func TestTheScheduleOwesOneNightAfterDowntime(t *testing.T) {
	r := slotsRig(t, "schedule: CRON_TZ=UTC 0 2 * * *\nrecipes: {exclude: ['*']}", "a")
	schedule(r)
	r.Pass(time.Hour)
	if n := len(nights(t, r)); n != 0 {
		t.Fatalf("a first start ran %d nights", n)
	}
	r.Pass(24 * time.Hour)
	if got := nights(t, r); len(got) != 1 || got[0].Started.Hour() != 2 || got[0].Started.Minute() != 0 {
		t.Fatalf("after a day: %+v; want one night at 02:00", got)
	}
	r.Now = r.Now.Add(5 * 24 * time.Hour)
	r.Restart()
	r.Pass(time.Hour)
	r.Restart()
	r.Pass(time.Hour)
	if n := len(nights(t, r)); n != 2 {
		t.Errorf("after five missed nights there are %d in all; want 2", n)
	}
}

func TestDaylightSavingNeitherDoublesNorSkipsANight(t *testing.T) {
	for name, start := range map[string]time.Time{
		"spring": time.Date(2026, time.March, 27, 12, 0, 0, 0, time.UTC),
		"autumn": time.Date(2026, time.October, 23, 12, 0, 0, 0, time.UTC),
	} {
		t.Run(name, func(t *testing.T) {
			r := slotsRig(t, "schedule: CRON_TZ=Europe/Berlin 30 2 * * *\nrecipes: {exclude: ['*']}", "a")
			r.Now = start
			schedule(r)
			r.Pass(3 * 24 * time.Hour)
			if got := nights(t, r); len(got) != 3 {
				t.Errorf("%d nights in three days", len(got))
			}
		})
	}
}

func TestPauseHoldsNightsAndJobsUntilResume(t *testing.T) {
	r := slotsRig(t, "recipes: {exclude: ['*']}", "a")
	schedule(r)
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 1 })
	r.Submit(store.Request{Action: store.ActionPause})
	r.Restart()
	r.Pass(48 * time.Hour)
	if len(r.Cluster.Runs) != 1 || r.Cluster.Runs[0].Cancelled || len(nights(t, r)) != 1 {
		t.Fatalf("while paused: %d jobs and %d nights", len(r.Cluster.Runs), len(nights(t, r)))
	}
	r.Submit(store.Request{Action: store.ActionResume})
	r.Until(func() bool { return r.Attempt(id).Attempt.State == store.InReview })
}

func TestANightKeepsToItsMeasurements(t *testing.T) {
	r := slotsRig(t, "budget: {measurements: 10}", "a")
	id := r.Start(winning, "a").Attempt
	if night := r.Finish().Night; night.Spent.Measurements != 6 || !r.Attempt(id).Attempt.State.Working() {
		t.Fatalf("the night made %d measurements; want one round", night.Spent.Measurements)
	}
	for range 4 {
		if r.Start(winning, "a"); r.Finish().Night.Spent.Measurements > 10 {
			t.Error("a night went over its budget")
		}
	}
	r.Expect(id, store.InReview, "")
}

func TestAJobThatOutgrowsTheNightIsStopped(t *testing.T) {
	r := slotsRig(t, "budget: {gpu_hours: 2}", "a")
	r.Cluster.PointTime, r.Stride = 30*time.Hour, time.Minute
	r.Start(winning, "a")
	if spent := r.Finish().Night.Spent.GPUHours; spent > 2.05 || !r.Cluster.Runs[0].Cancelled {
		t.Errorf("the night spent %v of 2 GPU-hours", spent)
	}
}

func TestAVerdictThatCannotFitTheCapCostsLittle(t *testing.T) {
	r := slotsRig(t, "budget: {attempt_gpu_hours: 3}", "a")
	r.Cluster.PointTime, r.Stride = time.Hour, time.Minute
	if a := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, store.ReasonBudgetExhausted).Attempt; a.Cost > 1.1 {
		t.Errorf("it spent %v GPU-hours; want little more than one point's", a.Cost)
	}
}

func TestOneAttemptHoldsARecipe(t *testing.T) {
	r := slotsRig(t, "runner: {kind: slurm}", "a")
	first, second, third := r.Start(losing, "a").Attempt, r.Start(winning, "a").Attempt, r.Start(idle, "a").Attempt
	r.Finish()
	r.Expect(first, store.Closed, store.ReasonRegressed)
	r.Expect(second, store.InReview, "")
	r.Expect(third, store.Closed, store.ReasonDuplicate)
	for i, run := range r.Cluster.Runs[1:] {
		if run.Begins.Before(r.Cluster.Runs[i].Ends) {
			t.Errorf("jobs %s and %s overlap", r.Cluster.Runs[i].Key, run.Key)
		}
	}
}

func TestCancelStopsTheJobAndRetryStartsALinkedAttempt(t *testing.T) {
	r := slotsRig(t, "", "a")
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 2 })
	if _, err := r.Agent.Submit(t.Context(), store.Request{Action: store.ActionRetry, Target: "a"}); err == nil {
		t.Error("a running attempt was retried")
	}
	r.Ask(store.ActionCancel, id)
	r.Finish()
	if r.Expect(id, store.Closed, store.ReasonCancelled); !r.Cluster.Runs[1].Cancelled {
		t.Error("its job ran on")
	}
	retry := r.Ask(store.ActionRetry, id).Attempt
	if twice := r.Ask(store.ActionRetry, id).Attempt; twice != retry {
		t.Errorf("a second retry made attempt %s beside %s", twice, retry)
	}
	r.Until(func() bool { return r.Attempt(retry).Attempt.State == store.InReview })
	if r.Attempt(retry).Attempt.RetryOf != id || r.Attempt(id).Attempt.RetriedAs != retry {
		t.Error("the two attempts are not linked")
	}
}

func TestARunnerOutageLosesNoJob(t *testing.T) {
	r := slotsRig(t, "runner: {kind: slurm}\nrecipes: {exclude: ['*']}", "a")
	schedule(r)
	id := r.Start(winning, "a").Attempt
	r.Until(func() bool { return len(r.Cluster.Runs) == 2 })
	r.Cluster.Down = errors.New("the controller does not answer")
	r.Pass(3 * time.Hour)
	if r.Attempt(id).Attempt.Trouble == nil {
		t.Error("the outage is not reported")
	}
	r.Cluster.Down = nil
	r.Until(func() bool { return r.Attempt(id).Attempt.State == store.InReview })
	if e := r.Attempt(id); len(e.Jobs) != len(r.Cluster.Runs) || !e.Jobs[1].Complete() {
		t.Errorf("%d jobs saved and %d run", len(e.Jobs), len(r.Cluster.Runs))
	}
}

func TestGPUsGoBackAfterAStartANightAndAStop(t *testing.T) {
	r := slotsRig(t, "", "a")
	restores := 0
	r.Parts.Restore = func(context.Context) error {
		if _, busy := r.Cluster.NextEvent(); busy {
			t.Error("restored while a job runs")
		}
		restores++
		return nil
	}
	r.Restart()
	r.Pass(time.Hour)
	r.Try(losing, "a")
	r.Pass(time.Hour)
	r.Start(winning, "a")
	jobs := len(r.Cluster.Runs)
	r.Until(func() bool { return len(r.Cluster.Runs) > jobs })
	if err := r.Agent.Halt(t.Context()); err != nil || restores != 3 {
		t.Errorf("%d restores (%v); want 3", restores, err)
	}
}

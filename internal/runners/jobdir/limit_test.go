package jobdir

import (
	"testing"
	"time"

	"nightjar/tuner"
)

func TestAJobStopsAtItsOwnLimit(t *testing.T) {
	d, job, began := Dir(t.TempDir()), tuner.Job{Limit: 4}, time.Now()
	if err := d.Hold(Holding{Since: began, Count: 2}); err != nil {
		t.Fatal(err)
	}
	stopped := func(after time.Duration) bool { return d.Stopped(job, began.Add(after)) != nil }
	if stopped(119*time.Minute) || !stopped(121*time.Minute) {
		t.Error("two GPUs do not use up four GPU-hours in two hours")
	}
	if err := d.SetLimit(6); err != nil || stopped(179*time.Minute) || !stopped(181*time.Minute) {
		t.Errorf("a new limit is not heeded (%v)", err)
	}
}

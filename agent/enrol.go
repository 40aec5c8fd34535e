package agent

import (
	"context"
	"strings"

	"nightjar/internal/input"
	"nightjar/store"
	"nightjar/tuner"
)

// pin returns the attempt's base. It takes the newest at the start, and again
// when a recipe has changed underneath the attempt.
func (a *Agent) pin(ctx context.Context, t *task) (*snapshot, error) {
	if len(t.Subjects) > 0 && (t.Next == nil || t.Next.Origin != store.FromNewBase) {
		return a.snapshot(ctx, t.Base)
	}
	base, err := a.fetchBase(ctx, 0)
	if err != nil {
		return nil, err
	}
	recipes, err := base.find(t.Keys)
	if err != nil {
		t.close(store.ReasonSuperseded, "The recipe is no longer in %s.", base.branch)
		return nil, nil //nolint:nilerr // a recipe that is gone is an outcome
	}
	if t.Base != base.commit {
		t.BaseBranch, t.Base, t.Subjects, t.dirty = base.branch, base.commit, nil, true
		t.Fingerprints = fingerprints(recipes)
	}
	return base.snapshot, a.p.Clone.Keep(ctx, t.Token, t.Base)
}

func fingerprints(recipes []tuner.Recipe) map[tuner.Key]string {
	m := make(map[tuner.Key]string, len(recipes))
	for _, r := range recipes {
		m[r.Key] = r.Fingerprint
	}
	return m
}

// enrol makes recipes the attempt's subjects, and reports whether they are
// free to be worked on and line up with their official results.
func (a *Agent) enrol(ctx context.Context, t *task, base *snapshot, keys []tuner.Key) (bool, error) {
	memories, err := a.memories(keys)
	if err != nil {
		return false, err
	}
	for _, key := range keys {
		r, ok := base.recipe(key)
		if !ok || t.Subject(key) != nil {
			continue
		}
		if !runnable(r) {
			t.close(store.ReasonEditRefused, "%s cannot be measured: %s", key, strings.Join(r.Problems, "; "))
			return false, nil
		}
		m := memories[key]
		s := store.Subject{Recipe: r, Noise: m.Noise[r.Hardware], Timing: m.Timing[r.Hardware]}
		if s.Official, err = a.official(ctx, r, m); err != nil {
			if !t.troubled(2) && !input.IsError(err) {
				return false, err
			}
			t.close(store.ReasonBaselineUnavailable, "The official results of %s cannot be had: %v", key, err)
			return false, nil
		}
		s.Baseline = tuner.CheckBaseline(r, s.Official, nil, s.Noise, a.p.Config.Official)
		t.Subjects = append(t.Subjects, s)
		t.also(func(tx *store.Tx) { tx.Remember(key, func(m *store.Memory) { m.Attempted = a.now() }) })
		if s.Baseline.State == tuner.BaselineMismatch && t.Kind != store.KindCalibration {
			t.close(store.ReasonPointMismatch, "%s", s.Baseline.Why)
			return false, nil
		}
	}
	if a.blocked(t) {
		return false, nil
	}
	return a.unclaimed(ctx, t)
}

// runnable reports whether a recipe can be measured. A benchmark's problems
// limit what can be edited; any other recipe's keep it from running.
func runnable(r tuner.Recipe) bool { return len(r.Points) > 0 && (r.Benchmark || len(r.Problems) == 0) }

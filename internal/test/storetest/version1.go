package storetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	bolt "go.etcd.io/bbolt"

	"nightjar/store"
	"nightjar/tuner"
)

type object = map[string]any

// AsVersion1 returns an attempt in the shape that format version 1 gave it.
func AsVersion1(t testing.TB, a *store.Attempt) map[string]any {
	t.Helper()
	var old object
	data, err := json.Marshal(a)
	if err == nil {
		err = json.Unmarshal(data, &old)
	}
	if err != nil {
		t.Fatal(err)
	}
	delete(old, "swept")
	if next, ok := old["next"].(object); ok {
		pendingAsVersion1(next)
	}
	for i, c := range a.Candidates {
		candidate := old["candidates"].([]any)[i].(object)
		pendingAsVersion1(candidate)
		rename(candidate, "trials", "outcomes")
		for k, trial := range c.Trials {
			outcome := candidate["outcomes"].([]any)[k].(object)
			candidate["control"] = string(trial.Control.Commit)
			outcome["image"] = trial.Candidate.Image
			outcome["points"] = outcome["control"].(object)["points"]
			delete(outcome, "control")
			delete(outcome, "candidate")
		}
	}
	if a.Pull != nil {
		pullAsVersion1(a, old["pull"].(object))
		delete(old, "head")
	}
	if a.Ending != nil && a.Ending.Stage == store.StageAwaitRuns {
		old["ending"].(object)["stage"] = store.StageStopRuns
	}
	return old
}

func rename(o object, from, to string) {
	o[to] = o[from]
	delete(o, from)
}

func pendingAsVersion1(p object) {
	if rename(p, "deferred", "riders"); p["origin"] == string(store.FromDeferred) {
		p["origin"] = "riders"
	}
}

func pullAsVersion1(a *store.Attempt, old object) {
	p := a.Pull
	rename(old, "sent", "told")
	delete(old, "stage")
	switch p.Stage {
	case store.PullWatched:
		old["theirs"] = true
		old["head"] = a.Head
	case store.PullDrafted:
		old["wanted"] = string(tuner.PullDraft)
	default:
		old["wanted"] = string(tuner.PullOpen)
	}
	s := p.Sweep
	if s == nil {
		return
	}
	sweep := old["sweep"].(object)
	delete(sweep, "labelling")
	sweep["labelled"] = s.Labelled()
	sweep["removed"] = s.Labelling == store.LabelWithheld
	sweep["passed"] = s.State == store.SweepPassed
	switch {
	case s.Labelling != store.LabelOn && s.Labelling != store.LabelWithheld:
		sweep["state"] = ""
	case s.State == store.SweepAwaited:
		sweep["state"] = tuner.Absent
	case !s.UnderWay():
		sweep["state"] = tuner.Ended
	}
}

// Downgrade rewrites a closed store as format version 1 would have it.
func Downgrade(t testing.TB, path string) {
	t.Helper()
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	err = db.Update(func(tx *bolt.Tx) error {
		err := tx.ForEach(func(name []byte, b *bolt.Bucket) error {
			old := map[string][]byte{}
			err := b.ForEach(func(key, record []byte) (err error) {
				text, _, _ := bytes.Cut(record, []byte("\n"))
				old[string(key)] = bytes.Clone(text)
				var a store.Attempt
				if string(name) == "attempts" && json.Unmarshal(text, &a) == nil {
					old[string(key)], err = json.Marshal(AsVersion1(t, &a))
				}
				return err
			})
			for key, text := range old {
				err = errors.Join(err, b.Put([]byte(key), text))
			}
			return err
		})
		if err != nil {
			return err
		}
		return tx.Bucket([]byte("meta")).Put([]byte("version"), []byte("1"))
	})
	if err != nil {
		t.Fatal(err)
	}
}

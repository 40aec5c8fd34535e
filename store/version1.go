package store

import (
	"bytes"
	"slices"

	bolt "go.etcd.io/bbolt"

	"nightjar/internal/redact"
	"nightjar/tuner"
)

// attemptV1 is what format version 1 has of an attempt that later ones keep elsewhere.
type attemptV1 struct {
	Next       *pendingV1 `json:"next"`
	Candidates []struct {
		pendingV1
		Control  tuner.Commit `json:"control"`
		Outcomes []struct {
			Trial
			Image  string        `json:"image"`
			Points []tuner.Point `json:"points"`
		} `json:"outcomes"`
	} `json:"candidates"`
	Pull *struct {
		Theirs bool            `json:"theirs"`
		Wanted tuner.PullState `json:"wanted"`
		Told   string          `json:"told"`
		Sweep  *sweepV1        `json:"sweep"`
	} `json:"pull"`
}

type pendingV1 struct {
	Riders tuner.Change `json:"riders"`
}

func (old pendingV1) into(p *Pending) {
	if p.Deferred = old.Riders; p.Origin == "riders" {
		p.Origin = FromDeferred
	}
}

type sweepV1 struct {
	State    tuner.JobState `json:"state"` // empty while the label is being put on or taken off
	Labelled bool           `json:"labelled"`
	Removed  bool           `json:"removed"`
	Passed   bool           `json:"passed"`
}

// sealAll takes the credentials out of every record, and gives it its checksum.
// A bucket cannot be written while it is walked.
func sealAll(tx *Tx) error {
	var writes []func() error
	err := tx.eachRecord(func(b *bolt.Bucket, key, text []byte) error {
		key, record := bytes.Clone(key), seal(key, redact.JSON(text))
		writes = append(writes, func() error { return b.Put(key, record) })
		return nil
	})
	for i := 0; i < len(writes) && err == nil; i++ {
		err = writes[i]()
	}
	return err
}

// fromVersion1 gives each record a checksum, each trial its two sides,
// each pull request and sweep its states, and each recipe its worth.
func fromVersion1(tx *Tx) error {
	if err := sealAll(tx); err != nil {
		return err
	}
	tx.deleteUnder(metaBucket, worthKey(""))
	var ids []ID
	for s := range tx.Summaries() {
		ids = append(ids, s.ID)
	}
	for _, id := range ids {
		old, _ := get[attemptV1](tx, attemptsBucket, number(id))
		a := tx.Attempt(id)
		if a == nil || tx.err != nil {
			continue
		}
		if a.Next != nil {
			old.Next.into(a.Next)
		}
		old.trialsInto(a)
		if a.Pull != nil {
			old.pullInto(a)
		}
		// Version 1 asked the base each time. Only a benchmark's repository has a sweep of its own.
		a.Swept = slices.ContainsFunc(a.Subjects, func(s Subject) bool { return s.Recipe.Benchmark })
		put(tx, attemptsBucket, number(id), a)
		put(tx, summaryBucket, number(id), a.Summary())
		tx.tally(Summary{}, a.Summary())
	}
	return nil
}

func (old attemptV1) trialsInto(a *Attempt) {
	for i, was := range old.Candidates {
		c := &a.Candidates[i]
		was.into(&c.Pending)
		for _, outcome := range was.Outcomes {
			t := outcome.Trial
			t.Control = tuner.Side{Commit: was.Control, Points: outcome.Points}
			t.Candidate = tuner.Side{Commit: c.Commit, Image: outcome.Image, Points: outcome.Points}
			if s := a.Subject(t.Key); s != nil {
				t.Control.Image = s.Recipe.Image
			}
			if c.Over > 0 && a.Candidates[c.Over-1].Change.Image != "" {
				t.Control.Image = a.Candidates[c.Over-1].Change.Image
			}
			c.Trials = append(c.Trials, t)
		}
	}
}

func (old attemptV1) pullInto(a *Attempt) {
	p, was := a.Pull, old.Pull
	p.Sent = was.Told
	switch {
	case was.Theirs:
		p.Stage = PullWatched
		a.Head, p.Head = p.Head, ""
	case was.Wanted == tuner.PullOpen:
		p.Stage = PullReady // the next step finds out whether a sweep is still owed
	default:
		p.Stage = PullDrafted
	}
	if s := p.Sweep; s != nil {
		s.Labelling = was.Sweep.labelling(a)
		s.State = was.Sweep.state(s)
		if s.State != SweepPassed && s.State != SweepLapsed && a.State == Judged {
			p.Stage = PullSweeping
		}
	}
}

func (old sweepV1) labelling(a *Attempt) LabelState {
	switch p := a.Pull; {
	case old.Removed:
		return LabelWithheld
	case !old.Labelled:
		return LabelOff
	case old.State != "":
		return LabelOn
	case a.State == Judged && !old.Passed && p.Sweep.Head == p.Head:
		return LabelAdding
	default:
		return LabelRemoving
	}
}

func (old sweepV1) state(s *Sweep) SweepState {
	switch {
	case old.Passed:
		return SweepPassed
	case s.Problem != "":
		return SweepFailed
	case old.State == tuner.Queued:
		return SweepQueued
	case old.State == tuner.Running:
		return SweepRunning
	case old.State == tuner.Absent || s.Labelling == LabelAdding:
		return SweepAwaited
	default:
		return SweepLapsed
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nightjar/internal/control"
	"nightjar/store"
)

// night asks for a night, follows it to its end and returns its attempts.
func (a *app) night(ctx context.Context, request store.Request) ([]store.Summary, error) {
	s, err := a.takeUp(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { s.close() }()
	if s.agent == nil {
		fmt.Fprintln(a.stderr, "Another Nightjar holds the store, so it runs this night, with its own settings.")
	}
	a.warnUncommitted(ctx, s)
	answer, err := s.Submit(ctx, request)
	if err != nil {
		return nil, err
	}
	s.loop(ctx)
	progress := newProgress(a.stderr)
	defer progress.clear()
	var night store.NightReport
	for seen := answer.Event; ; {
		night, err = s.Night(answer.Night, seen)
		if errors.Is(err, control.ErrGone) {
			next, err := a.takeUp(ctx)
			if err != nil {
				return nil, err
			}
			s = next
			s.loop(ctx)
			continue
		}
		if err != nil {
			return nil, err
		}
		if n := len(night.Events); n > 0 {
			seen = night.Events[n-1].Seq
		}
		progress.show(night)
		if !night.Night.Ended.IsZero() && !night.Running {
			break
		}
		select {
		case <-ctx.Done():
			return nil, errors.New("interrupted; unfinished attempts resume with the next run")
		case <-time.After(progress.interval()):
		}
	}
	progress.notes(night.Night.Notes)
	if answer.Attempt == 0 {
		return night.Attempts, nil
	}
	e, err := s.Attempt(answer.Attempt.String())
	if err != nil {
		return nil, err
	}
	if e.Attempt.Night != answer.Night && e.Attempt.State == store.Closed {
		progress.notes([]string{fmt.Sprintf("Attempt %[1]s has tried this change already; 'nightjar retry %[1]s' measures it again.", answer.Attempt)})
	}
	return []store.Summary{e.Attempt.Summary()}, nil
}

// takeUp connects for a night, and holds the store if nobody else does.
func (a *app) takeUp(ctx context.Context) (*session, error) {
	s, err := a.connect(ctx, needAgent)
	if err != nil {
		return nil, err
	}
	if err := s.listen(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func stalled(attempts []store.Summary) error {
	for _, s := range attempts {
		if s.Trouble != "" && !s.State.Finished() {
			return fmt.Errorf("attempt %s is stuck on an error, and resumes with the next run: %s", s.ID, s.Trouble)
		}
	}
	return nil
}

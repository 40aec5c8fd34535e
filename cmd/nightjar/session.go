package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"nightjar/agent"
	"nightjar/internal/control"
	"nightjar/policies"
	"nightjar/store"
)

// need is how much of Nightjar a command needs if no other process is running it.
type need int

const (
	needStore need = iota // the records alone
	needAgent             // the repository, the forge and the runner too
)

// lockPatience outlasts any brief command that holds the store without a socket.
const lockPatience = 4 * time.Second

// session is a command's way to the store: its own, or the socket of the process that holds it.
type session struct {
	control.Service
	config policies.Config
	dir    stateDir

	// These are set only if this process holds the store.
	store *store.Store
	agent *agent.Agent
	stop  func()
}

// holder is the service of the process that holds the store.
type holder struct {
	*agent.Agent
	store *store.Store
}

func (h holder) Backup(path string) error { return h.store.Backup(path) }

func (h holder) Verify() (int, error) { return h.store.Verify() }

func (a *app) connect(ctx context.Context, n need) (*session, error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	s := &session{config: cfg}
	if s.dir, err = a.state(ctx, cfg); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockPatience); ; {
		var remote bool
		if s.Service, remote = control.Dial(string(s.dir)); remote {
			return s, nil
		}
		if s.store, err = store.Open(s.dir.path("nightjar.db")); !errors.Is(err, store.ErrLocked) {
			break
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return nil, fmt.Errorf("%w: it is locked, and the holder does not answer; wait for that process or stop it, or name another --state", err)
		}
	}
	if err != nil {
		return nil, err
	}
	var parts agent.Parts
	if n == needAgent {
		if parts, err = wire(ctx, cfg, s.dir); err != nil {
			return nil, errors.Join(err, s.store.Close())
		}
	}
	parts.Store = s.store
	s.agent = agent.New(parts)
	s.Service = holder{s.agent, s.store}
	return s, nil
}

// listen lets other commands in, if this process holds the store.
func (s *session) listen() (err error) {
	if s.agent != nil {
		s.stop, err = control.Serve(string(s.dir), s.Service)
	}
	return err
}

// loop runs the agent until the session closes, if this process holds the store.
//
// Closing it ends the jobs that must not run unwatched, such as those on this machine.
// Jobs on a cluster run on, and the next start takes them up.
func (s *session) loop(ctx context.Context) {
	if s.agent == nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() { defer close(done); s.agent.Serve(ctx) }()
	closeSocket := s.stop
	s.stop = func() {
		cancel()
		<-done
		ctx, cancel := context.WithTimeout(context.Background(), s.config.Runner.Timeouts.Stop+15*time.Second)
		defer cancel()
		_ = s.agent.Halt(ctx) // what is left is adopted or ended at the next start
		closeSocket()
	}
}

func (s *session) close() {
	if s.stop != nil {
		s.stop()
	}
	if s.store != nil {
		s.store.Close()
	}
	s.stop, s.store = nil, nil
}

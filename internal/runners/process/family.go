package process

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Family is everything that this process starts from now on. A process has
// at most one.
type Family struct {
	mark   Mark
	adopts bool // whether orphans become this process's children

	mu       sync.Mutex
	children []*Child
}

// Found marks this process and makes it the parent of its descendants' orphans.
func Found(mark Mark) *Family {
	f := &Family{mark: mark, adopts: mark.wear()}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			time.Sleep(50 * time.Millisecond) // by when exec has collected its own
			f.bury()
		}
	}()
	return f
}

// Child is a running program.
type Child struct {
	pid  int
	done chan struct{}
	err  error
}

// Done is closed once the program has exited.
func (c *Child) Done() <-chan struct{} { return c.done }

// Err waits for the program, and returns what exec.Cmd.Wait did.
func (c *Child) Err() error {
	<-c.done
	return c.err
}

// Status waits for the program and returns its exit status, which as in a
// shell is 128 and the signal's number if one killed it.
func (c *Child) Status() int {
	exit, ok := errors.AsType[*exec.ExitError](c.Err())
	if !ok {
		return 0
	}
	if status, _ := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return exit.ExitCode()
}

// ExitsWithin reports whether the program has exited, or does so in time.
func (c *Child) ExitsWithin(d time.Duration) bool {
	select {
	case <-c.done:
		return true
	default:
	}
	select {
	case <-c.done:
		return true
	case <-time.After(d):
		return false
	}
}

// Start starts a program in a process group of its own, where a script's
// "kill 0" cannot reach the caller.
func (f *Family) Start(cmd *exec.Cmd) (*Child, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &Child{pid: cmd.Process.Pid, done: make(chan struct{})}
	f.children = append(f.children, c)
	go func() {
		c.err = cmd.Wait()
		close(c.done)
	}()
	return c, nil
}

// End ends every member but this process. They get grace to heed SIGTERM.
func (f *Family) End(grace time.Duration) error {
	if !f.adopts || hasChildren() {
		self := os.Getpid()
		if _, err := end(grace, func(p info) bool { return p.pid == self || !f.adopts && f.mark.on(p.pid) }); err != nil {
			return err
		}
		f.bury()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.children {
		<-c.done
	}
	f.children = nil
	return nil
}

// bury collects adopted orphans that have died, or a script that waits for its
// background server to vanish would wait for ever. It leaves alone what exec
// waits for: Start's children, and helpers in this process's own group.
func (f *Family) bury() {
	if !hasZombie() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	all, _ := list()
	for _, p := range all {
		awaited := slices.ContainsFunc(f.children, func(c *Child) bool { return c.pid == p.pid && !c.ExitsWithin(0) })
		if p.zombie && p.parent == os.Getpid() && p.group != syscall.Getpgrp() && !awaited {
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
		}
	}
}

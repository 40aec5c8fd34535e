package neighbour

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"nightjar/internal/redact"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/process"
	"nightjar/policies"
)

// lease is the loan of a day job's GPUs. Every Nightjar process of this user
// that has the same hooks shares it, through files beside the device locks.
type lease struct {
	Hooks   policies.Hooks
	LockDir string
}

// The files of a lease.
const (
	usersFile   = "users"   // locked by jobs to share, and by restore alone
	drainFile   = "drain"   // locked while drain runs
	owedFile    = "owed"    // there from before drain starts until restore succeeds
	drainedFile = "drained" // names the boot in which drain succeeded
)

func (l lease) path(name string) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{l.Hooks.Drain, l.Hooks.Restore, l.Hooks.Dir}, "\x00")))
	return filepath.Join(l.LockDir, fmt.Sprintf("hooks-%d-%x.%s", os.Getuid(), sum[:8], name))
}

func (l lease) owed() bool {
	_, err := os.Lstat(l.path(owedFile))
	return err == nil
}

// record makes a file that survives a power cut.
func (l lease) record(name, text string) error {
	file, err := os.OpenFile(l.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// bootID changes at a reboot, after which the day job may be back by itself.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return "boot " + string(id)
}

// drain joins the lease, and runs the drain hook unless the GPUs are still on loan.
func (c *Claim) drain(ctx context.Context) error {
	l := lease{c.spec.Hooks, c.spec.GPUs.LockDir}
	if c.drained || !l.Hooks.Any() {
		return nil
	}
	if err := makeShared(l.LockDir); err != nil {
		return err
	}
	user, err := process.WaitLock(ctx, l.path(usersFile), process.Shared)
	if err != nil {
		return err
	}
	c.locks, c.drained = append(c.locks, user), true
	turn, err := process.WaitLock(ctx, l.path(drainFile), process.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Release()
	if boot, _ := os.ReadFile(l.path(drainedFile)); string(boot) == bootID() {
		return nil
	}
	if err := l.record(owedFile, ""); err != nil {
		return err
	}
	if err := l.run(ctx, "drain", l.Hooks.Drain, c.dir.Jobs(), os.Environ()); err != nil {
		return err
	}
	return l.record(drainedFile, bootID())
}

// restore runs the restore hook if it is owed, or returns process.ErrHeld if a
// job is using the GPUs.
func (l lease) restore(ctx context.Context, jobsDir string, env []string) error {
	if !l.owed() {
		return nil
	}
	alone, err := process.TryLock(l.path(usersFile), process.Exclusive)
	if err != nil {
		return err
	}
	defer alone.Release()
	if !l.owed() {
		return nil
	}
	// From here on the day job may be partly back, so a job must drain again.
	if err := os.Remove(l.path(drainedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.run(ctx, "restore", l.Hooks.Restore, jobsDir, env); err != nil {
		return err
	}
	return os.Remove(l.path(owedFile))
}

// run runs a hook. Its output goes to a file and it gets a session of its
// own, so that a day job which it starts in the background can stay.
func (l lease) run(ctx context.Context, name, command, jobsDir string, env []string) error {
	if command == "" {
		return nil
	}
	path := filepath.Join(jobsDir, name+".log")
	_ = os.Remove(path) // a day job may still be writing to the last one
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	limited, cancel := context.WithTimeout(ctx, l.Hooks.Timeout)
	defer cancel()
	cmd := exec.CommandContext(limited, "/bin/sh", "-c", command)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = l.Hooks.Dir, env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err = cmd.Run(); err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ending := process.Describe(err)
	if limited.Err() != nil {
		ending = fmt.Sprintf("did not finish within %s (runner.hooks.timeout)", l.Hooks.Timeout.Round(time.Millisecond))
	}
	said := jobdir.Excerpt(path)
	if said = said[strings.LastIndexByte(said, '\n')+1:]; said != "" {
		ending += ": " + redact.New(redact.In(env)).Replace(said)
	}
	return fmt.Errorf("the %s hook %s; see %s", name, ending, path)
}

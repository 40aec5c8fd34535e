package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// Lock is a lock on a file. The kernel releases it when its holder dies.
type Lock struct{ file *os.File }

// Mode says who else may hold a lock.
type Mode int

// The modes.
const (
	Exclusive Mode = syscall.LOCK_EX
	Shared    Mode = syscall.LOCK_SH
)

// ErrHeld means that a lock is someone else's.
var ErrHeld = errors.New("the lock is held")

// openLock also suits a sticky folder that several users share, where another
// user's file may be opened only for reading and without O_CREAT.
func openLock(path string) (*os.File, error) {
	const flags = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	for {
		file, err := os.OpenFile(path, os.O_RDWR|flags, 0) // NFS locks only what is writable
		if errors.Is(err, fs.ErrPermission) {
			return os.OpenFile(path, os.O_RDONLY|flags, 0)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
		if file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_ = file.Chmod(0o644) // whatever the umask
		}
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

func lock(path string, how int) (*Lock, error) {
	file, err := openLock(path)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(file.Fd()), how)
	}
	if err == nil {
		return &Lock{file}, nil
	}
	file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrHeld
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

// TryLock takes a lock or returns ErrHeld.
func TryLock(path string, mode Mode) (*Lock, error) { return lock(path, int(mode)|syscall.LOCK_NB) }

// WaitLock waits its turn for a lock.
func WaitLock(ctx context.Context, path string, mode Mode) (*Lock, error) {
	type outcome struct {
		lock *Lock
		err  error
	}
	taken := make(chan outcome)
	go func() {
		l, err := lock(path, int(mode))
		select {
		case taken <- outcome{l, err}:
		case <-ctx.Done():
			l.Release()
		}
	}()
	select {
	case o := <-taken:
		return o.lock, o.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Release gives a lock up. A nil lock is none.
func (l *Lock) Release() {
	if l != nil {
		// Closing is not enough while a child between fork and exec shares the file.
		_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
		l.file.Close()
	}
}

// heirFD is where a detached program finds its lock.
const heirFD = 3

// Detach starts a program in a session of its own and hands the lock over to
// it, so that the lock is never free between the two.
func (l *Lock) Detach(cmd *exec.Cmd) error {
	cmd.ExtraFiles = []*os.File{l.file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		l.Release()
		return err
	}
	go func() { _ = cmd.Wait() }()
	return l.file.Close()
}

// Inherit returns the lock that Detach handed to this process, or else tries
// to take it. No child of this process gets it.
func Inherit(path string) (*Lock, error) {
	var given, named syscall.Stat_t
	if syscall.Fstat(heirFD, &given) != nil || syscall.Stat(path, &named) != nil || given.Dev != named.Dev || given.Ino != named.Ino {
		return TryLock(path, Exclusive)
	}
	syscall.CloseOnExec(heirFD)
	return &Lock{os.NewFile(heirFD, path)}, nil
}

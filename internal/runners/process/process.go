// Package process starts a job's processes, and ends them all without
// remembering a process ID.
//
// A job has a Mark that its processes inherit. It travels twice: at the start
// of LAUNCH_ID and, on Linux, as a resource limit that the kernel no longer
// enforces. The second survives setsid, "env -i" and setproctitle, with which
// vLLM and SGLang overwrite their environment.
package process

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Mark tells the processes of one job from all others.
type Mark uint64

// Variable is the environment variable whose value starts with the mark.
const Variable = "LAUNCH_ID"

// NewMark returns a random mark, large enough to be harmless as a limit.
func NewMark() Mark { return Mark(1<<60 | rand.Uint64N(1<<60)) }

func (m Mark) String() string { return fmt.Sprintf("%016x", uint64(m)) }

// Entry is the mark as an entry of an environment.
func (m Mark) Entry() string { return Variable + "=" + m.String() }

// End ends every other process that bears the mark or descends from one that
// does, and reports whether there was any. They get grace to heed SIGTERM.
func (m Mark) End(grace time.Duration) (bool, error) {
	return end(grace, func(p info) bool { return m.on(p.pid) })
}

// info is one process. Its ID and its time of birth identify it together.
type info struct {
	pid, parent, group int
	born               uint64
	zombie             bool
}

// killPatience is how long a killed process may take to release its GPU memory.
const killPatience = 30 * time.Second

// end ends the processes that root selects and their descendants, but not the caller.
func end(grace time.Duration, root func(info) bool) (found bool, err error) {
	start := time.Now()
	seen := map[int]uint64{} // keeps hold of one whose parent dies first
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		all, err := list()
		if err != nil {
			return found, err
		}
		known := func(p info) bool { born, ok := seen[p.pid]; return ok && born == p.born }
		left := family(all, func(p info) bool { return known(p) || root(p) })
		if len(left) == 0 {
			return found, nil
		}
		if time.Since(start) > grace+killPatience {
			return true, fmt.Errorf("process %d cannot be killed", left[0].pid)
		}
		for _, p := range left {
			if time.Since(start) >= grace {
				p.signal(syscall.SIGKILL)
			} else if !found {
				// What starts later may be a trap that cleans up.
				p.signal(syscall.SIGTERM)
			}
			seen[p.pid] = p.born
		}
		found = true
		time.Sleep(pause)
	}
}

func family(all []info, root func(info) bool) []info {
	children := map[int][]info{}
	var queue, members []info
	for _, p := range all {
		if root(p) {
			queue = append(queue, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		queue = append(queue, children[p.pid]...)
		delete(children, p.pid)
		if !p.zombie && p.pid != os.Getpid() {
			members = append(members, p)
		}
	}
	return members
}

// signal takes a handle first and checks the process's identity second, so
// that on Linux an ID which has just been reused is never hit.
func (p info) signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	if now, ok := lookUp(p.pid); ok && now.born == p.born {
		_ = handle.Signal(sig) // the next listing tells whether it worked
	}
}

// Describe says how a process ended, given what waiting for it returned.
func Describe(err error) string {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if err == nil {
		return "exited with status 0"
	} else if !ok {
		return "failed (" + err.Error() + ")"
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	switch code := status.ExitStatus(); {
	case status.Signaled():
		return fmt.Sprintf("died of signal %d (%s)", status.Signal(), status.Signal())
	case code == 127:
		return "exited with status 127 (a command was not found)"
	case code > 128 && code < 128+32: // how a shell passes a signal on
		return fmt.Sprintf("exited with status %d (%s)", code, syscall.Signal(code-128))
	default:
		return fmt.Sprintf("exited with status %d", code)
	}
}

package process

import (
	"bytes"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// markLimit has had no effect since Linux 2.4.25.
const markLimit = unix.RLIMIT_LOCKS

// wear puts the mark on this process, and reports whether it now adopts orphans.
func (m Mark) wear() bool {
	var limit unix.Rlimit
	if unix.Getrlimit(markLimit, &limit) == nil {
		limit.Cur = uint64(m)
		_ = unix.Setrlimit(markLimit, &limit) // where a sandbox refuses, the variable remains
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
}

func (m Mark) on(pid int) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, markLimit, nil, &limit) == nil && limit.Cur == uint64(m) {
		return true
	}
	env, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return bytes.Contains(append([]byte{0}, env...), []byte("\x00"+m.Entry()))
}

func list() ([]info, error) {
	entries, err := os.ReadDir("/proc")
	var all []info
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			if p, ok := lookUp(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all, err
}

func lookUp(pid int) (info, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before the fields may hold spaces and parentheses.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const state, parent, group, threads, born = 0, 1, 2, 17, 19
	if err != nil || len(fields) <= born {
		return info{}, false
	}
	number := func(i int) int { n, _ := strconv.Atoi(string(fields[i])); return n }
	// A process shows as a zombie once its first thread is one.
	dead := (fields[state][0] == 'Z' || fields[state][0] == 'X') && number(threads) <= 1
	return info{pid: pid, parent: number(parent), group: number(group), born: uint64(number(born)), zombie: dead}, true
}

func peek() (unix.Siginfo, error) {
	var child unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &child, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return child, err
}

func hasChildren() bool {
	_, err := peek()
	return !errors.Is(err, unix.ECHILD)
}

func hasZombie() bool {
	child, err := peek()
	return err == nil && child.Signo != 0
}

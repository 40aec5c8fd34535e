package process

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// macOS has no subreapers and hides other processes' limits, so only the
// variable carries the mark.
func (m Mark) wear() bool { return false }

func hasChildren() bool { return true }

func hasZombie() bool { return false }

func (m Mark) on(pid int) bool {
	words, _ := unix.SysctlRaw("kern.procargs2", pid)
	return bytes.Contains(words, []byte("\x00"+m.Entry()))
}

func list() ([]info, error) {
	procs, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]info, len(procs))
	for i := range procs {
		all[i] = infoOf(&procs[i])
	}
	return all, err
}

func lookUp(pid int) (info, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return info{}, false
	}
	return infoOf(p), true
}

func infoOf(p *unix.KinfoProc) info {
	const zombie = 5 // SZOMB
	return info{
		pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid), group: int(p.Eproc.Pgid),
		born: uint64(p.Proc.P_starttime.Nano()), zombie: p.Proc.P_stat == zombie,
	}
}

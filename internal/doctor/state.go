package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"nightjar/internal/checklist"
	"nightjar/internal/control"
	"nightjar/store"
)

// minFree leaves room for a clone, a checkout for each arm and their logs.
const minFree = 1 << 30

// state reports whether the folder can be used.
func (e *exam) state(dir string) bool {
	const name = "state folder"
	var disk unix.Statfs_t
	info, err := os.Stat(dir)
	if err == nil {
		// Whatever another user left here, root above all, the daemon could not replace.
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() && info.Mode().Perm()&0o022 == 0 {
			e.Refuse(name, fmt.Sprintf("%s belongs to user %d", dir, stat.Uid),
				"run nightjar as that user, or name another folder with --state")
			return false
		}
		err = errors.Join(writable(dir), unix.Statfs(dir, &disk))
	}
	if err != nil {
		e.Fail(name, err, "free some space, or name a folder that this user can write with --state")
		return false
	}
	e.disk(name, dir, &disk)
	return true
}

func (e *exam) disk(name, dir string, disk *unix.Statfs_t) {
	free := float64(disk.Bavail) * float64(disk.Bsize)
	detail := fmt.Sprintf("%s, with %.1f GiB free", dir, free/(1<<30))
	switch {
	case free < minFree:
		e.Warn(name, detail, "free some space, or name a folder on a larger disk with --state")
	case isNetworked(disk):
		const remedy = "name a folder on a local disk with --state; " +
			"if jobs run on other nodes, make its jobs folder a link to one that the nodes see"
		e.Warn(name, detail+", is on a network file system, where the store's lock is unsafe", remedy)
	default:
		e.Pass(name, "%s", detail)
	}
}

// writable writes a byte, since permissions say nothing of quotas and full disks.
func writable(dir string) error {
	f, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{0})
	return errors.Join(err, f.Close(), os.Remove(f.Name()))
}

func (e *exam) store(dir string) {
	const name = "store"
	if holder, running := control.Dial(dir); running {
		if _, err := holder.Attempts(store.Query{Limit: 1}); err != nil {
			e.Fail(name, err, "restart the nightjar that holds it")
		} else {
			e.Pass(name, "held by a running nightjar, which answers")
		}
		return
	}
	file := filepath.Join(dir, "nightjar.db")
	_, lost := os.Stat(file)
	if _, noCopy := os.Stat(file + ".bak"); errors.Is(lost, fs.ErrNotExist) && noCopy != nil {
		e.Pass(name, "none yet; the first night makes it")
		return
	}
	s, err := store.Open(file)
	if err == nil {
		err = s.Close()
	}
	switch {
	case errors.Is(err, store.ErrLocked):
		e.Refuse(name, "another process holds it, and does not answer",
			"wait for that process or stop it, or name another folder with --state")
	case err != nil:
		e.Add(checklist.Worded(name, err.Error(), "put a copy made by nightjar backup in its place"))
	default:
		e.Pass(name, "%s opens", file)
	}
}

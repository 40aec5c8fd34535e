package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"nightjar/agent"
	"nightjar/internal/checklist"
	"nightjar/internal/control"
	"nightjar/internal/report"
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
		records, err := holder.Verify()
		if err != nil {
			e.Fail(name, err, "stop the nightjar that holds it, and run doctor again")
		} else {
			e.Pass(name, "held by a running nightjar, which answers; %s verified", report.Count(records, "record"))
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
	records := 0
	if err == nil {
		records, err = s.Verify()
		err = errors.Join(err, s.Close())
	}
	switch {
	case errors.Is(err, store.ErrLocked):
		e.Refuse(name, "another process holds it, and does not answer",
			"wait for that process or stop it, or name another folder with --state")
	case err != nil:
		e.Add(checklist.Worded(name, err.Error(), "put a copy made by nightjar backup in its place"))
	default:
		e.Pass(name, "%s opens; %s verified", file, report.Count(records, "record"))
	}
}

// strays looks for Nightjar's own branches and jobs that the store does not know.
func (e *exam) strays(ctx context.Context, parts agent.Parts) {
	const name = "own branches and jobs"
	find, err := e.strayFinder(parts)
	var strays []string
	if err == nil {
		err = checklist.Within(ctx, func(ctx context.Context) (err error) {
			strays, err = find(ctx)
			return err
		})
	}
	for _, stray := range strays {
		found, remedy, _ := strings.Cut(strings.TrimSuffix(stray, "."), "; ")
		e.Warn(name, found, remedy)
	}
	if err != nil {
		e.Skip(name, "they cannot be listed until the above is mended")
	} else if len(strays) == 0 {
		e.Pass(name, "each belongs to an attempt")
	}
}

// strayFinder asks the holder of the store, or else holds it for a moment.
func (e *exam) strayFinder(parts agent.Parts) (func(context.Context) ([]string, error), error) {
	if holder, running := control.Dial(e.dir); running {
		return holder.Strays, nil
	}
	file := filepath.Join(e.dir, "nightjar.db")
	scratch, err := os.MkdirTemp("", "nightjar-doctor-")
	if _, lost := os.Stat(file); errors.Is(lost, fs.ErrNotExist) {
		file = filepath.Join(scratch, "empty.db") // the first night makes the real one
	}
	return func(ctx context.Context) ([]string, error) {
		defer os.RemoveAll(scratch)
		s, err := store.Open(file)
		if err != nil {
			return nil, err
		}
		defer s.Close()
		parts.Store = s
		return agent.New(parts).Strays(ctx)
	}, err
}

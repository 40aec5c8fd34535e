package soak

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"syscall"
)

const mib = 1 << 20

// footprint is what the daemon takes up.
type footprint struct {
	goroutines int // the fakes' among them
	heapMiB    float64
	diskMiB    float64
}

// bounds hold however long the soak runs, until merged attempts, which are kept for good, add up.
var bounds = footprint{goroutines: 20, heapMiB: 32, diskMiB: 64}

func (f footprint) max(g footprint) footprint {
	return footprint{max(f.goroutines, g.goroutines), max(f.heapMiB, g.heapMiB), max(f.diskMiB, g.diskMiB)}
}

func (f footprint) String() string {
	return fmt.Sprintf("%d goroutines, %.1f MiB of heap, %.1f MiB on disk", f.goroutines, f.heapMiB, f.diskMiB)
}

// footprint leaves out the heap, unless it may restart the agent: what that
// frees is its share of a heap that the fakes fill too.
func (w *world) footprint(restart bool) footprint {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / mib
	}
	f := footprint{goroutines: runtime.NumGoroutine()}
	if restart {
		f.heapMiB = heap()
		w.Restart()
		f.heapMiB -= heap()
	}
	w.must(filepath.WalkDir(w.State, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		f.diskMiB += float64(stat.Blocks) * 512 / mib
		return err
	}))
	return f
}

package worker

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"nightjar/internal/runners/jobdir"
)

// launchLog is where a launch's processes write. They share one pipe, which
// stays open between them, so nobody waits for a background child to close it.
type launchLog struct {
	pipe, drain *os.File
	clean       func(string) string
	copied      chan error
	watch       atomic.Pointer[watch]
}

// openLog starts a log, which gets only what has passed through clean.
func openLog(path string, clean func(string) string) (*launchLog, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	l := &launchLog{clean: clean, copied: make(chan error, 1)}
	if l.drain, l.pipe, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	go func() { l.copied <- errors.Join(jobdir.CopyLog(file, l.drain, l.pass), file.Close()) }()
	return l, nil
}

// pass cleans some lines on their way to the file, and shows them to the watch.
func (l *launchLog) pass(text string) string {
	if w := l.watch.Load(); w != nil {
		w.read(text)
	}
	return l.clean(text)
}

func (l *launchLog) notef(format string, args ...any) {
	fmt.Fprintf(l.pipe, "[nightjar %s] %s\n", time.Now().UTC().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

func (l *launchLog) close() error {
	l.pipe.Close()
	defer l.drain.Close()
	// The pipe may have been passed to a process outside the job, such as an ssh master.
	_ = l.drain.SetReadDeadline(time.Now().Add(5 * time.Second))
	return <-l.copied
}

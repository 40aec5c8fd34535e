package worker

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"nightjar/internal/runners/jobdir"
)

// launchLog is where a launch's processes write. They share one pipe, which
// stays open between them, so nobody waits for a background child to close it.
type launchLog struct {
	pipe, drain *os.File
	clean       func(string) string
	copied      chan error
}

// promptField matches the fields in which servers log a request's text.
var promptField = regexp.MustCompile(`(?m)((?:\b(?:prompt|prompt_token_ids|input_ids|messages|content)["']?[:=] ?|\btext=)["'\[]).*$`)

// openLog starts a log. A private one also loses what looks like a prompt.
func openLog(path string, redactor *strings.Replacer, private bool) (*launchLog, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	l := &launchLog{clean: redactor.Replace, copied: make(chan error, 1)}
	if l.drain, l.pipe, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if private {
		l.clean = func(text string) string {
			return promptField.ReplaceAllString(redactor.Replace(text), "${1}[prompt removed]")
		}
	}
	go func() { l.copied <- errors.Join(jobdir.CopyLog(file, l.drain, l.clean), file.Close()) }()
	return l, nil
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

package jobdir

import (
	"bytes"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/atomicfile"
	"nightjar/internal/redact"
)

const (
	// A log that reaches maxLog loses its middle, and keeps keptEnd at each end.
	maxLog  = 16 << 20
	keptEnd = 4 << 20
	cutMark = "\n[nightjar: the middle of this log was dropped]\n"

	// A line longer than maxLine is written before its end has come, but for a
	// remainder that could be the start of a secret.
	maxLine  = 256 << 10
	heldBack = 16 << 10
)

// CopyLog copies output to a bounded file until it ends, passing whole lines
// through clean. It reads on after a failed write, so the writer never blocks.
func CopyLog(file *os.File, output io.Reader, clean func(string) string) error {
	log := boundedLog{file: file}
	var pending []byte
	for chunk := make([]byte, 32<<10); ; {
		n, err := output.Read(chunk)
		pending = append(pending, chunk[:n]...)
		end := 0
		if i := bytes.LastIndexAny(chunk[:n], "\r\n"); i >= 0 {
			end = len(pending) - n + i + 1
		}
		switch {
		case err != nil:
			log.write(clean(string(pending)))
			return log.err
		case end > 0:
			log.write(clean(string(pending[:end])))
			pending = append(pending[:0], pending[end:]...)
		case len(pending) > maxLine:
			text := clean(string(pending))
			end = max(len(text)-heldBack, 0)
			log.write(text[:end])
			pending = append(pending[:0], text[end:]...)
		}
	}
}

type boundedLog struct {
	file *os.File
	size int64
	err  error
}

func (l *boundedLog) write(text string) {
	if l.err == nil && l.size+int64(len(text)) > maxLog {
		l.err = l.dropMiddle()
	}
	if l.err == nil {
		_, l.err = l.file.WriteAt([]byte(text), l.size)
		l.size += int64(len(text))
	}
}

func (l *boundedLog) dropMiddle() error {
	tail := append([]byte(cutMark), make([]byte, keptEnd)...)
	if _, err := l.file.ReadAt(tail[len(cutMark):], l.size-keptEnd); err != nil {
		return err
	}
	l.size = keptEnd + int64(len(tail))
	_, err := l.file.WriteAt(tail, keptEnd)
	return errors.Join(err, l.file.Truncate(l.size))
}

// Redact rewrites a log if it holds a secret.
func Redact(path string, redactor *redact.Redactor) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if clean := redactor.Replace(string(data)); clean != string(data) {
		return atomicfile.WriteUnsynced(path, []byte(clean))
	}
	return nil
}

const (
	excerptErrors = 6 << 10
	excerptSize   = 16<<10 - 64
	excerptLine   = 1 << 10
	elision       = "[...]"
)

var (
	errorWords = []string{
		"error", "exception", "fatal", "panic", "failed", "out of memory", "not enough memory", "no available memory",
		"unrecognized", "invalid argument", "assert", "segmentation", "killed", "already in use", "no space left", "timeout",
	}
	colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
)

// Excerpt returns a log's first errors and its end, as at most 16 KiB of
// UTF-8. The first error names the cause; the last often only wraps it.
func Excerpt(path string) string {
	data, _ := os.ReadFile(path)
	lines := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	var first, last []string
	// The end is given its share first, then whatever the errors leave.
	size := 0
	takeEnd := func(limit, downTo int) {
		for len(lines) > downTo {
			line := tidy(lines[len(lines)-1])
			if size+len(line)+1 > limit {
				return
			}
			last, lines, size = append(last, line), lines[:len(lines)-1], size+len(line)+1
		}
	}
	takeEnd(excerptSize-excerptErrors, 0)
	next := 0
	for i, line := range lines {
		if lower := strings.ToLower(line); slices.ContainsFunc(errorWords, func(w string) bool { return strings.Contains(lower, w) }) {
			if line = tidy(line); size+len(line)+1 > excerptSize {
				break
			} else if !slices.Contains(first, line) { // every rank repeats it
				first, size, next = append(first, line), size+len(line)+1, i+1
			}
		}
	}
	takeEnd(excerptSize, next)
	if len(lines) > len(first) {
		first = append(first, elision)
	}
	slices.Reverse(last)
	return strings.Join(append(first, last...), "\n")
}

func tidy(line string) string {
	if len(line) > excerptLine {
		line = line[:excerptLine/2] + elision + line[len(line)-excerptLine/2:]
	}
	return strings.ToValidUTF8(strings.ReplaceAll(colour.ReplaceAllString(line, ""), "\x00", ""), "?")
}

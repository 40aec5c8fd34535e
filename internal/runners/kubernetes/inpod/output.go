package inpod

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"nightjar/tuner"
)

// Each line of a container's output starts with a mark, so nothing that a server
// prints can pass for a result.
const (
	logMark    = "| "
	resultMark = "= "
)

// A kubelet starts a new file when a container's output passes 10 MiB, and serves only
// the newest. So output stops after liveBytes, but for the log's end and the result.
const (
	liveBytes = 4 << 20
	endBytes  = 1 << 20
	lineCost  = 48 // what the container's runtime adds to each line
	cutNote   = "[nightjar: the middle of this log was dropped]\n"
)

// reporter writes a launch's output.
type reporter struct {
	out     io.Writer
	logFile string
	offset  int64 // how much of the log has been written
	spent   int
	last    []byte // the result that was written last
}

// progress writes what is new of a launch under way.
func (r *reporter) progress(result tuner.LaunchResult) {
	for line := range strings.Lines(r.unread(liveBytes-r.spent, false)) {
		if r.spent >= liveBytes {
			return
		}
		r.offset += int64(len(line))
		r.line(logMark, line)
	}
	if r.spent < liveBytes && result.Finished.IsZero() && !result.Started.IsZero() {
		r.result(result)
	}
}

// finish writes the end of the log, and the whole result.
func (r *reporter) finish(result tuner.LaunchResult) {
	r.progress(result)
	lines := strings.SplitAfter(r.unread(endBytes, true), "\n")
	first, size := len(lines), 0
	for first > 0 && size+len(lines[first-1])+lineCost < endBytes {
		first--
		size += len(lines[first]) + lineCost
	}
	if first > 0 {
		r.line(logMark, cutNote)
	}
	for _, line := range lines[first:] {
		if line != "" {
			r.line(logMark, line)
		}
	}
	r.result(result)
}

// unread returns the first or the last bytes of what the log has gained.
func (r *reporter) unread(limit int, last bool) string {
	file, err := os.Open(r.logFile)
	if err != nil {
		return ""
	}
	defer file.Close()
	from := r.offset
	if info, err := file.Stat(); err == nil && last {
		from = max(from, info.Size()-int64(limit))
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, from, int64(max(limit, 0))))
	return string(data)
}

func (r *reporter) result(result tuner.LaunchResult) {
	if data, _ := json.Marshal(result); !bytes.Equal(data, r.last) { // it was read from JSON
		r.last = data
		r.line(resultMark, string(data))
	}
}

func (r *reporter) line(mark, text string) {
	r.spent += len(text) + lineCost
	fmt.Fprintf(r.out, "%s%s\n", mark, strings.TrimSuffix(text, "\n"))
}

// Parse splits a container's output into its log and its latest result, which is empty
// if there is none. What has no mark, such as a complaint of the worker's, joins the log.
func Parse(output string) (log string, result tuner.LaunchResult) {
	var text strings.Builder
	for line := range strings.Lines(output) {
		data, isResult := strings.CutPrefix(line, resultMark)
		var read tuner.LaunchResult
		if !isResult {
			text.WriteString(strings.TrimPrefix(line, logMark))
		} else if json.Unmarshal([]byte(data), &read) == nil {
			result = read
		}
	}
	return text.String(), result
}

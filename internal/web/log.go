package web

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"nightjar/internal/report"
	"nightjar/store"
)

// logTail is how much of a log its page shows.
const logTail = 256 << 10

// launchLog is the log of one launch.
type launchLog struct {
	Attempt store.ID
	Name    string
	Live    bool
	file    *os.File
	size    int64
}

// openLog opens only a file that the store names, and only within its job's own folder.
func (s *Server) openLog(r *http.Request) (*launchLog, error) {
	e, err := s.attempt(r)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(e.Jobs, func(j *store.Job) bool { return strconv.Itoa(j.Seq) == r.PathValue("job") })
	n, _ := strconv.Atoi(r.PathValue("launch"))
	if at < 0 || n < 1 || n > min(len(e.Jobs[at].Status.Launches), len(e.Jobs[at].Launches)) {
		return nil, notFound("Attempt %s has no such launch.", e.Attempt.ID)
	}
	job := e.Jobs[at]
	dir, name := filepath.Split(job.Status.Launches[n-1].Log)
	gone := notFound("This log is not kept. Logs are deleted after retention.logs.")
	if filepath.Base(dir) != string(job.Key) {
		return nil, gone
	}
	info, err := os.Lstat(filepath.Join(dir, name))
	if err != nil || !info.Mode().IsRegular() {
		return nil, gone
	}
	file, err := os.OpenInRoot(dir, name)
	return &launchLog{e.Attempt.ID, fmt.Sprintf("job %d, %s", job.Seq, launchName(job, n-1)), job.Open(), file, info.Size()}, err
}

func (s *Server) logPage(r *http.Request, f *frame) error {
	log, err := s.openLog(r)
	if err != nil {
		return err
	}
	defer log.file.Close()
	from := max(log.size-logTail, 0)
	data, err := io.ReadAll(io.NewSectionReader(log.file, from, logTail))
	// A progress bar redraws its line; as lines of their own, the steps stay readable.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if _, rest, found := strings.Cut(text, "\n"); found && from > 0 {
		text = rest
	}
	f.Title, f.Live, f.Page = "Log of "+log.Name, log.Live, struct {
		*launchLog
		Text, Whole string
		Cut         bool
	}{log, report.Printable(text), apiRoot + r.URL.EscapedPath(), from > 0}
	return err
}

func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	log, err := s.openLog(r)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	defer log.file.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	http.ServeContent(w, r, "", time.Time{}, log.file)
}

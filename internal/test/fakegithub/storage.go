package fakegithub

import (
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// retention is how long an artifact is kept.
const retention = 90 * 24 * time.Hour

// blob is something to download, for a minute.
type blob struct {
	data    []byte
	expires time.Time
}

func (s *Server) redirect(data []byte) reply {
	maps.DeleteFunc(s.blobs, func(_ string, b blob) bool { return !s.now().Before(b.expires) })
	key := fmt.Sprint(s.nextID())
	s.blobs[key] = blob{data, s.now().Add(time.Minute)}
	return reply{status: http.StatusFound, header: http.Header{"Location": {s.URL + "/storage/" + key + "?signature=secret"}}}
}

func (s *Server) serveBlob(w http.ResponseWriter, req *http.Request) {
	if req.Header.Get("Authorization") != "" {
		s.t.Errorf("the credential was sent to GitHub's storage, which is another party's")
	}
	s.mu.Lock()
	b := s.blobs[req.PathValue("key")]
	s.mu.Unlock()
	if !s.now().Before(b.expires) {
		http.Error(w, "the link has expired", http.StatusForbidden)
		return
	}
	_, _ = w.Write(b.data)
}

// ExpireArtifacts ends the retention of every artifact uploaded so far.
func (s *Server) ExpireArtifacts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.purged = s.now()
}

func (s *Server) expired(a *artifact) bool {
	return s.now().Sub(a.created) >= retention || !a.created.After(s.purged)
}

func (s *Server) listArtifacts(c call) reply {
	r := s.run(c.number("run_id"))
	if r == nil {
		return notFound
	}
	made := slices.DeleteFunc(slices.Clone(r.artifacts), func(a *artifact) bool { return a.created.After(s.now()) })
	return paged(c, "artifacts", made, func(a *artifact) object {
		url := s.api("/actions/artifacts/%d", a.id)
		return object{
			"id": a.id, "node_id": fmt.Sprint("A_", a.id), "name": a.Name, "size_in_bytes": len(a.Files) << 10, "url": url, "archive_download_url": url + "/zip",
			"expired": s.expired(a), "created_at": a.created, "updated_at": a.created, "expires_at": a.created.Add(retention),
			"workflow_run": object{"id": r.ID, "head_branch": r.Branch, "head_sha": r.Head},
		}
	})
}

func (s *Server) downloadArtifact(c call) reply {
	for _, r := range s.runs {
		for _, a := range r.artifacts {
			switch {
			case a.id != c.number("artifact_id"):
			case s.expired(a):
				return refuse(http.StatusGone, "Artifact has expired")
			case a.Bare:
				return s.redirect([]byte(a.Files[a.Name]))
			default:
				return s.redirect(s.zip(a.Files))
			}
		}
	}
	return notFound
}

func (s *Server) zip(files map[string]string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range files {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = file.Write([]byte(text))
		}
		if err != nil {
			s.t.Error(err)
		}
	}
	if err := archive.Close(); err != nil {
		s.t.Error(err)
	}
	return out.Bytes()
}

func (s *Server) downloadLog(c call) reply {
	for _, r := range s.runs {
		for _, j := range r.jobs {
			if j.id != c.number("job_id") || j.Lost || !j.hadRunner(s.now()) {
				continue
			}
			log := []byte("\uFEFF")
			for line := range strings.Lines(j.Log) {
				log = fmt.Appendf(log, "%s %s", j.started.Format("2006-01-02T15:04:05.0000000Z"), line)
			}
			return s.redirect(log)
		}
	}
	return notFound
}

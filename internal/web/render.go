package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

//go:embed templates static
var files embed.FS

// frame is what every page is drawn in.
type frame struct {
	Title      string
	Repository string // empty leaves out the navigation
	Path       string
	Tab        string
	Paused     bool
	Alerts     []string
	Notice     string
	Live       bool // the page keeps itself up to date
	Soon       bool // and looks again soon, since part of it is being worked out
	Page       any  // what the named template draws
}

func (s *Server) frame(r *http.Request) frame {
	cfg := s.settings.Load().Config
	tab, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	f := frame{Repository: report.Repository(cfg), Path: r.URL.RequestURI(), Tab: tab, Notice: cfg.PullRequest.Notice, Live: true}
	f.Paused, _ = s.agent.Paused() // a store that cannot be read shows in the health
	if err := s.checkHealth(!s.agent.Pulse().Ended.IsZero()); err != nil {
		f.Alerts = append(f.Alerts, "Nightjar is in trouble: "+err.Error())
	}
	if err := s.refused.Load(); err != nil {
		f.Alerts = append(f.Alerts, "The new settings were refused, and the old ones stay in force: "+(*err).Error())
	}
	return f
}

// templates are parsed on first use, since most commands draw no page.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"aimOf": func(s store.Summary) string { return report.Clip(report.Line(report.AimOf(s)), 300) },
		"aim": func(kind store.Kind, c tuner.Change) string {
			return report.Clip(report.Line(report.Aim(kind, c)), 300)
		},
		"line":      func(text string) string { return report.Clip(report.Line(text), 1500) },
		"printable": report.Printable,
		"join":      strings.Join,
		"keys":      report.Keys,
		"count":     report.Count,
		"percent":   report.Percent,
		"interval":  report.Interval,
		"gpuHours":  report.GPUHours,
		"metric":    report.MetricName,
		"group":     report.GroupOf,
		"day":       func(t time.Time) string { return t.Local().Format("Mon 2 Jan 2006") },
		"clock":     func(t time.Time) string { return t.Local().Format("15:04") },
		"moment":    func(t time.Time) string { return t.Local().Format("Mon 2 Jan, 15:04 MST") },
		"stamp":     func(t time.Time) string { return t.Local().Format("2 Jan 15:04:05") },
		"recipeURL": func(key tuner.Key) string { return "/recipes/" + url.PathEscape(string(key)) },
		"onWeb":     func(url string) bool { return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://") },
	}).ParseFS(files, "templates/*.html"))
})

func (s *Server) write(w http.ResponseWriter, status int, name string, f frame) {
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, name, f); err != nil {
		s.log.Error("A page could not be drawn", "page", name, "error", err)
		http.Error(w, "This page could not be drawn; the daemon's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // the reader may have gone
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	data, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", `"`+digestOf(data)+`"`)
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// WriteAttempt writes an attempt as one HTML file that needs no server, runs no
// script and loads nothing.
func WriteAttempt(w io.Writer, e store.Evidence, cfg policies.Config) error {
	style, err := files.ReadFile("static/style.css")
	if err != nil {
		return err
	}
	view := newAttemptView(e, time.Now())
	view.Alone = true
	return templates().ExecuteTemplate(w, "attempt-file", struct {
		frame
		Style  template.CSS
		Policy string
	}{
		frame{Title: view.Title, Repository: report.Repository(cfg), Notice: cfg.PullRequest.Notice, Page: view},
		template.CSS(style), fmt.Sprintf("default-src 'none'; style-src 'sha256-%s'", digestOf(style)),
	})
}

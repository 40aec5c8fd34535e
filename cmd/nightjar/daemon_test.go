package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nightjar/internal/test/testenv"
)

// served is a daemon in a process of its own.
type served struct {
	t       testing.TB
	cmd     *exec.Cmd
	records chan logRecord
	url     string
	token   string // the state folder's, once signIn has read it
}

type logRecord struct{ Msg, Error, Dashboard, Link, line string }

// startDaemon returns once the daemon says that it is serving. It inherits no token and no webhook.
func startDaemon(t testing.TB, program string, args ...string) *served {
	t.Helper()
	d := &served{t: t, cmd: exec.Command(program, append([]string{"serve", "--json"}, args...)...), records: make(chan logRecord, 1000)}
	d.cmd.Env = append(os.Environ(), "NIGHTJAR_DASHBOARD_TOKEN=", "NIGHTJAR_WEBHOOK_URL=", "GORACE=atexit_sleep_ms=0")
	stderr, err := d.cmd.StderrPipe()
	if err == nil {
		err = d.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = d.cmd.Process.Kill(), d.cmd.Wait() })
	go func() {
		defer close(d.records)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			record := logRecord{line: lines.Text()}
			_ = json.Unmarshal(lines.Bytes(), &record) // await refuses a line without a message
			d.records <- record
		}
	}()
	d.url = d.await("Serving").Dashboard
	return d
}

func (d *served) await(message string) logRecord {
	d.t.Helper()
	for timeout := time.After(2 * time.Minute); ; {
		select {
		case <-timeout:
			d.t.Fatalf("the daemon never logged %q", message)
		case record := <-d.records:
			if record.Msg == "" || strings.Contains(record.line, "secret") {
				d.t.Fatalf("waiting for %q, the daemon said %q", message, record.line)
			}
			if strings.Contains(record.Msg, message) {
				return record
			}
		}
	}
}

// signIn takes the token from the private page that the daemon's log links to.
func (d *served) signIn() *served {
	d.t.Helper()
	record := d.await("Sign in")
	file := strings.TrimPrefix(record.Link, "file://")
	page, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(page), d.url+"/?token=")
	d.token, _, _ = strings.Cut(rest, `"`)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(record.line, d.token) {
		d.t.Fatalf("the token %q is not the owner's alone (%v): %s", d.token, err, record.line)
	}
	return d
}

func (d *served) signal(s syscall.Signal) {
	d.t.Helper()
	if err := d.cmd.Process.Signal(s); err != nil {
		d.t.Fatal(err)
	}
}

func (d *served) stop() {
	d.t.Helper()
	d.signal(syscall.SIGTERM)
	d.await("Stopping")
	if err := d.cmd.Wait(); err != nil {
		d.t.Errorf("after SIGTERM: %v", err)
	}
}

// expect makes a request, and checks its status and a part of its answer.
func (d *served) expect(request, token string, status int, part string) {
	d.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, _ := http.NewRequestWithContext(d.t.Context(), method, d.url+path, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), part) {
		d.t.Fatalf("%s: want %d and %q, got %d:\n%s", request, status, part, response.StatusCode, body)
	}
}

// untunable gives a night nothing to try.
var untunable = map[string]string{"recipes/a.yaml": "engine: other\nmodel: toy\nscript: ./bench.sh\nworkloads: [{isl: 8, osl: 8, concurrency: [1]}]\n", "bench.sh": "#!/bin/sh\n"}

func TestDaemon_TwoShareAMachine(t *testing.T) {
	t.Parallel()
	repo := testenv.Repo(t, untunable)
	first := startDaemon(t, "nightjar", "--repo", repo, "--state", t.TempDir()).signIn()
	second := startDaemon(t, "nightjar", "--repo", repo, "--state", t.TempDir(), "--no-schedule").signIn()
	first.expect("POST /api/v1/pause", "", http.StatusUnauthorized, "token")
	first.expect("GET /metrics", second.token, http.StatusUnauthorized, "token")
	first.expect("GET /healthz", "", http.StatusOK, "ok")
	first.expect("GET /api/v1/status", first.token, http.StatusOK, `"next_night":"`)
	second.expect("GET /api/v1/status", second.token, http.StatusOK, `"next_night":null`)
	first.stop()
	second.stop()
}

func TestDaemon_ReloadsAndSendsOneDigest(t *testing.T) {
	t.Parallel()
	digests := make(chan string, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		digests <- string(body)
	}))
	defer webhook.Close()
	const token = "secret-0123456789abcdef"
	dir, repo := t.TempDir(), testenv.Repo(t, untunable)
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("token", token)
	write("webhook", webhook.URL+"/secret\n")
	write("nightjar.yaml", "budget: {gpu_hours: 11}\n")
	args := []string{"--config", filepath.Join(dir, "nightjar.yaml"), "--repo", repo, "--state", filepath.Join(dir, "state"), "--listen", "0", "--no-schedule"}
	d := startDaemon(t, "nightjar", args...).signIn()

	for text, why := range map[string]string{
		"budget: {gpu_huors: 22}":                                 "gpu_hours",
		"budget: {gpu_hours: 22}\nrunner: {kind: slurm}":          "runner.kind",
		"budget: {gpu_hours: 22}\ndigest: {webhook_file: absent}": "webhook_file",
	} {
		write("nightjar.yaml", text)
		d.signal(syscall.SIGHUP)
		if got := d.await("refused").Error; !strings.Contains(got, why) {
			t.Errorf("%q is refused for %q", text, got)
		}
	}
	d.expect("GET /", d.token, http.StatusOK, "old ones stay in force")
	d.expect("GET /metrics", d.token, http.StatusOK, "nightjar_config_last_reload_successful 0")
	d.expect("POST /api/v1/run", d.token, http.StatusOK, `"night":1`)
	d.await("The night is over")
	d.expect("GET /api/v1/nights/1", d.token, http.StatusOK, `"budget":{"gpu_hours":11,`)

	write("nightjar.yaml", "budget: {gpu_hours: 22}\ndigest: {webhook_file: webhook}\ndashboard: {token_file: token}\n")
	d.signal(syscall.SIGHUP)
	d.await("reloaded")
	d.expect("GET /", d.token, http.StatusUnauthorized, "Sign in")
	d.expect("GET /readyz", "", http.StatusOK, "ok")
	d.await("The digest is sent")
	d.expect("POST /api/v1/run", token, http.StatusOK, `"night":2`)
	d.await("The digest is sent")
	d.signal(syscall.SIGKILL)

	d = startDaemon(t, "nightjar", args...)
	d.expect("POST /api/v1/run", token, http.StatusOK, `"night":3`)
	d.await("The digest is sent")
	d.stop()
	for i, want := range []string{"of 11 GPU-hours", "of 22 GPU-hours", "Night 3"} {
		if got := <-digests; !strings.Contains(got, want) {
			t.Errorf("digest %d lacks %q: %s", i+1, want, got)
		}
	}
}

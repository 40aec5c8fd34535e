package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"nightjar/internal/checklist"
	"nightjar/internal/doctor"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/slurmtest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
)

const patientRecipe = "script: sh bench.sh\nworkloads: [{isl: 8, osl: 8, concurrency: 1}]\n"

// patient is a repository and a state folder for doctor to examine.
type patient struct {
	t           *testing.T
	repo, state string
}

func newPatient(t *testing.T, recipe string) patient {
	return patient{t, testenv.Repo(t, map[string]string{"recipes/r.yaml": patientRecipe + recipe}), t.TempDir()}
}

// expect runs doctor with the settings. Each of want is "NAME|STATUS|TEXT" of
// some check, and no check but those may fail.
func (p patient) expect(settings string, want ...string) {
	p.t.Helper()
	file := filepath.Join(p.t.TempDir(), "nightjar.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "repo: %q\n%s", p.repo, settings), 0o600); err != nil {
		p.t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	status := execute(p.t.Context(), []string{"doctor", "--json", "--config", file, "--state", p.state}, &stdout, &stderr)
	var report doctor.Report
	if err := json.Unmarshal(stdout.Bytes(), &report); err != nil {
		p.t.Fatalf("status %d: %s", status, &stderr)
	}
	matches := func(c checklist.Check, want string) bool {
		text, ok := strings.CutPrefix(want, c.Name+"|"+string(c.Status)+"|")
		return ok && strings.Contains(c.Detail+" → "+c.Remedy, text)
	}
	for _, w := range want {
		if !slices.ContainsFunc(report.Checks, func(c checklist.Check) bool { return matches(c, w) }) {
			p.t.Errorf("no check is %q:\n%s", w, &stdout)
		}
	}
	wantStatus := 0
	for _, c := range report.Checks {
		if c.Status != checklist.Failed {
			continue
		}
		if wantStatus = 1; c.Remedy == "" || !slices.ContainsFunc(want, func(w string) bool { return matches(c, w) }) {
			p.t.Errorf("unexpected, or without a remedy: %+v", c)
		}
	}
	if status != wantStatus || report.OK != (status == 0) {
		p.t.Errorf("status %d and ok %v, want status %d", status, report.OK, wantStatus)
	}
}

func serveForDoctor(t *testing.T, h http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func TestDoctorOnGitHub(t *testing.T) {
	t.Parallel()
	const workflow = `run-name: ${{ inputs.name }}
on:
  workflow_dispatch:
    inputs:
      name: {required: true}
      nightjar-job: {required: true}
`
	hub := fakegithub.New(t, map[string]string{"recipes/r.yaml": patientRecipe, ".github/workflows/e2e-tests.yml": workflow})
	p, forge := patient{t, hub.CloneURL(), t.TempDir()}, hub.Config()
	settings := fmt.Sprintf("forge: {kind: github, api_url: %q, token_file: %q}\nrunner: {kind: actions}\n", forge.APIURL, forge.TokenFile)

	hub.Deny(fakegithub.WritePulls)
	p.expect(settings, "GitHub credential|ok|acts as", "GitHub permission: Contents|ok|", "GitHub permission: Pull requests|failed|grant Pull requests",
		"recipes|ok|1 of 1", "Actions workflow|ok|e2e-tests.yml", "GitHub permission: Actions|ok|")
	hub.RevokeTokens()
	p.expect(settings, "GitHub credential|failed|make a new one", "repository|skipped|", "Actions workflow|skipped|")
	p.expect(fmt.Sprintf("forge: {kind: github, api_url: %q, token_env: NIGHTJAR_NO_SUCH_TOKEN}\n", forge.APIURL), "GitHub credential|failed|$NIGHTJAR_NO_SUCH_TOKEN holds no GitHub token")
	if journal := hub.Journal(); len(journal) > 0 || !slices.Equal(hub.Branches(), []string{"main"}) {
		t.Errorf("doctor wrote to GitHub: %q, %q", journal, hub.Branches())
	}
}

func TestDoctorRehearsesAPush(t *testing.T) {
	t.Parallel()
	p := newPatient(t, "")
	p.expect("", "push permission|ok|")
	// Git's own server lets anyone fetch, and nobody push without a name.
	backend := &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + p.repo, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard}
	p.repo, p.state = serveForDoctor(t, backend.ServeHTTP).URL+"/.git", t.TempDir()
	p.expect("", "recipes|ok|1 of 1", "push permission|failed|let this user push nightjar/* branches")
}

func TestDoctorAsksTheRegistry(t *testing.T) {
	t.Parallel()
	server := serveForDoctor(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))).ServeHTTP)
	repository := strings.TrimPrefix(server.URL, "http://") + "/team/server"
	for _, tag := range []string{"v1.0", "v1.1"} {
		image, _ := random.Image(16, 1)
		config, _ := image.ConfigFile()
		config.OS, config.Architecture = "linux", "amd64"
		image, _ = mutate.ConfigFile(image, config)
		ref, _ := name.NewTag(repository + ":" + tag)
		if err := remote.Write(ref, image); err != nil {
			t.Fatal(err)
		}
	}
	p := newPatient(t, "image: "+repository+":v1.0\n")
	p.expect("", "registry|ok|could move to "+repository+":v1.1")
	newPatient(t, "arch: aarch64\nimage: "+repository+":v1.0\n").expect("", "registry|failed|has no linux/arm64 build")
	newPatient(t, "image: "+repository+":v0.9\n").expect("", "registry|failed|correct the image of r")

	refusing := serveForDoctor(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	p = newPatient(t, "image: "+strings.TrimPrefix(refusing.URL, "http://")+"/team/server:v1\n")
	p.expect("", "registry|failed|/team/server:v1")
	p.expect("images: {bump: false}\n", "registry|warning|/team/server:v1")
}

func TestDoctorAsksTheOfficialSource(t *testing.T) {
	t.Parallel()
	p := newPatient(t, "")
	// The API does not know this recipe's model, and must be asked all the same.
	api := serveForDoctor(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/benchmarks" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "[]")
	})
	p.expect("official: {kind: inferencex, url: "+api.URL+"/api/v1}\n", "official results|warning|has nothing for r")
	p.expect("official: {kind: inferencex, url: "+api.URL+"/wrong}\n", "official results|failed|404")

	file := filepath.Join(t.TempDir(), "official.csv")
	p.expect("official: {kind: file, file: "+file+"}\n", "official results|failed|official.csv")
	if err := os.WriteFile(file, []byte("isl,osl,conc,output_throughput\n8,8,1,100\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p.expect("official: {kind: file, file: "+file+"}\n", "official results|ok|has 1 row for r")
}

func TestDoctorAsksTheAdvisor(t *testing.T) {
	const key = "key-of-the-advisor"
	server := serveForDoctor(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/v1/models":
			http.NotFound(w, r)
		case r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, `{"error": {"message": "wrong key"}}`, http.StatusUnauthorized)
		default:
			fmt.Fprint(w, `{"data": [{"id": "my-model"}]}`)
		}
	})
	p := newPatient(t, "")
	settings := func(path, model string) string {
		return fmt.Sprintf("advisor: {base_url: %q, model: %s, api_key_env: ADVISOR_KEY}\n", server.URL+path, model)
	}
	for _, tt := range [][3]string{
		{"", settings("/v1", "my-model"), "advisor|failed|$ADVISOR_KEY holds no key"},
		{"another-key", settings("/v1", "my-model"), "advisor|failed|answers 401"},
		{key, settings("/v1", "my-model"), "advisor|ok|serves my-model"},
		{key, settings("/v1", "my-modle"), "advisor|warning|such as my-model"},
		{key, settings("", "my-model"), "advisor|warning|ends in /v1"},
		{key, settings("/v1", key), "advisor|warning|does not list [redacted]"},
	} {
		t.Setenv("ADVISOR_KEY", tt[0])
		p.expect(tt[1], tt[2])
	}
}

func TestDoctorLooksAtTheStore(t *testing.T) {
	t.Parallel()
	p := newPatient(t, "")
	file := filepath.Join(p.state, "nightjar.db")
	p.expect("", "store|ok|none yet")
	if _, err := os.Stat(file); err == nil {
		t.Error("doctor made a store")
	}
	held, err := store.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	p.expect("", "store|failed|does not answer", "recipes|ok|")
	held.Close()
	p.expect("", "store|ok|opens")
	if err := os.WriteFile(file, []byte("not a store"), 0o600); err != nil {
		t.Fatal(err)
	}
	p.expect("", "store|failed|backup")
}

func TestDoctorRehearsesASlurmJob(t *testing.T) {
	cluster := slurmtest.Start(t, 2)
	t.Setenv("SLURM_CONF", cluster.Config)
	p := newPatient(t, "gpus: 2\n")
	p.expect("runner: {kind: slurm}\n", "Slurm|ok|a job of 2 GPUs")
	p.expect("runner: {kind: slurm, slurm: {partition: nowhere}}\n", "Slurm|failed|nvalid partition")
	newPatient(t, "gpus: 8\n").expect("runner: {kind: slurm}\n", "Slurm|failed|a job of 8 GPUs is refused")
	if jobs := cluster.Run("squeue", "--noheader", "--states=all"); jobs != "" {
		t.Errorf("doctor submitted %s", jobs)
	}
}

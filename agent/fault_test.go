package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	memory "github.com/google/go-containerregistry/pkg/registry"

	"nightjar/agent/seam"
	"nightjar/internal/registry"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/registrytest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func TestAFailedServerIsAReasonAndNeverAResult(t *testing.T) {
	for _, c := range []struct {
		arm  tuner.Arm
		kind tuner.FailureKind
		conc int // where it strikes
		want store.Reason
	}{
		{tuner.Candidate, tuner.NoStart, 0, store.ReasonIncompatible},
		{tuner.Candidate, tuner.Crashed, 64, store.ReasonIncompatible},
		{tuner.Candidate, tuner.TimedOut, 16, store.ReasonIncompatible},
		{tuner.Candidate, tuner.Infrastructure, 0, store.ReasonInfrastructure},
		{tuner.Control, tuner.Crashed, 64, store.ReasonInfrastructure},
	} {
		t.Run(string(c.arm)+" "+string(c.kind), func(t *testing.T) {
			r := slotsRig(t, "", "a")
			r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
				if s.Arm != c.arm || s.Point.Conc < c.conc {
					return nil
				}
				return &tuner.Failure{Kind: c.kind, Detail: "It went wrong.", Excerpt: "the last words"}
			}
			a := r.Expect(r.Try(winning, "a").Attempt.ID, store.Closed, c.want).Attempt
			if s := a.Summary(); s.Verdict != "" || s.Gain != nil || s.Pull != nil {
				t.Errorf("verdict %q, gain %v, pull request %v; want none", s.Verdict, s.Gain, s.Pull)
			}
			if a.Ending.Log == "" || a.Ending.Excerpt != "the last words" {
				t.Errorf("the ending lacks the log: %+v", a.Ending)
			}
			if len(r.Cluster.Runs) > 4 {
				t.Errorf("it took %d jobs to give up", len(r.Cluster.Runs))
			}
		})
	}
}

func TestAnInfrastructureFailureComesBackAfterAPause(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [16]\n"})
	r.Cluster.Fail = func(agenttest.Server) *tuner.Failure {
		return &tuner.Failure{Kind: tuner.Infrastructure, Detail: "The node went down."}
	}
	if first := r.Night(); len(first) != 1 || first[0].Reason != store.ReasonInfrastructure {
		t.Fatalf("the first night: %+v", first)
	}
	r.Cluster.Fail = nil
	if atOnce := r.Night(); len(atOnce) != 0 {
		t.Errorf("it came back without a pause: %+v", atOnce)
	}
	r.Now = r.Now.Add(3 * 24 * time.Hour)
	if later := r.Night(); len(later) != 1 {
		t.Errorf("three days later: %+v", later)
	}
}

func TestASearchOfARecipeThatDoesNotRunFindsNoVerdict(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [4, 16]\n"})
	r.Cluster.Fail = func(agenttest.Server) *tuner.Failure {
		return &tuner.Failure{Kind: tuner.NoStart, Detail: "The server exited.", Excerpt: "the last words"}
	}
	if a := r.Expect(r.Night()[0].ID, store.Closed, store.ReasonInfrastructure).Attempt; a.Ending.Log == "" {
		t.Errorf("the ending lacks the log: %+v", a.Ending)
	}
}

type panickingRegistry struct{ twoNewImages }

func (panickingRegistry) Inspect(context.Context, string, string) (tuner.Build, error) {
	panic("index out of range")
}

func TestAPanicCostsOnlyItsAttempt(t *testing.T) {
	r := bumpRig(t, "", func(agenttest.Server) string { return "" })
	r.Parts.Registry, r.Parts.Log = panickingRegistry{}, nil
	r.Restart()
	id := r.Start(bumpToNewest, "a").Attempt
	r.Until(func() bool { return r.Attempt(id).Attempt.State == store.Closed })
	wantWords(t, r.Expect(id, store.Closed, store.ReasonInfrastructure).Attempt.Summary().Activity, "index out of range")
}

func TestAFailedLookupClosesNoBump(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	var down atomic.Bool
	var refused atomic.Int32
	images := memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && down.Load():
			refused.Add(1)
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token": "anyone"}`)
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
		default:
			images.ServeHTTP(w, r)
		}
	}))
	defer hub.Close()
	files := map[string]string{}
	for _, key := range []string{"a", "b"} {
		repository := hub.Listener.Addr().String() + "/server-" + key
		files["recipes/"+key+".yaml"] = agenttest.Recipe + "image: " + repository + ":v1.0\n"
		registrytest.Push(t, repository+":v1.0")
		registrytest.Push(t, repository+":v1.1")
	}
	r := agenttest.New(t, "", files)
	r.Parts.Registry = registry.New(r.Parts.Config.Images, r.Parts.Now)
	r.Restart()
	open := r.Night("a")[0].ID

	down.Store(true)
	r.Pass(time.Hour)
	if made := r.Night(); len(made) > 0 || refused.Load() == 0 {
		t.Fatalf("after %d refused tokens, the night made %+v", refused.Load(), made)
	}
	wantWords(t, strings.Join(r.LastNight().Night.Notes, "\n"), "whether it has a newer image is unknown")

	down.Store(false)
	r.Pass(time.Hour)
	r.Expect(r.Night()[0].ID, store.InReview, "")
	if pull := r.Expect(open, store.InReview, "").Attempt.Pull; pull.Number != 1 || pull.State != tuner.PullOpen {
		t.Errorf("the first bump's pull request is %+v", pull)
	}
}

func TestARestoredStoreTakesNoResultsOfAnotherCommit(t *testing.T) {
	r := slotsRig(t, "", "a")
	r.Try(losing, "a")
	file := filepath.Join(r.State, "nightjar.db")
	if _, err := os.Stat(file + ".bak"); err != nil {
		t.Fatalf("the night left no copy of the store: %v", err)
	}
	id := r.Start(winning, "a").Attempt
	backup := filepath.Join(t.TempDir(), "backup.db")
	if err := r.Store.Backup(backup); err != nil {
		t.Fatal(err)
	}
	r.Until(func() bool { return len(r.Attempt(id).Jobs) == 3 })

	testenv.Commit(t, r.Repo, map[string]string{"NEWS.md": "news"})
	if err := os.Rename(backup, file); err != nil {
		t.Fatal(err)
	}
	r.Restart()
	r.Finish()
	for _, j := range r.Expect(id, store.InReview, "").Jobs {
		ran := r.Cluster.Runs[slices.IndexFunc(r.Cluster.Runs, func(run *agenttest.Run) bool { return run.Job.Key == j.Key })].Job
		if ran.Launches[0].Commit != j.Launches[0].Commit {
			t.Errorf("job %d is of %.8s, and has the results of %.8s", j.Seq, j.Launches[0].Commit, ran.Launches[0].Commit)
		}
	}
}

// refusing is a runner that starts nothing while it is down.
type refusing struct {
	seam.Runner
	down bool
}

func (r *refusing) Start(ctx context.Context, job tuner.Job) error {
	if r.down {
		return errors.New("502 Bad Gateway")
	}
	return r.Runner.Start(ctx, job)
}

func TestOnlyADaemonWithRoundsToLoseSitsOutARefusal(t *testing.T) {
	for name, c := range map[string]struct {
		daemon bool
		jobs   int // before the outage
		state  store.State
		reason store.Reason
	}{
		"a daemon after a round":  {true, 2, store.InReview, ""},
		"a daemon before any job": {true, 0, store.Closed, store.ReasonInfrastructure},
		"run after a round":       {false, 2, store.Closed, store.ReasonInfrastructure},
	} {
		t.Run(name, func(t *testing.T) {
			r := slotsRig(t, "", "a")
			runner := &refusing{Runner: r.Cluster}
			r.Parts.Runner, r.Parts.Scheduled = runner, c.daemon
			r.Restart()
			id := r.Start(winning, "a").Attempt
			r.Until(func() bool { return len(r.Cluster.Runs) == c.jobs })
			runner.down = true
			r.Pass(3 * time.Hour)
			runner.down = false
			r.Finish()
			r.Expect(id, c.state, c.reason)
		})
	}
}

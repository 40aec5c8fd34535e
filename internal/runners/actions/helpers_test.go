package actions_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"nightjar/internal/githubapi"
	"nightjar/internal/runners/actions"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/inferencextest"
	"nightjar/policies"
	"nightjar/tuner"
)

// branches stands in for a clone. The jobs here measure a commit that GitHub has already.
type branches map[string]tuner.Commit

func (b branches) Push(_ context.Context, commit tuner.Commit, name string) error {
	b[name] = commit
	return nil
}

func (b branches) DeleteBranch(_ context.Context, name string, _ tuner.Commit) error {
	delete(b, name)
	return nil
}

func (branches) Without(context.Context, tuner.Commit, string, time.Time) (tuner.Commit, error) {
	return "", errors.ErrUnsupported
}

func (branches) Tree(context.Context, tuner.Commit) (fs.FS, error) { return fstest.MapFS{}, nil }

type site struct {
	*testing.T
	hub      *fakegithub.Server
	cluster  *cluster.Cluster
	api      *githubapi.Client
	cfg      policies.Actions
	state    string
	branches branches
	recipe   tuner.Recipe // five points of eight GPUs
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	files := inferencextest.Files()
	delete(files, "configs/nvidia-master.yaml")
	hub := fakegithub.New(t, files)
	s := &site{T: t, hub: hub, cluster: cluster.Install(t, hub), cfg: policies.Default().Runner.Actions, state: t.TempDir(), branches: branches{}}
	recipes := s.cluster.Recipes(hub.Head(fakegithub.DefaultBranch))
	s.recipe = recipes[slices.IndexFunc(recipes, func(r tuner.Recipe) bool { return r.Key == inferencextest.Stale })]
	var err error
	s.api, err = githubapi.New(hub.Config(), hub.Dir, hub.Clock, http.DefaultTransport)
	s.must(err)
	return s
}

// runner returns a new one each time, as if the daemon had been restarted.
func (s *site) runner() *actions.Runner { return actions.New(s.cfg, s.state, s.api, s.branches) }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// job measures every point of each arm, with evaluations.
func (s *site) job(arms ...tuner.Arm) tuner.Job {
	job := tuner.Job{Key: "a1-test-1", Purpose: tuner.ForProof, Recipe: s.recipe}
	for _, arm := range arms {
		job.Launches = append(job.Launches, tuner.Launch{Arm: arm, Commit: s.hub.Head(fakegithub.DefaultBranch), Image: s.recipe.Image, Points: s.recipe.Points, Eval: true})
	}
	return job
}

func (s *site) pollAfter(d time.Duration) tuner.JobStatus {
	s.Helper()
	s.hub.Clock.Advance(d)
	status, err := s.runner().Poll(s.Context(), s.job().Key)
	s.must(err)
	return status
}

func (s *site) finish() tuner.JobStatus {
	s.Helper()
	for wait := 25 * time.Minute; wait < 100*time.Hour; wait *= 2 {
		if status := s.pollAfter(wait); status.State == tuner.Ended {
			if len(s.branches) > 0 {
				s.Errorf("branches were left behind: %v", s.branches)
			}
			return status
		}
	}
	s.Fatal("the job never ended")
	return tuner.JobStatus{}
}

// candidate runs one launch to its end.
func (s *site) candidate() tuner.LaunchResult {
	s.Helper()
	s.must(s.runner().Start(s.Context(), s.job(tuner.Candidate)))
	return s.finish().Launches[0]
}

func (s *site) wrote(prefix string, want int) {
	s.Helper()
	if lines := slices.DeleteFunc(s.hub.Journal(), func(line string) bool { return !strings.HasPrefix(line, prefix) }); len(lines) != want {
		s.Errorf("%d writes of %q, want %d: %q", len(lines), prefix, want, lines)
	}
}

func (s *site) whole(r tuner.LaunchResult) {
	s.Helper()
	if r.Failure != nil || len(r.Measurements) != 5 || len(r.Scores) != 1 {
		s.Errorf("%d measurements and %d scores; failure %+v; warnings %q", len(r.Measurements), len(r.Scores), r.Failure, r.Warnings)
	}
}

func (s *site) failed(r tuner.LaunchResult, kind tuner.FailureKind, detail string) {
	s.Helper()
	if r.Failure == nil || r.Failure.Kind != kind || !strings.Contains(r.Failure.Detail, detail) {
		s.Fatalf("the failure is %+v, want %s with %q", r.Failure, kind, detail)
	}
}

// strikeOnce has a fault befall the first request whose path has a suffix.
func (s *site) strikeOnce(suffix string, fault fakegithub.Fault) {
	s.hub.Intercept(func(r *http.Request) fakegithub.Fault {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return fakegithub.Fault{}
		}
		s.hub.Intercept(nil)
		return fault
	})
}

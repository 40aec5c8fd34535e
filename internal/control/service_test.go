package control

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/agent"
	"nightjar/internal/input"
	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

type holder struct {
	*agent.Agent
	*store.Store
}

func serve(t *testing.T, dir string, s Service) (Service, func()) {
	t.Helper()
	stop, err := Serve(dir, s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	remote, ok := Dial(dir)
	if !ok {
		t.Fatal("nothing answers on the socket")
	}
	return remote, stop
}

func same[T any](t *testing.T, local, remote Service, call func(Service) (T, error)) {
	t.Helper()
	var texts []string
	for _, s := range []Service{local, remote} {
		result, err := call(s)
		data, bad := json.Marshal(result)
		if err := errors.Join(err, bad); err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(data))
	}
	if texts[0] != texts[1] || len(texts[0]) < 50 {
		t.Errorf("in process:\n%s\nover the socket:\n%s", texts[0], texts[1])
	}
}

func TestTheSocketGivesTheSameService(t *testing.T) {
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": agenttest.Recipe + "tune:\n  slots: [8, 16]\n"})
	r.Try(agenttest.Set("slots", "9"), "a")
	local := holder{r.Agent, r.Store}
	remote, stop := serve(t, r.State, local)
	same(t, local, remote, func(s Service) ([]store.Summary, error) { return s.Attempts(store.Query{Recipe: "a"}) })
	same(t, local, remote, func(s Service) (store.Evidence, error) { return s.Attempt("a") })
	same(t, local, remote, func(s Service) (store.NightReport, error) { return s.Night(0, 0) })
	same(t, local, remote, func(s Service) (store.Ledger, error) { return s.Ledger("a") })
	same(t, local, remote, func(s Service) (string, error) {
		plan, err := s.Plan(t.Context(), []tuner.Key{"a"})
		return NewPlanView(plan).Text(), err
	})

	if answer, err := remote.Submit(t.Context(), store.Request{Action: store.ActionRetry, Target: "1", By: "someone"}); err != nil || answer.Attempt != 2 {
		t.Errorf("retry: %+v, %v", answer, err)
	}
	if _, err := remote.Attempt("99"); !input.IsError(err) || !strings.Contains(err.Error(), `"99"`) {
		t.Errorf("a mistake of the user's arrives as %#v", err)
	}
	if err := remote.Backup(filepath.Join(r.State, "no", "folder")); err == nil || input.IsError(err) {
		t.Errorf("a failure arrives as %#v", err)
	}
	stop()
	if _, err := remote.Submit(context.Background(), store.Request{Action: store.ActionPause}); !errors.Is(err, ErrGone) {
		t.Errorf("once the holder has gone: %v", err)
	}
}

func TestAPanicReachesTheCommandAsABug(t *testing.T) {
	remote, _ := serve(t, t.TempDir(), holder{}) // which has no store to back up
	err := remote.Backup(filepath.Join(t.TempDir(), "copy"))
	if err == nil || !strings.Contains(err.Error(), "a bug in Nightjar") || !strings.Contains(err.Error(), "backup.go") {
		t.Errorf("a panic arrives as %v", err)
	}
}

func TestOnlyItsOwnerReachesTheSocket(t *testing.T) {
	short, err := os.MkdirTemp("", "nj") //nolint:usetesting // a test's own folder is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(short) })
	for _, dir := range []string{short, filepath.Join(t.TempDir(), strings.Repeat("long", 40))} {
		if err := os.MkdirAll(filepath.Join(dir, "control"), 0o777); err != nil {
			t.Fatal(err)
		}
		path, err := socketPath(dir)
		// What a killed holder leaves behind.
		if err := errors.Join(err, os.WriteFile(path, nil, 0o666)); err != nil {
			t.Fatal(err)
		}
		if _, ok := Dial(dir); ok {
			t.Error("a dead socket answers")
		}
		serve(t, dir, holder{})
		for _, name := range []string{path, filepath.Dir(path)} {
			if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s is open to others: %v, %v", name, info, err)
			}
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/internal/demo"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

func TestADemoWithoutItsWinSaysSo(t *testing.T) {
	for state, said := range map[store.State]bool{store.Closed: true, store.InReview: false} {
		var out strings.Builder
		new(app).printNextSteps(&out, demo.Demo{}, []store.Summary{{State: state}})
		if strings.Contains(out.String(), "No win was proved") != said {
			t.Errorf("with an attempt that is %s:\n%s", state, &out)
		}
	}
}

func TestTheDemoTellsAWinAPlaceboAndHarmApart(t *testing.T) {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir(), env: append(os.Environ(), "GORACE=atexit_sleep_ms=0")}
	attempts := s.attempts("demo", "--engine", "simulated", "--dir", "demo")
	if len(attempts) != 3 {
		t.Fatalf("%d attempts: %+v", len(attempts), attempts)
	}
	branches := testenv.Git(t, filepath.Join(s.dir, "demo", "repo"), "branch", "--list", "nightjar/*", "--format=%(refname:short)")
	for _, a := range attempts {
		if a.PullRequest == nil {
			t.Fatalf("no pull request: %+v", a)
		}
		ok := a.State == store.Closed && a.PullRequest.State == tuner.PullClosed
		switch a.Recipes[0] {
		case "neglected":
			ok = a.Kind == store.KindSearch && a.Verdict == tuner.Improved && a.PullRequest.State == tuner.PullOpen && a.PullRequest.Branch == branches
		case "pitfall":
			ok = ok && a.Reason == store.ReasonRegressed
		default:
			ok = ok && a.Verdict != tuner.Improved
		}
		body, err := os.ReadFile(strings.TrimPrefix(a.PullRequest.URL, "file://"))
		if !ok || err != nil || !strings.Contains(string(body), "These figures are simulated") {
			t.Errorf("%+v, with branches %q (%v):\n%s", a, branches, err, body)
		}
	}
}

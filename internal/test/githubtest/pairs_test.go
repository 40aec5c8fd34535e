package githubtest_test

import (
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"nightjar/internal/git"
	"nightjar/internal/test/fakegithub"
	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/inferencextest"
	"nightjar/store"
	"nightjar/tuner"
)

// checked has a pull request with some files checked, on a cluster where
// only users per GPU matter and speculation is half as fast again.
func (w world) checked(files map[string]string) (*store.Trial, string) {
	w.Helper()
	w.listening()
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		r.Speed *= cluster.Throughput(tuner.Point{Conc: 64 * t.Point.Conc / t.Point.GPUs()}) / cluster.Throughput(t.Point)
		if t.Point.Speculation != "" {
			r.Speed *= 1.5
		}
	}
	w.Stride *= 3
	number := w.GitHub.OpenPull(fakegithub.Maintainer, "change", files)
	w.ask(number, fakegithub.Maintainer, "/nightjar check")
	trial := w.Await(1, store.Checked).Latest().Decisive()
	if trial == nil || !trial.Settled() {
		w.Fatalf("there is no verdict:\n%s", w.status(number))
	}
	return trial, w.status(number)
}

func TestCheckOfATopologyChangePairsByUsersPerGPU(t *testing.T) {
	w := quiet(t)
	halved := w.edited(master, "{ tp: 8, conc-start: 4, conc-end: 64 }", "{ tp: 4, conc-start: 2, conc-end: 64 }")
	trial, status := w.checked(map[string]string{master: halved})
	if gain := trial.Judgement.Gain.Value; gain < -0.01 || gain > 0.01 || trial.Judgement.Verdict == tuner.Improved {
		t.Errorf("it is %s, by %v", trial.Judgement.Verdict, gain)
	}
	w.contains("the status", status, "8k1k/tp8/c64 → 8k1k/tp4/c32", "added, on the frontier")
}

func TestCheckOfANewTwinMeetsItsSibling(t *testing.T) {
	t.Parallel()
	before := files()
	head, rest, _ := strings.Cut(before[master], string(inferencextest.Stale)+":")
	_, tail, _ := strings.Cut(rest, "\n\n")
	before[master] = head + tail
	w := newWorld(t, before)
	trial, status := w.checked(map[string]string{master: files()[master]})
	equal(w, "verdict", trial.Judgement.Verdict, tuner.Improved)
	equal(w, "a pass", trial.Passed(), true)
	w.contains("the status", status, "nearest sibling, "+string(inferencextest.StaleSibling))
}

// recipeFiles returns the recipes of a commit of InferenceX, with the workflows that the fake runs.
func recipeFiles(t *testing.T, commit string) map[string]string {
	t.Helper()
	dir := os.Getenv("NIGHTJAR_INFERENCEX")
	if dir == "" {
		t.Skip("skipped: set NIGHTJAR_INFERENCEX to a clone of SemiAnalysisAI/InferenceX")
	}
	tree, err := git.WorkTree(dir).Tree(t.Context(), commit)
	if err != nil {
		t.Skipf("skipped: the checkout lacks this history: %v", err)
	}
	all := inferencextest.Files()
	maps.DeleteFunc(all, func(name, _ string) bool { return !strings.HasPrefix(name, ".github/workflows/") })
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(strings.TrimPrefix(name, ".github/"), "/")
		if err != nil || !entry.Type().IsRegular() || top != "configs" && top != "benchmarks" && top != "runners" && top != changelog {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		all[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestHistoryChecksEndInAVerdict(t *testing.T) {
	for name, commits := range map[string][2]string{
		"topology, 2550": {"0a826be36^", "0a826be36"},
		"twin, 1630":     {"f4a002ef1^", "f4a002ef1"},
		"alone, 2594":    {"cd9f3d561", "19f08478c"},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := recipeFiles(t, commits[0]), recipeFiles(t, commits[1])
			maps.DeleteFunc(after, func(name, text string) bool { return before[name] == text })
			w := newWorld(t, before)
			w.Config.Budget.AttemptGPUHours, w.Config.Budget.GPUHours = 2000, 2000
			w.Config.Recipes.Include = []string{"none"}
			trial, status := w.checked(after)
			if trial.Unscored() || len(trial.Judgement.Missing) != len(trial.Judgement.Lost) {
				t.Errorf("something has no result:\n%s", status)
			}
			t.Log(status)
		})
	}
}

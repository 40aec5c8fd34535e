package githubtest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/test/fakegithub/cluster"
	"nightjar/internal/test/inferencextest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// searching has nights work on one recipe, on a cluster where only users per GPU matter, times some speed.
func (w world) searching(key tuner.Key, speed func(tuner.Point) float64) {
	w.Config.Tuning.Search = true
	w.Config.Recipes.Include = []string{string(key)}
	w.Config.Budget.AttemptGPUHours, w.Config.Budget.GPUHours = 2000, 2000
	w.Config.PullRequest.MaxOpen = 1
	w.Stride *= 3
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		perGPU := cluster.Throughput(tuner.Point{Conc: 8 * t.Point.Conc / max(t.Point.GPUs(), 1)})
		r.Speed *= speed(t.Point) * perGPU / cluster.Throughput(t.Point)
	}
}

func TestProposedTwinGoesFromThePlanToAReview(t *testing.T) {
	w := quiet(t)
	w.searching(inferencextest.Tunable, func(p tuner.Point) float64 { return 1 + 0.5*float64(min(len(p.Speculation), 1)) })
	const twin = string(inferencextest.Tunable) + "-mtp"
	a := w.Await(1, store.InReview)
	w.Until("the status is final", func() bool { return strings.Contains(w.status(1), "attempt 1: in-review") })
	pull := w.pull(1)
	equal(w, "state", pull.State, tuner.PullOpen)
	equal(w, "verdict", a.Summary().Verdict, tuner.Improved)
	equal(w, "the sweep", a.Pull.Sweep.State, store.SweepPassed)
	w.contains("the reasons", strings.Join(a.Why, " "), "no speculating twin")
	w.contains("the title", pull.Title, "add "+twin, "新增")
	w.contains("the master", w.GitHub.File(pull.Head, master), "\n"+twin+":\n")
	w.contains("the script", w.GitHub.File(pull.Head, strings.Replace(tunableScript, ".sh", "_mtp.sh", 1)),
		"--speculative-algorithm", "--use-chat-template")
	w.contains("the changelog", w.GitHub.File(pull.Head, changelog), "    - "+twin+"\n", "/pull/1\n")
	w.contains("the status", w.status(1), "8k1k/tp8/c64 → 8k1k/tp8/mtp/c64")
	equal(w, "the sibling's script", w.GitHub.File(pull.Head, tunableScript), w.GitHub.File(w.main(), tunableScript))
}

func TestCrossingLayoutsEachKeepTheLoadsWhereTheyWin(t *testing.T) {
	t.Parallel()
	before := files()
	before[master] = strings.Replace(before[master], "{ tp: 8, ep: 1, conc-start: 4, conc-end: 64,", "{ tp: 4, conc-start: 2, conc-end: 32,", 1)
	w := newWorld(t, before)
	w.searching(inferencextest.StaleSibling, func(p tuner.Point) float64 {
		return map[[2]bool]float64{{true, true}: 0.3, {true, false}: -0.2}[[2]bool{p.GPUs() == 4, p.Conc >= 16}] + 1
	})
	a := w.Await(1, store.InReview)
	equal(w, "the first try", a.Candidates[0].Change.String(), "--set tp=4")
	equal(w, "verdict", a.Summary().Verdict, tuner.Improved)
	w.contains("the master", w.GitHub.File(w.pull(1).Head, master),
		"- { tp: 8, conc-start: 4, conc-end: 16 }\n      - { tp: 4, conc-start: 16, conc-end: 32 }\n")
}

func TestRisingCurveIsExtendedOnlyOntoTheFrontier(t *testing.T) {
	for name, speed := range map[string]float64{"rises": 1, "collapses": 0.4} {
		t.Run(name, func(t *testing.T) {
			w := quiet(t)
			w.searching(inferencextest.StaleSibling, func(p tuner.Point) float64 { return map[bool]float64{true: speed, false: 1}[p.Conc > 64] })
			recipes := w.Cluster.Recipes(w.main())
			r := recipes[slices.Index(tuner.Keys(recipes), inferencextest.StaleSibling)]
			w.Config.Official.Kind, w.Config.Official.File = policies.FileOfficial, filepath.Join(w.TempDir(), "official.json")
			if err := os.WriteFile(w.Config.Official.File, cluster.Published(r, r.Points), 0o600); err != nil {
				w.Fatal(err)
			}
			w.Config.Tuning.MaxMeasurements = 1 // so the search, which goes first, ends at once
			if speed < 1 {
				w.contains("the ending", w.closedAs(2, store.ReasonNoGain).Ending.Detail, "frontier")
				return
			}
			a := w.Await(2, store.InReview)
			equal(w, "verdict", a.Summary().Verdict, tuner.Equivalent)
			equal(w, "the new point", a.Latest().Decisive().Judgement.Added[0].Standing, tuner.OnFrontier)
			w.contains("the master", w.GitHub.File(w.pull(1).Head, master), "{ tp: 8, conc-start: 4, conc-end: 128 }")
		})
	}
}

func TestLayoutThatFailsUnderLoadKeepsTheLighterOnes(t *testing.T) {
	w := quiet(t)
	w.searching(inferencextest.StaleSibling, func(p tuner.Point) float64 { return map[int]float64{4: 1.3, 8: 1}[p.GPUs()] })
	w.Config.Tuning.Search = false
	behave := w.Cluster.Behave
	w.Cluster.Behave = func(t cluster.Trial, r *cluster.Result) {
		if behave(t, r); t.Point.GPUs() == 4 && t.Point.Conc == 32 {
			r.Failed = true
		}
	}
	w.Submit(store.Request{
		Action: store.ActionRun, By: "a test", Keys: []tuner.Key{inferencextest.StaleSibling},
		Change: tuner.Change{Set: map[string]string{"tp": "4"}},
	})
	w.Await(1, store.InReview)
	w.contains("the master", w.GitHub.File(w.pull(1).Head, master),
		"- { tp: 8, conc-start: 64, conc-end: 64 }\n      - { tp: 4, conc-start: 2, conc-end: 16 }\n")
}

package agent_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/registry"
	"nightjar/internal/report"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/registrytest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// builds is a rig whose recipes are on v1.1 of a registry's images.
type builds struct {
	*agenttest.Rig
	t    *testing.T
	repo string
}

func buildsRig(t *testing.T, newest int, keys ...string) builds {
	b := builds{t: t, repo: registrytest.Start(t) + "/team/server"}
	files := map[string]string{}
	for _, key := range keys {
		files["recipes/"+key+".yaml"] = agenttest.Recipe + "eval: run-eval\nimage: " + b.image(1) + "\n"
	}
	for n := 1; n <= newest; n++ {
		b.publish(n, "")
	}
	b.Rig = agenttest.New(t, "", files)
	b.Parts.Registry = registry.New(b.Parts.Config.Images, b.Parts.Now)
	b.Configure("budget: {gpu_hours: 100, attempt_gpu_hours: 100, wall: 48h}\ntuning: {search: false}")
	return b
}

func (b builds) image(n int) string { return fmt.Sprintf("%s:v1.%d", b.repo, n) }

func (b builds) publish(n int, author string) {
	labels := map[string]string{"org.opencontainers.image.revision": fmt.Sprintf("c0ffee%02d", n)}
	registrytest.PushConfig(b.t, b.image(n), v1.ConfigFile{Author: author, Config: v1.Config{Labels: labels}})
}

func buildOf(image string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(imageref.Parse(image).Tag, "v1."))
	return n
}

// slowFrom makes the images from one up to another slow under load.
func (b builds) slowFrom(first, last int) {
	b.Cluster.Speed = func(s agenttest.Server) float64 {
		if n := buildOf(s.Image); first <= n && n <= last && s.Point.Conc == 64 {
			return 0.85
		}
		return 1
	}
}

func (b builds) bisect(good string, bad int) store.ID {
	id := b.Submit(store.Request{
		Action: store.ActionRun, Keys: []tuner.Key{"a"}, Bisect: true, Good: good, Change: tuner.Change{Image: b.image(bad)},
	}).Attempt
	b.Finish()
	return id
}

func (b builds) wantPair(e store.Evidence, good, bad int) {
	b.t.Helper()
	if got := e.Attempt.Summary().Bisect; got == nil || *got != (store.Pair{LastGood: b.image(good), FirstBad: b.image(bad)}) {
		b.t.Fatalf("got %+v, want v1.%d and v1.%d\n%s", got, good, bad, report.Text(e, ""))
	}
}

func (b builds) wantBump(id store.ID, to int) store.Evidence {
	b.t.Helper()
	e := b.Expect(id, store.InReview, "")
	if image := e.Attempt.Change().Image; !strings.HasPrefix(image, b.image(to)+"@sha256:") {
		b.t.Fatalf("it moves to %s, want v1.%d, pinned", image, to)
	}
	return e
}

func TestASlowBumpEndsOnTheLastGoodImageAndIsRemembered(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 9, "a")
	b.slowFrom(7, 10)
	b.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		if buildOf(s.Image) == 5 {
			return &tuner.Failure{Kind: tuner.NoStart, Detail: "The server exited."}
		}
		return nil
	}
	e := b.wantBump(b.Night()[0].ID, 6)
	b.wantPair(e, 6, 7)
	images := e.Attempt.Bisections[0].Images
	if images[4].Standing != store.ImageBroken {
		t.Errorf("v1.5 is %+v", images[4])
	}
	wantWords(t, pullText(t, e), "Report for upstream", "c0ffee06", "c0ffee07", images[5].Build.Digest, images[6].Build.Digest,
		"h100", "--slots 8", "nightjar bisect a --good")
	for _, j := range e.Jobs {
		if points := j.Launches[0].Points; j.Purpose == tuner.ForBisection && (len(points) != 1 || points[0].Conc != 64) {
			t.Errorf("job %d probes %v", j.Seq, tuner.IDs(points))
		}
	}

	testenv.Git(t, b.Repo, "merge", e.Attempt.Pull.Branch)
	night := func() []store.Summary {
		b.Now = b.Now.Add(24 * time.Hour)
		return list.Filter(b.Night(), func(s store.Summary) bool { return s.ID != e.Attempt.ID })
	}
	if attempts := night(); len(attempts) != 0 {
		t.Fatalf("a bad image is tried again: %+v", attempts)
	}
	b.publish(10, "")
	attempts := night()
	if b.Expect(attempts[0].ID, store.Closed, store.ReasonRegressed); len(attempts) != 1 || attempts[0].Measurements > 6 {
		t.Errorf("an image with the same loss took %+v", attempts)
	}
	b.publish(11, "")
	b.wantBump(night()[0].ID, 11)
}

func TestABumpThatFailsOrLosesAccuracyIsBisected(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*agenttest.Cluster){
		"fails": func(c *agenttest.Cluster) {
			c.Fail = func(s agenttest.Server) *tuner.Failure {
				if buildOf(s.Image) >= 4 && s.Point.Conc == 16 {
					return &tuner.Failure{Kind: tuner.Crashed, Detail: "The server died.", Point: s.Point.ID(), Excerpt: "odd page layout"}
				}
				return nil
			}
		},
		"loses accuracy": func(c *agenttest.Cluster) {
			c.Accuracy = func(s agenttest.Server) float64 {
				return map[bool]float64{true: 0.7, false: 0.95}[buildOf(s.Image) >= 4]
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := buildsRig(t, 8, "a")
			spoil(b.Cluster)
			b.wantPair(b.wantBump(b.Night()[0].ID, 3), 3, 4)
		})
	}
}

func TestABumpWithNoGoodImageClosesForItsOwnReason(t *testing.T) {
	t.Parallel()
	for _, newest := range []int{2, 4} {
		b := buildsRig(t, newest, "a")
		b.slowFrom(2, newest)
		b.wantPair(b.Expect(b.Night()[0].ID, store.Closed, store.ReasonRegressed), 1, 2)
		if attempts := b.Night(); len(attempts) != 0 {
			t.Errorf("it is tried again: %+v", attempts)
		}
	}
}

func TestASiblingSkipsToWhatWasLearnt(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 5, "a", "b")
	b.slowFrom(4, 5)
	b.wantBump(b.Night("a")[0].ID, 3)
	if e := b.wantBump(b.Night("b")[0].ID, 3); len(e.Attempt.Candidates) != 1 {
		t.Errorf("it tried %d images", len(e.Attempt.Candidates))
	}
}

func TestBisectOnRequest(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 6, "a")
	if e := b.Expect(b.bisect("", 3), store.Checked, ""); e.Attempt.Summary().Bisect != nil {
		t.Errorf("without a loss it blames %+v", e.Attempt.Summary().Bisect)
	}
	// The recipe has a bad image already, so nothing is proposed.
	b.publish(0, "")
	b.slowFrom(1, 6)
	b.Now = b.Now.Add(time.Hour)
	id := b.bisect(b.image(0), 6)
	b.wantPair(b.Expect(id, store.Checked, ""), 0, 1)
	if again := b.bisect(b.image(0), 6); again != id {
		t.Errorf("repeating attempt %s began attempt %s", id, again)
	}
	b.slowFrom(5, 6)
	b.wantPair(b.wantBump(b.bisect("", 6), 4), 4, 5)

	for _, bad := range []string{b.image(1), b.image(0), b.repo + "-other:v1.2"} {
		request := store.Request{Action: store.ActionRun, Keys: []tuner.Key{"a"}, Bisect: true, Change: tuner.Change{Image: bad}}
		if _, err := b.Agent.Submit(t.Context(), request); !input.IsError(err) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestABisectionCanBeRepeatedBesideItsPullRequest(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 3, "a")
	b.slowFrom(3, 3)
	forget := backUp(t, b.Rig)
	b.wantBump(b.bisect("", 3), 2)
	forget()
	b.wantPair(b.Expect(b.bisect(b.image(2), 3), store.Closed, store.ReasonDuplicate), 2, 3)
}

func TestABisectionOutlastsARestartAtEveryJob(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 6, "a")
	b.slowFrom(4, 6)
	b.Start(tuner.Change{})
	for jobs := 0; b.LastNight().Night.Ended.IsZero(); jobs++ {
		b.Until(func() bool { return len(b.Cluster.Runs) > jobs || !b.LastNight().Night.Ended.IsZero() })
		b.Restart()
	}
	e := b.wantBump(1, 3)
	if b.wantPair(e, 3, 4); len(e.Jobs) != len(b.Cluster.Runs) {
		t.Errorf("%d jobs were started for %d", len(b.Cluster.Runs), len(e.Jobs))
	}
}

func TestATagThatMovesUnderAProofVoidsIt(t *testing.T) {
	t.Parallel()
	b := buildsRig(t, 2, "a")
	id := b.Start(tuner.Change{Image: b.image(2)}, "a").Attempt
	b.Until(func() bool { return len(b.Cluster.Runs) > 0 })
	b.publish(2, "rebuilt")
	b.Finish()
	wantWords(t, b.Expect(id, store.Closed, store.ReasonImageUnavailable).Attempt.Ending.Detail, "moved from sha256:")
}

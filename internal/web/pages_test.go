package web

import (
	"context"
	"errors"
	"html"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/internal/test/storetest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

func TestCurvesMarkPairsAndThePointsOfOneArm(t *testing.T) {
	on := func(gpus, conc int) tuner.Point {
		return tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: gpus}}
	}
	at := func(speed float64) tuner.Metrics {
		return tuner.Metrics{policies.Interactivity: speed, policies.Throughput: 1000 / speed}
	}
	charts := curves(&tuner.Judgement{
		Points: []tuner.PointResult{{Point: on(8, 16), Partner: new(on(4, 8)), Control: at(50), Candidate: at(52)}},
		Added:  []tuner.Unpaired{{Point: on(4, 64), Metrics: at(20)}, {Point: on(4, 512)}},
		Lost:   []tuner.Unpaired{{Point: on(8, 1), Metrics: at(90)}},
	})
	var dots, lines []series
	for _, d := range charts[0].Dots {
		dots = append(dots, d.Series)
	}
	for _, l := range charts[0].Lines {
		lines = append(lines, l.Series)
	}
	if !slices.Equal(dots, []series{addedSeries, lostSeries, controlSeries, candidateSeries}) ||
		!slices.Equal(lines, []series{pairSeries, controlSeries, candidateSeries}) {
		t.Errorf("dots %v, lines %v", dots, lines)
	}
}

func TestLastNight(t *testing.T) {
	t.Parallel()
	wantAll(t, newSite(t).get("/"), "No night has run yet", "in 17 h 10 min")
	wantAll(t, running(t).get("/"), "2 attempts are in progress", "Under way", "about 1 h 10 min left", "so far", "16 GPU-hours reserved")
	wantAll(t, failed(t).get("/"), "1 attempt is held up by an error", "502 Bad Gateway", "ran out of GPU memory", "Resume")
	s := ordinary(t)
	whole := []string{"2 changes are ready for review", "1 to decide", "1 regressed, 1 no-gain", "80.9 GPU-hours", "200 GPU-hours", "/pull/412"}
	wantAll(t, s.get("/"), whole...)

	retry := storetest.Night(t, s.store, morning, storetest.Story{Reason: store.ReasonCancelled}.Evidence())
	retry.Trigger, retry.Proposes = store.ByRequest, false
	if err := s.store.Update(func(tx *store.Tx) error { tx.PutNight(retry); return nil }); err != nil {
		t.Fatal(err)
	}
	wantAll(t, s.get("/"), append(whole, "1 dropped", "1 of them from other nights")...)

	page := s.night(storetest.Start.AddDate(0, 0, 1)).get("/")
	if wantAll(t, page, "2 changes are ready for review"); strings.Contains(page, "Rejected") {
		t.Error("the next night still lists what the last one rejected")
	}
}

func TestAnIntervalThatSaysNothingIsNotShown(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), storetest.Story{Gain: 0.082}.Evidence()
	e.Attempt.Latest().Trials[0].Judgement.Gain.High = new(policies.Fraction(22016))
	storetest.Night(t, s.store, storetest.Start, e)
	wantAll(t, s.get("/"), "too uncertain to bound")
	wantAll(t, s.get("/attempts/1"), "too uncertain to bound")
}

func TestAnAttemptOffersOnlyWhatApplies(t *testing.T) {
	s := ordinary(t).night(morning, storetest.Story{State: store.Merged, Gain: 0.05}, storetest.Story{Reason: store.ReasonBaselineDrift})
	button := regexp.MustCompile(`action="/attempts/\d+/(\w+)"`)
	offered := func(id string) (list string) {
		for _, m := range button.FindAllStringSubmatch(s.get("/attempts/"+id), -1) {
			list += " " + m[1]
		}
		return strings.TrimSpace(list)
	}
	for id, want := range map[string]string{"1": "cancel", "3": "accept cancel", "4": "retry", "7": "", "8": "accept retry cancel"} {
		if got := offered(id); got != want {
			t.Errorf("attempt %s offers %q, want %q", id, got, want)
		}
	}
	if w := s.do(http.MethodPost, "/attempts/3/accept", ""); w.Header().Get("Location") != "/attempts/3" || offered("3") != "cancel" {
		t.Errorf("after accept: status %d, and it offers %q", w.Code, offered("3"))
	}
	w := s.do(http.MethodPost, "/attempts/1/accept", "")
	if wantAll(t, w.Body.String(), "nothing to accept"); w.Code != http.StatusConflict {
		t.Errorf("a stale button gets status %d", w.Code)
	}
}

var (
	link   = regexp.MustCompile(`(?:href|src)="(/[^"]*)"`)
	unsafe = regexp.MustCompile(`<img|<script>|style="|<style|ZgotmplZ|href="javascript|NaN|Inf%|\x1b`)
)

// TestEveryLinkLeadsToASoundPage walks a site whose every text is hostile, and whose figures are odd.
func TestEveryLinkLeadsToASoundPage(t *testing.T) {
	t.Parallel()
	const hostile = `a/../b?c#d %"'><img src=x><script>alert(1)</script>` + "\x1b[2J"
	var attempts []store.Evidence
	for _, story := range []storetest.Story{{State: store.Merged, Gain: 8}, {State: store.Measuring, Gain: -0.999}, {Reason: store.ReasonIncompatible}} {
		story.Key, story.Change, story.Points = hostile, set(hostile, hostile), []tuner.Point{{Dataset: hostile, Conc: 1}, {Rate: 0.5}}
		e := story.Evidence()
		e.Attempt.By, e.Events[0].Text = hostile, hostile
		for _, j := range e.Jobs {
			j.Status.Launches[0] = tuner.LaunchResult{Warnings: []string{hostile}, Links: []tuner.Link{{Title: hostile, URL: "javascript:alert(1)"}}}
			for i := range j.Status.Launches {
				j.Status.Launches[i].Log = ""
			}
		}
		if j := e.Attempt.Latest().Trials[0].Judgement; j != nil {
			j.Gain.Low, j.Points[0].Gain.High, j.Points[1] = nil, new(policies.Fraction(1e300)), tuner.PointResult{Point: story.Points[1]}
		}
		attempts = append(attempts, e)
	}
	attempts[0].Attempt.Pull.URL, attempts[2].Attempt.Ending.Excerpt = "javascript:alert(1)", hostile
	bare := store.Evidence{Attempt: &store.Attempt{Kind: store.KindSearch, Keys: []tuner.Key{"new"}, State: store.Proposed}}
	s := newSite(t)
	storetest.Night(t, s.store, storetest.Start, append(attempts, bare)...)

	seen, queue := map[string]bool{"/": true}, []string{"/"}
	for ; len(queue) > 0; queue = queue[1:] {
		page := s.get(queue[0])
		if found := unsafe.FindString(page); found != "" && !strings.HasPrefix(queue[0], "/static/") {
			t.Errorf("%s holds %q", queue[0], found)
		}
		for _, m := range link.FindAllStringSubmatch(page, -1) {
			if path := html.UnescapeString(m[1]); !seen[path] {
				seen[path], queue = true, append(queue, path)
			}
		}
	}
	if !seen["/recipes/"+url.PathEscape(hostile)] || !seen["/attempts/4"] || !seen["/nights/1"] {
		t.Errorf("the walk reached only %v", seen)
	}
	var file strings.Builder
	if err := WriteAttempt(&file, attempts[0], policies.Default()); err != nil || link.MatchString(file.String()) || strings.Contains(file.String(), "<script") || strings.Contains(file.String(), "<form") {
		t.Errorf("the attempt's own file needs a server (%v):\n%s", err, file.String())
	}
}

func TestStepsKeepASearchAndDropWhatARepairUndid(t *testing.T) {
	e := store.Evidence{Attempt: &store.Attempt{Kind: store.KindSearch, State: store.Preflight}}
	for _, state := range []store.State{store.Proposed, store.Preflight, store.Searching, store.Preflight, store.Measuring, store.Preflight} {
		e.Events = append(e.Events, store.Event{State: state, At: morning})
	}
	want := []step{
		{store.Proposed, morning, false}, {store.Preflight, morning, true}, {store.Searching, morning, false},
		{State: store.Measuring}, {State: store.Judged}, {State: store.InReview}, {State: store.Merged},
	}
	if got := steps(e); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestLogs(t *testing.T) {
	s, e := newSite(t), storetest.Story{Reason: store.ReasonRegressed}.Evidence()
	dir := filepath.Join(t.TempDir(), string(e.Jobs[0].Key))
	log, secret, linked := filepath.Join(dir, "launch-1.log"), filepath.Join(filepath.Dir(dir), "secret"), filepath.Join(dir, "launch-2.log")
	text := "first line\n" + strings.Repeat("loading\r", logTail/8) + "\x1b[31m<ready>\n"
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(log, []byte(text), 0o600), os.WriteFile(secret, []byte("secret"), 0o600), os.Symlink(secret, linked)); err != nil {
		t.Fatal(err)
	}
	e.Jobs[0].Status.Launches[0].Log, e.Jobs[0].Status.Launches[1].Log, e.Jobs[1].Status.Launches[0].Log = log, linked, secret
	storetest.Night(t, s.store, storetest.Start, e)

	if page := s.get("/attempts/1/logs/1/1"); strings.Contains(page, "first line") || !strings.Contains(page, "loading\n&lt;ready&gt;") {
		t.Errorf("the page is not the log's end, as text: %q", page[len(page)-200:])
	}
	if s.get("/api/v1/attempts/1/logs/1/1") != text {
		t.Error("the API does not give the whole log")
	}
	for _, launch := range []string{"1/2", "2/1", "3/1", "1/0", "1/3", "9/1"} {
		if w := s.do(http.MethodGet, "/attempts/1/logs/"+launch, ""); w.Code != http.StatusNotFound {
			t.Errorf("launch %s: status %d", launch, w.Code)
		}
	}
}

func TestCurvesPutEachArmWhereItsFiguresSay(t *testing.T) {
	figures := func(throughput, tpot float64) tuner.Metrics {
		return tuner.Metrics{policies.Throughput: throughput, policies.Mean.Of(policies.TPOT): tpot}
	}
	point := tuner.PointResult{Point: tuner.Point{ISL: 8, OSL: 8, Conc: 4}, Control: figures(200, 0.025), Candidate: figures(400, 0.0125)}
	c := curves(&tuner.Judgement{Points: []tuner.PointResult{point}})[0]
	tickAt := func(ticks []tick, label string) percent {
		for _, t := range ticks {
			if t.Label == label {
				return t.At
			}
		}
		return percent(math.NaN())
	}
	for i, want := range [][2]string{{"40", "200"}, {"80", "400"}} {
		if at := (place{tickAt(c.XTicks, want[0]), tickAt(c.YTicks, want[1])}); c.Dots[i].X.String() != at.X.String() || c.Dots[i].Y.String() != at.Y.String() {
			t.Errorf("the %s is at %v, and %v at %v", c.Dots[i].Series, c.Dots[i].place, want, at)
		}
	}
	point.Control, point.Candidate = tuner.Metrics{policies.Throughput: 1}, tuner.Metrics{policies.Throughput: 2}
	if c := curves(&tuner.Judgement{Points: []tuner.PointResult{point}})[0]; !strings.HasPrefix(c.XLabel, "Load") || len(c.Dots) != 2 {
		t.Errorf("with throughput alone: %+v", c)
	}
}

func TestRoundByRoundAveragesOnlyThePointsOfEveryRound(t *testing.T) {
	rounds := storetest.Story{Gain: 0.1}.Evidence().Jobs
	for i := range rounds[2].Status.Launches {
		last := &rounds[2].Status.Launches[i]
		last.Measurements = last.Measurements[:2]
	}
	c := roundByRound(rounds, nil)
	if len(c.Dots) != 6 || !strings.HasSuffix(c.YLabel, "of 2 points") {
		t.Fatalf("%+v", c)
	}
	for i, d := range c.Dots {
		if same := c.Dots[i%2]; d.Series != same.Series || math.Abs(float64(d.Y-same.Y)) > 5 || c.Dots[1].Y >= c.Dots[0].Y {
			t.Errorf("dot %d is %+v, and its arm began at %+v", i, d, same)
		}
	}
}

func TestARecipeShowsItsOwnResultOfASharedAttempt(t *testing.T) {
	e := storetest.Story{Key: "a", State: store.Merged, Gain: 0.05}.Evidence()
	other := storetest.Story{Key: "b", State: store.Merged, Gain: 0.21}.Evidence().Attempt
	e.Attempt.Subjects, e.Attempt.Latest().Trials = append(e.Attempt.Subjects, other.Subjects...), append(e.Attempt.Latest().Trials, other.Latest().Trials...)
	s := newSite(t)
	storetest.Night(t, s.store, storetest.Start, e)
	page := html.UnescapeString(s.get("/recipes/b"))
	if wantAll(t, page, "+21.0%", `<circle class="merge"`, "1 merged"); strings.Contains(page, "+5.0%") {
		t.Error("recipe b shows the gain of recipe a")
	}
}

func TestHealth(t *testing.T) {
	s := newSite(t).at(time.Now())
	status := func(path string) int { return s.do(http.MethodGet, path, "").Code }
	if status("/healthz") != http.StatusOK || status("/readyz") != http.StatusServiceUnavailable {
		t.Errorf("before the first pass: %d and %d", status("/healthz"), status("/readyz"))
	}
	s.loop()
	if status("/readyz") != http.StatusOK {
		t.Errorf("after a pass: %d", status("/readyz"))
	}
	s.store.Close()
	wantAll(t, s.do(http.MethodGet, "/healthz", "").Body.String(), "the store cannot be read")
	if w := s.do(http.MethodGet, "/healthz", "", "Authorization", ""); w.Code != http.StatusServiceUnavailable || w.Body.String() != "not ok\n" {
		t.Errorf("a stranger is told %d %q", w.Code, w.Body)
	}
}

func TestEveryReasonHasAFilter(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(testenv.Root(), "store", "state.go"))
	reasons := regexp.MustCompile(`Reason = "(.+)"`).FindAllSubmatch(source, -1)
	if err != nil || len(reasons) == 0 {
		t.Fatalf("no reasons: %v", err)
	}
	page := newSite(t).get("/attempts")
	for _, reason := range reasons {
		wantAll(t, page, `"/attempts?reason=`+string(reason[1])+`"`)
	}
}

func TestWorthCountsProvenGainsAndOutlastsRetention(t *testing.T) {
	s := newSite(t)
	half := storetest.Story{State: store.Merged, Gain: 0.21}.Evidence()
	half.Attempt.Latest().Trials[0].Control.Points = half.Attempt.Subjects[0].Recipe.Points[:5]
	harmless := storetest.Story{State: store.Merged, Gain: 0.008}.Evidence()
	harmless.Attempt.Latest().Trials[0].Judgement.Verdict = tuner.Equivalent
	storetest.Night(t, s.store, storetest.Start, half, harmless)
	s.night(morning, storetest.Story{State: store.Merged, Gain: 0.1}, storetest.Story{Gain: 0.5},
		storetest.Story{Key: "other", Reason: store.ReasonRegressed, Gain: -0.2})
	err := s.store.Update(func(tx *store.Tx) error {
		tx.PutAttempt(tx.Attempt(1)) // saving again counts nothing twice
		tx.DeleteAttempt(5)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, html.UnescapeString(s.get("/recipes")), "<b>+21.0%</b>", "for 63.6 GPU-hours", "glm5-fp8-b200-sglang")
	wantAll(t, html.UnescapeString(s.get("/nights")), "+10.0%", "3 merged changes", "2 recipes tried", "79.5 GPU-hours", "3.79 GPU-hours")
}

func TestADriftLeavesTheFirstPageOnceItsChangeIsTriedAgain(t *testing.T) {
	s, day := newSite(t), func(n int) time.Time { return storetest.Start.AddDate(0, 0, n) }
	s.night(day(0), storetest.Story{Reason: store.ReasonBaselineDrift})
	wantAll(t, s.night(day(2), storetest.Story{Reason: store.ReasonNoGain, Change: bump}).get("/"), "1 attempt needs a decision")
	wantAll(t, s.night(day(4), storetest.Story{Reason: store.ReasonNoGain}).get("/"), "Nothing needs a review")
}

func TestAPlanThatFailsSaysWhyAndCanBeMadeAgain(t *testing.T) {
	s := newSite(t)
	s.plan.work = func(context.Context) (planView, error) { return planView{}, errors.New("the registry is down") }
	wantAll(t, s.get("/plan"), "3 versions behind", "about 15.9 GPU-hours", "GPU time unknown", "regressed, and the recipe")
	s.do(http.MethodPost, "/plan", "")
	s.get("/plan")
	s.background.tasks.Wait()
	wantAll(t, s.get("/plan"), "No plan could be made: the registry is down")
	s.do(http.MethodPost, "/pause", "")
	if w := s.do(http.MethodPost, "/run", ""); w.Code != http.StatusConflict {
		t.Errorf("a night while paused: status %d", w.Code)
	}
}

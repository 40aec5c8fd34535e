package web

import (
	"context"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/storetest"
	"nightjar/internal/test/testenv"
	"nightjar/store"
	"nightjar/tuner"
)

// behindProxy serves through a proxy that ends TLS and renames the host.
func behindProxy(t *testing.T, s *Server) string {
	inner, err := url.Parse(listen(t, s))
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(inner)
		r.SetXForwarded()
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func startsANightBehindAProxy(t *testing.T, b browser) {
	tunable := agenttest.Recipe + "tune:\n  slots: [8, 16, 32]\n  banner: [false, true]\n"
	r := agenttest.New(t, "", map[string]string{
		"recipes/toy.yaml": tunable, "recipes/twin.yaml": tunable, "recipes/untunable.yaml": agenttest.Recipe,
	})
	r.Cluster.PointTime = time.Minute
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		return map[string]float64{"8": 1, "16": 1.1, "32": 1}[s.Args["slots"]]
	}
	r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		if s.Args["slots"] != "32" {
			return nil
		}
		return &tuner.Failure{Kind: tuner.Crashed, Detail: "The server exited with status 1.", Excerpt: "CUDA out of memory"}
	}
	s := New(r.Agent, Settings{Config: r.Parts.Config, State: t.TempDir(), Token: token}, quiet)
	slow, work := make(chan struct{}), s.plan.work
	s.plan.work = func(ctx context.Context) (planView, error) {
		select {
		case <-slow:
		case <-ctx.Done():
		}
		return work(ctx)
	}
	root := behindProxy(t, s)

	b.open(root + "/login")
	b.fits("login")
	run(b, chromedp.SendKeys(chromedp.CSS("#token"), token+kb.Enter))
	b.sees("No night has run yet")

	b.open(root + "/recipes")
	b.sees("untunable")
	wantAll(t, b.text("#list"), "toy", "twin", "0 attempts")
	b.fits("new-recipes")

	// The page answers while the plan is still being made.
	b.open(root + "/plan")
	b.sees("Being worked out")
	close(slow)
	b.sees("Left out")
	wantAll(t, b.text("#proposals"), "toy", "twin", "Why: 2 knobs to search", "measurements")
	wantAll(t, b.text("#left-out"), "untunable")
	b.press("run-0")
	b.sees("The night has begun")
	if keys := r.LastNight().Night.Keys; !slices.Equal(keys, []tuner.Key{"toy"}) {
		t.Fatalf("the night is for %v", keys)
	}

	// Before any job has ended, the attempt has cost something.
	r.Until(func() bool {
		_, busy := r.Cluster.NextEvent()
		return busy && slices.ContainsFunc(r.Attempt(1).Jobs, func(j *store.Job) bool { return r.Agent.CostSoFar(j) > 0 })
	})
	b.open(root + "/attempts/1")
	b.holds(`/^[1-9].* so far$/.test(cost.innerText)`)
	r.Finish()
	pull := r.Expect(1, store.InReview, "").Attempt.Pull
	b.open(root + "/attempts/1")
	b.holds(`/--slots 8 → 16 chosen\s+\+([7-9]|1[0-3])\./.test(knobs.innerText) && /8 → 32\s+failed/.test(knobs.innerText)`)
	wantAll(t, b.text("#tried"), "the control", "set slots to 16", "failed: The server exited")
	wantAll(t, b.text("#balance-0"), "Gains", "Trades", "Accuracy is unchecked")
	wantAll(t, b.text(".reproduce"), "measures the branch afresh", "nightjar check")
	b.fits("search")
	b.press("cancel")
	b.sees("deletes the branch " + pull.Branch + ", whose change is proven")

	run(b, chromedp.KeyEvent(kb.Escape))
	run(b, chromedp.Click(chromedp.CSS("a.pull")))
	b.until(`document.getElementById("report")`)
	wantAll(t, b.text("main"), "git merge "+pull.Branch, "+  slots: 16")
	b.holds(`document.querySelectorAll("#report circle.candidate").length == 3`)
	b.fits("report")

	testenv.Git(t, r.Repo, "merge", pull.Branch)
	r.Until(func() bool { return r.Attempt(1).Attempt.State == store.Merged })
	for _, path := range []string{"/nights", "/recipes", "/recipes/toy"} {
		b.open(root + path)
		b.holds(`/Merged gain\s+\+([7-9]|1[0-3])\.\d%\s+from 1 merged change.*GPU time spent\s+[1-9]/s.test(worth.innerText)`)
	}
	b.open(root + "/plan")
	b.press("run")
	b.until(`location.pathname == "/nights/2"`)
	if night := r.LastNight().Night; !night.Proposes || len(night.Keys) != 0 {
		t.Errorf("the night is %+v", night)
	}
}

func decidesAndFilters(t *testing.T, b browser) {
	s := kinds(t).night(storetest.Start.AddDate(0, 0, 1), storetest.Story{State: store.Measuring, Key: "a"})
	s.night(storetest.Start.AddDate(0, 0, 3))
	root := behindProxy(t, s.Server)

	run(b, chromedp.EmulateViewport(375, 720))
	b.open(root + "/?token=" + token)
	wantAll(t, b.text("#decide"), "drifted", longReason)
	wantAll(t, b.text("#review"), "move to lmsysorg/sglang:v0.5.20, the last good image", "reduces the service. Prompts")
	b.holds(`[...document.querySelectorAll(".why")].every(e => e.scrollHeight <= e.clientHeight + 1)`)
	b.holds(`document.querySelector("#review a.pull").href == "https://github.example.com/lab/recipes/pull/412"`)

	b.open(root + "/attempts")
	for word := range strings.SplitSeq(b.text(".row .pill"), "|") {
		b.open(run(b, chromedp.Evaluate[string](fmt.Sprintf(
			`[...document.querySelectorAll(".filters a")].find(a => a.textContent == %q).href`, word))))
		shown := slices.Compact(strings.Split(b.text(".row .pill"), "|"))
		if !slices.Equal(shown, []string{word}) || b.text(".filters [aria-current]") != word {
			t.Errorf("the filter %q shows %q", word, shown)
		}
	}
	wantAll(t, b.text(".filters"), "running", "cancelled", "drifted")

	b.open(root + "/attempts/1")
	wantAll(t, b.text(".found"), "v0.5.20", "last good", "v0.5.21", "first bad")
	wantAll(t, b.text(".bisection"), "24 images", "10 images not launched", "broken")
	b.open(root + "/attempts/2")
	b.holds(`["tp8/c8", "tp4/c4", "tp8/c4", "tp4/c32"].every(s => [...document.querySelectorAll(".label")].some(e => e.textContent == s))`)
	wantAll(t, b.text(".key"), "added", "lost")
	b.open(root + "/attempts/6")
	wantAll(t, b.text("#results-0"), "at least 336.0", "between 48 and 56 users")
	b.open(root + "/attempts/4")
	if runs := b.text(".runs"); !strings.Contains(runs, "cancelled") || strings.Contains(runs, "failed") {
		t.Errorf("a cancelled run reads %q", runs)
	}

	b.open(root + "/attempts/3")
	b.press("cancel")
	b.press("confirm-cancel")
	b.sees("Dismissed by the dashboard")
	b.open(root + "/attempts/99")
	wantAll(t, b.text("main"), "There is no attempt", "may be mistyped")
	b.press("home")
	b.until(`document.getElementById("review") && !document.getElementById("decide")`)
}

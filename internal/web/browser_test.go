package web

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
)

// browser is a tab of a real Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("ignore-certificate-errors", true), // of the test's own proxy
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start as root otherwise
	}
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return browser{t, ctx}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// until waits, across page loads, for an expression to hold.
func (b browser) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && !!("+expression+")")); ok {
			return
		}
	}
	b.t.Fatalf("never true: %s\nThe page says:\n%s", expression, run(b, chromedp.Evaluate[string]("document.body.innerText")))
}

func (b browser) sees(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// press works a control with the keyboard.
func (b browser) press(id string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(e => (e.focus(), document.activeElement == e))(document.getElementById(%q))", id))
	run(b, chromedp.KeyEvent(kb.Enter))
}

func listen(t *testing.T, s *Server) string {
	server := httptest.NewServer(s)
	t.Cleanup(s.close)
	t.Cleanup(server.Close)
	return server.URL
}

// holds asks the page once.
func (b browser) holds(expression string) {
	b.t.Helper()
	if !run(b, chromedp.Evaluate[bool]("!!("+expression+")")) {
		b.t.Errorf("not true: %s\nThe page says:\n%s", expression, b.text("body"))
	}
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.innerText).join('|')", selector)))
}

func (b browser) open(url string) {
	b.t.Helper()
	run(b, chromedp.Navigate(url))
}

// TestBrowser shares one Chromium among its parts. They save each page that
// they fit as a picture, if NIGHTJAR_SCREENSHOTS names a folder.
func TestBrowser(t *testing.T) {
	t.Parallel()
	ctx := newBrowser(t).ctx
	for name, part := range map[string]func(*testing.T, browser){
		"OpensAnAttemptSeesItsChartsAndRetriesIt": opensAnAttemptAndRetriesIt,
		"StartsANightFromThePlanBehindAProxy":     startsANightBehindAProxy,
		"DecidesAndFilters":                       decidesAndFilters,
		"EveryStateFitsItsWindow":                 everyStateFitsItsWindow,
	} {
		t.Run(name, func(t *testing.T) {
			b := browser{t, ctx}
			run(b, chromedp.EmulateViewport(1280, 720))
			part(t, b)
		})
	}
}

// drawn holds if both arms' dots are visible, in different colours, and apart.
const drawn = `(([a, b]) => a.length == 3 && b.length == 3 && a[0].getBoundingClientRect().width > 4 &&
	getComputedStyle(a[0]).fill != getComputedStyle(b[0]).fill && b[2].getBoundingClientRect().y > a[2].getBoundingClientRect().y + 5
	)(["control", "candidate"].map(arm => document.querySelectorAll(".chart:first-child circle." + arm)))`

func opensAnAttemptAndRetriesIt(t *testing.T, b browser) {
	r := agenttest.New(t, "", map[string]string{"recipes/toy.yaml": agenttest.Recipe})
	r.Cluster.Speed = func(s agenttest.Server) float64 { return map[string]float64{"8": 1, "4": 0.8}[s.Args["slots"]] }
	first := r.Try(agenttest.Set("slots", "4"), "toy")
	url := listen(t, New(r.Agent, Settings{Config: r.Parts.Config, State: t.TempDir(), Token: token}, quiet))

	run(b, chromedp.Navigate(url))
	run(b, chromedp.SendKeys(chromedp.CSS("#token"), token+kb.Enter))
	b.sees("1 regressed")
	run(b, chromedp.Click(chromedp.CSS("#attempt-1")))
	b.until(drawn)
	b.until(`document.querySelectorAll(".points .bar.worse .interval").length == 3`)
	b.sees("+  slots: 4")

	b.press("retry")
	b.sees("retry of #1")
	if a := r.Attempt(2).Attempt; a.RetryOf != 1 || a.By != "the dashboard" {
		t.Fatalf("attempt 2 retries %s for %q", a.RetryOf, a.By)
	}

	// The page follows the attempt, and leaves the reader's place alone.
	b.press("cancel")
	r.Until(func() bool {
		return r.Attempt(2).Attempt.Latest() != nil && r.Attempt(2).Attempt.Latest().Decisive() != nil
	})
	b.until(drawn)
	b.holds(`/^[1-9].* so far$/.test(cost.innerText)`)
	b.until(`document.activeElement.id == "cancel" && document.getElementById("ask-cancel").open`)
	b.press("confirm-cancel")
	b.sees("Cancelled by the dashboard")
	r.Finish()
	r.Expect(2, store.Closed, store.ReasonCancelled)

	// A closed attempt's page follows it too, and a button that is out of date starts nothing.
	b.open(url + "/attempts/2")
	run(b, chromedp.Evaluate[bool](`document.body.append(document.getElementById("retry").form.cloneNode(true)), true`))
	r.Ask(store.ActionCancel, r.Ask(store.ActionRetry, 2).Attempt)
	r.Finish()
	b.until(`!document.querySelector("main #retry") && hero.innerText.includes("retried as #3")`)
	b.press("retry")
	b.sees("Attempt 2 has gone on as attempt 3 already.")
	if n := len(r.Attempts()); n != 3 {
		t.Errorf("there are %d attempts", n)
	}
	b.press("back")
	b.until(`location.pathname == "/attempts/2"`)

	run(b, chromedp.Navigate(url))
	b.press("pause")
	b.sees("Paused.")
	b.press("resume")
	b.until(`document.getElementById("pause")`)
	before := run(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))
	b.press("theme")
	b.until(fmt.Sprintf("getComputedStyle(document.body).backgroundColor != %q", before))
	b.press("signout")
	b.sees("The dashboard's token")

	var page strings.Builder
	file := filepath.Join(t.TempDir(), "attempt.html")
	if err := WriteAttempt(&page, first, policies.Default()); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(page.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	run(b, chromedp.Navigate("file://"+file))
	b.until(drawn)
}

func everyStateFitsItsWindow(t *testing.T, b browser) {
	for _, state := range []struct {
		name  string
		site  func(testing.TB) *site
		paths []string
	}{
		{"empty", newSite, []string{"/"}},
		{"ordinary", ordinary, []string{"/", "/attempts/3"}},
		{"running", running, []string{"/", "/attempts/2"}},
		{"failed", failed, []string{"/", "/attempts/1"}},
		{"kinds", kinds, []string{
			"/", "/plan", "/attempts/1", "/attempts/2", "/attempts/5/logs/1/1", "/attempts/6", "/attempts/9",
		}},
		{"crowded", crowded, []string{"/", "/attempts", "/nights", "/recipes", "/recipes/dsr1-fp8-h200-sglang"}},
	} {
		t.Run(state.name, func(t *testing.T) {
			b := browser{t, b.ctx}
			url := listen(t, state.site(t).Server)
			for _, path := range state.paths {
				run(b, chromedp.Navigate(url+path+"?token="+token))
				b.fits(state.name + strings.ReplaceAll(path, "/", "-"))
			}
		})
	}
}

// fits checks that the page is no wider than a phone.
func (b browser) fits(name string) {
	b.t.Helper()
	folder := os.Getenv("NIGHTJAR_SCREENSHOTS")
	for _, width := range []int64{375, 1280} {
		run(b, chromedp.EmulateViewport(width, 720))
		if over := run(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth - innerWidth")); over > 0 {
			b.t.Errorf("%s is %d pixels too wide for a window of %d", name, over, width)
		}
		if folder != "" {
			b.photograph(filepath.Join(folder, fmt.Sprint(name, "-", width)))
		}
	}
}

func (b browser) photograph(name string) {
	for _, theme := range []string{"light", "dark"} {
		run(b, chromedp.Evaluate[string](fmt.Sprintf("document.documentElement.dataset.theme = %q", theme)))
		if err := os.WriteFile(name+"-"+theme+".png", run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}

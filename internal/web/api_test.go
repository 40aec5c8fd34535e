package web

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nightjar/internal/report"
	"nightjar/internal/test/agenttest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/store"
)

func manual(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "dashboard.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// TestTheManualsRequests makes each in order, on a real agent, and checks the keys that the manual names.
func TestTheManualsRequests(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/qwen.yaml": agenttest.Recipe})
	r.Expect(r.Try(agenttest.Set("slots", "9"), "qwen").Attempt.ID, store.Closed, store.ReasonNoGain)
	s := &site{New(r.Agent, Settings{Config: r.Parts.Config, Token: token}, quiet), t, r.Store}
	rows := regexp.MustCompile("(?m)^\\| `(GET|POST) (\\S+)` \\| (?:`\\{(.+?)\\}`)?").FindAllStringSubmatch(manual(t), -1)
	if len(rows) < 14 {
		t.Fatalf("the manual has %d requests", len(rows))
	}
	for _, row := range rows {
		path := strings.NewReplacer("attempts/ID", "attempts/qwen", "ID", "1", "JOB/LAUNCH", "1/1").Replace(row[2])
		w := s.do(row[1], path, `{"recipes": ["qwen"], "calibrate": false}`)
		want := map[string]int{"accept": http.StatusConflict, "LAUNCH": http.StatusNotFound}[filepath.Base(row[2])] // the rig keeps no logs
		if w.Code != max(want, http.StatusOK) || strings.Contains(w.Body.String(), "Nothing answers") {
			t.Errorf("%s %s: %d %s", row[1], path, w.Code, w.Body)
		}
		keys := slices.Sorted(maps.Keys(decode[map[string]json.RawMessage](t, w.Body.String())))
		if named := slices.Sorted(strings.SplitSeq(row[3], ", ")); row[3] != "" && !slices.Equal(keys, named) {
			t.Errorf("%s has the keys %v, and the manual says %v", path, keys, named)
		}
	}
	if a := r.Attempt(2).Attempt; a.RetryOf != 1 || a.Ending == nil || a.Ending.Detail != "Cancelled by the API." || !r.LastNight().Night.Proposes {
		t.Errorf("want attempt 2 made and cancelled, and a night begun: %+v", a)
	}
}

func TestListsComeInPages(t *testing.T) {
	t.Parallel()
	s := crowded(t)
	for path, want := range map[string]int{
		"/attempts?limit=25": 84, "/attempts?state=merged&limit=2": 6, "/attempts?reason=incompatible&limit=4": 11,
		"/attempts?recipe=dsr1-fp8-h200-sglang&state=closed&limit=7": 20, "/attempts?recipe=dsr1": 0, "/attempts?before=1": 0,
		"/nights": 25, "/recipes?limit=30": 61, "/recipes?q=LONG": 1,
	} {
		seen := map[string]bool{}
		for next := apiRoot + path; next != ""; {
			page := decode[struct {
				Attempts []report.AttemptJSON
				Nights   []struct{ ID int }
				Recipes  []struct{ Key string }
				Next     string
			}](t, s.get(next))
			for _, a := range page.Attempts {
				seen[a.ID] = true
			}
			for _, n := range page.Nights {
				seen[fmt.Sprint(n.ID)] = true
			}
			for _, r := range page.Recipes {
				seen[r.Key] = true
			}
			want -= len(page.Attempts) + len(page.Nights) + len(page.Recipes)
			if next = page.Next; next == "" && want != 0 {
				t.Errorf("%s lists %d distinct entries, and is %d short", path, len(seen), want)
			}
		}
	}
}

func TestBadRequests(t *testing.T) {
	s := ordinary(t)
	s.do(http.MethodPost, "/pause", "")
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET /attempts?limit=5000", "", 400, "at most 1000"},
		{"GET /attempts?before=x", "", 400, "whole number"},
		{"GET /attempts?state=open", "", 400, "in-review"},
		{"GET /attempts?reason=bad", "", 400, "regressed"},
		{"GET /attempts/99", "", 404, "no attempt"},
		{"GET /nights/0", "", 404, "no night"},
		{"GET /pause", "", 404, "Nothing answers"},
		{"POST /attempts/99/retry", "", 404, "no attempt"},
		{"POST /attempts/1/retry", "", 409, "has not closed"},
		{"POST /run", `{"change": {"env": {"A": "b"}}}`, 400, "nightjar run"},
		{"POST /run", `{"recipes": ["` + strings.Repeat("a", maxBody) + `"]}`, 400, "too large"},
		{"POST /run", "", 409, "paused"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		w := s.do(method, apiRoot+path, c.body)
		if said := decode[struct{ Error string }](t, w.Body.String()).Error; w.Code != c.status || !strings.Contains(said, c.says) {
			t.Errorf("%s: %d %q", c.request, w.Code, said)
		}
	}
}

func TestMetricsAreThoseOfTheManual(t *testing.T) {
	s := newSite(t)
	s.loop()
	s.night(morning).get("/")
	names := func(pattern, text string) (list []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			list = append(list, m[1])
		}
		return slices.Sorted(slices.Values(list))
	}
	if served, named := names(`# TYPE (nightjar_\w+)`, s.get("/metrics")), names("(?m)^\\| `(nightjar_\\w+)`", manual(t)); !slices.Equal(served, named) {
		t.Errorf("served: %v\nin the manual: %v", served, named)
	}
	wantAll(t, ordinary(t).get("/metrics"), `nightjar_attempts{group="review"} 2`, `nightjar_unfinished_attempts{state="judged"} 1`,
		`nightjar_night_gpu_seconds{use="budget"} 720000`, "nightjar_attempts_total 6", "nightjar_ready 0", "go_goroutines")
}

func TestTheManualsSettingsLoad(t *testing.T) {
	_, rest, _ := strings.Cut(manual(t), "```yaml\n")
	text, _, _ := strings.Cut(rest, "```")
	file := filepath.Join(t.TempDir(), policies.FileName)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if cfg, err := policies.Load(file); err != nil || cfg.Retention != policies.Default().Retention || cfg.Digest.Schedule == "" {
		t.Errorf("%+v, %v", cfg.Retention, err)
	}
}

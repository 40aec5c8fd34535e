package official

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/results"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

func publishedRecipes(t *testing.T, snapshot string) []tuner.Recipe {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.Command("tar", "-xzf", testenv.Data(t, "inferencex/"+snapshot+".tar.gz"), "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	repository, err := inferencex.Format{}.Read(os.DirFS(dir))
	if err != nil {
		t.Fatal(err)
	}
	return repository.Recipes
}

func TestRetiredWorkloadOfAPublishedRecipe(t *testing.T) {
	for _, r := range publishedRecipes(t, "2026-08-22-843c6254f") {
		if r.Key == "dsr1-fp8-mi325x-sglang-mtp" {
			report := check(t, fileSource(testenv.Data(t, "cases/c-official.json"), ""), r)
			if !report.OK || report.Matched != 5 || report.Retired != 5 || report.Unpublished != 0 {
				t.Errorf("got %+v", report)
			}
			return
		}
	}
	t.Fatal("the recipe is not there")
}

// rawIndex counts the captured rows by their literal fields, to check the
// client against something that shares none of its reading or matching.
func rawIndex(t *testing.T, dir string) map[string]int {
	index := map[string]int{}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json.gz"))
	for _, file := range files {
		var all []row
		data, err := os.ReadFile(file)
		if err == nil {
			data, err = results.Unpack(file, bytes.NewReader(data))
		}
		if err != nil || json.Unmarshal(data, &all) != nil {
			t.Fatal(file, err)
		}
		for _, r := range all {
			fields := "model hardware framework precision spec_method isl osl conc is_multinode prefill_tp prefill_ep prefill_dp_attention"
			if r["is_multinode"] == true {
				fields += " prefill_num_workers"
			}
			if r["decode_num_workers"] != 0.0 {
				fields += " decode_tp decode_ep decode_dp_attention decode_num_workers"
			}
			index[r.Key(strings.Fields(fields)...)]++
		}
	}
	return index
}

func rawKey(r tuner.Recipe, p tuner.Point) string {
	rename := strings.NewReplacer("gptoss", "gptoss120b", "sglang-disagg", "mori-sglang")
	spec := p.Speculation
	if spec == "" {
		spec = "none"
	}
	key := rename.Replace(fmt.Sprintf("%s|%s|%s|%s|%s|%d|%d|%d|%t|", r.Family, r.Hardware, r.Framework, r.Precision, spec, p.ISL, p.OSL, p.Conc, p.MultiNode))
	for _, w := range []tuner.Workers{p.Workers, p.Decode} {
		if w.TP > 0 {
			key += fmt.Sprintf("%d|%d|%t|", w.TP, max(w.EP, 1), w.DPAttention)
		}
		if w.TP > 0 && p.MultiNode {
			key += fmt.Sprintf("%d|", max(w.Count, 1))
		}
	}
	return key
}

// TestEveryPublishedRecipe serves the responses of 9 May 2026 to the recipes of
// the day before.
func TestEveryPublishedRecipe(t *testing.T) {
	dir := testenv.Data(t, "official")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path != "/benchmarks" {
			fmt.Fprint(w, "[]")
			return
		}
		// With no Content-Encoding, so only the magic bytes tell.
		http.ServeFile(w, r, filepath.Join(dir, r.URL.Query().Get("model")+".json.gz"))
	}))
	defer server.Close()
	cfg := policies.Default().Official
	cfg.Kind, cfg.URL = policies.InferenceXOfficial, server.URL
	source, index, counts := New(cfg, "", time.Now), rawIndex(t, dir), map[string]int{}
	for _, r := range publishedRecipes(t, "2026-05-08-c227f764a") {
		o, err := source.Results(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		b := judge.CheckBaseline(r, o, nil, stat.Noise{}, cfg)
		claims, unique := map[string]int{}, 0
		for _, p := range r.Points {
			claims[rawKey(r, p)]++
		}
		for key, n := range claims {
			if n == 1 && index[key] == 1 {
				unique++
			}
		}
		if len(b.Matched) != unique || len(b.Matched)+len(b.Unpublished) != len(r.Points) || b.State == judge.BaselineNone && len(b.Notes) == 0 {
			t.Errorf("%s: %d of %d points matched, but %d have one row: %s %v", r.Key, len(b.Matched), len(r.Points), unique, b.Why, b.Notes)
		}
		if len(b.Unpublished) > 0 {
			t.Logf("%s: %s %v", r.Key, b.Why, b.Notes)
		} else {
			counts["lined-up at every point"]++
		}
		counts[string(b.State)]++
		counts["matched"] += len(b.Matched)
		counts["unpublished"] += len(b.Unpublished)
	}
	counts["requests"] = int(requests.Load())
	want := map[string]int{"lined-up": 140, "lined-up at every point": 123, "none": 2, "matched": 2740, "unpublished": 173, "requests": 15}
	if !maps.Equal(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
}

package loadgen

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"nightjar/internal/demo/simulated"
	"nightjar/internal/input"
)

func TestLengthsAreExact(t *testing.T) {
	// Like a real tokenizer, it needs two tokens for a few words.
	uneven := func(text string) int { return 1 + len(strings.Fields(text)) + strings.Count(text, "y") }
	tokenizer := func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Prompt string }
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			http.NotFound(w, r)
			return
		}
		tokens := make([]int, uneven(request.Prompt))
		for i := range tokens {
			tokens[i] = i
		}
		_, _ = w.Write(mustJSON(map[string]any{"tokens": tokens}))
	}
	refuseIDs := func(w http.ResponseWriter, a asked, _ int) bool {
		if strings.HasPrefix(string(a.Prompt), "[") {
			http.Error(w, "prompt must be a string", http.StatusUnprocessableEntity)
			return true
		}
		return false
	}
	for name, server := range map[string]Server{
		"bytes, with a tokenizer":   simulate(t, simulated.Options{Speed: 1000}),
		"bytes, a space costs more": (&fake{count: func(s string) int { return 9 + len(s) + 2*strings.Count(s, " ") }}).start(t),
		"words":                     new(fake).start(t),
		"four letters a token":      (&fake{count: func(s string) int { return len(s) / 4 }}).start(t),
		"uneven words, text only":   (&fake{count: uneven, others: tokenizer, answer: refuseIDs}).start(t),
	} {
		for _, api := range []API{Completions, Chat} {
			r := mustRun(t, Config{Server: server, Workload: Workload{ISL: 101, OSL: 5, API: api, Requests: 6}, Concurrency: 2})
			if r.Completed != 6 || r.InputTokens != 6*101 || r.OutputTokens != 6*5 || warned(r, "missed") {
				t.Errorf("%s, %s: %d requests, %d tokens in, %d out, %q", name, api, r.Completed, r.InputTokens, r.OutputTokens, r.Warnings)
			}
		}
	}
}

func TestPromptShorterThanTheTemplate(t *testing.T) {
	server := (&fake{count: func(s string) int { return 50 + len(strings.Fields(s)) }}).start(t)
	if r := mustRun(t, Config{Server: server, Workload: Workload{ISL: 10, OSL: 2, API: Chat}, Concurrency: 1}); !warned(r, "missed their length by 42.0") {
		t.Errorf("warnings: %q", r.Warnings)
	}
}

// prompts returns what a run sends, sorted.
func prompts(t *testing.T, cfg Config) []string {
	f := new(fake)
	cfg.Server = f.start(t)
	mustRun(t, cfg)
	var texts []string
	for _, a := range f.requests() {
		texts = append(texts, a.text())
	}
	slices.Sort(texts)
	return texts
}

func starts(texts []string, words int) int {
	seen := map[string]bool{}
	for _, text := range texts {
		seen[text[:words*wordBytes]] = true
	}
	return len(seen)
}

func TestPromptsRepeatOnlyBetweenArms(t *testing.T) {
	cfg := Config{Workload: Workload{ISL: 40, OSL: 2, ISLSpread: 0.5, Requests: 20}, Concurrency: 4, Warmup: 5, Seed: 7}
	all := prompts(t, cfg)
	if again := prompts(t, cfg); !slices.Equal(all, again) {
		t.Error("one seed gave two sets of prompts")
	}
	for _, change := range []func(*Config){
		func(c *Config) { c.Seed++ }, func(c *Config) { c.Concurrency++ }, func(c *Config) { c.Rate = 1000 },
		func(c *Config) { c.Workload.ISL++ }, func(c *Config) { c.Workload.OSL++ }, func(c *Config) { c.Workload.API = Chat },
	} {
		other := cfg
		change(&other)
		all = append(all, prompts(t, other)...)
	}
	if got := starts(all, 4); got != 7*25 {
		t.Errorf("%d prompts have %d different starts, want %d", len(all), got, 7*25)
	}
}

func TestSharedPrefixes(t *testing.T) {
	texts := prompts(t, Config{Workload: Workload{ISL: 40, OSL: 2, SharedPrefix: 30, Prefixes: 3, Requests: 12}, Concurrency: 2})
	if starts(texts, 30) != 3 || starts(texts, 33) != 12 {
		t.Errorf("%d prefixes, and %d prompts three words on; want 3 and 12", starts(texts, 30), starts(texts, 33))
	}
}

func TestDistributions(t *testing.T) {
	for distribution, deviation := range map[Distribution]float64{Uniform: 300 / math.Sqrt(3), Normal: 300, LogNormal: 300} {
		w := Workload{Distribution: distribution}
		var values []float64
		for _, n := range w.lengths(rand.New(rand.NewPCG(1, 1)), 2000, 1000, 0.3, 1, 0) {
			values = append(values, float64(n))
		}
		if mean, sd := stat.MeanStdDev(values, nil); math.Abs(mean-1000) > 1 || math.Abs(sd/deviation-1) > 0.01 || slices.IsSorted(values) {
			t.Errorf("%s: mean %.1f, deviation %.1f", distribution, mean, sd)
		}
		if cut := w.lengths(rand.New(rand.NewPCG(1, 1)), 100, 1000, 0.3, 900, 1100); slices.Min(cut) != 900 || slices.Max(cut) != 1100 {
			t.Errorf("%s: cut to %d–%d", distribution, slices.Min(cut), slices.Max(cut))
		}
	}
}

func TestArrivalsArePoisson(t *testing.T) {
	due := arrivals(rand.New(rand.NewPCG(1, 1)), 10000, 50)
	var gaps []float64
	for i := 1; i < len(due); i++ {
		gaps = append(gaps, (due[i] - due[i-1]).Seconds())
	}
	// The deviation of an exponential gap equals its mean.
	if mean, sd := stat.MeanStdDev(gaps, nil); math.Abs(mean*50-1) > 0.001 || math.Abs(sd/mean-1) > 0.05 {
		t.Errorf("gaps have mean %g and deviation %g", mean, sd)
	}
}

func TestShape(t *testing.T) {
	for want, w := range map[string]Workload{
		"":                         {ISL: 8, OSL: 8, API: Completions, Requests: 5},
		"chat-prefix512":           {API: Chat, SharedPrefix: 512, Prefixes: 1},
		"uniform7x0-prefix8x4":     {ISLSpread: 0.07, SharedPrefix: 8, Prefixes: 4},
		"lognormal0x150-maxosl900": {Distribution: LogNormal, OSLSpread: 1.5, MaxOSL: 900},
	} {
		if got := w.Shape(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValidateBlamesTheKey(t *testing.T) {
	for key, w := range map[string]Workload{
		"isl":           {Dataset: "d.jsonl", ISL: 8},
		"osl":           {ISL: 8},
		"requests":      {ISL: 8, OSL: 8, Requests: maxRequests + 1},
		"isl_spread":    {ISL: 8, OSL: 8, ISLSpread: 20},
		"osl_spread":    {Dataset: "d.jsonl", OSLSpread: 0.2},
		"distribution":  {ISL: 8, OSL: 8, Distribution: Normal},
		"max_isl":       {ISL: 8, OSL: 8, MaxISL: 4},
		"shared_prefix": {ISL: 8, OSL: 8, SharedPrefix: 8},
		"prefixes":      {ISL: 8, OSL: 8, Prefixes: 2},
	} {
		if wrong, _ := errors.AsType[input.FieldError](w.Validate()); wrong.Key != key {
			t.Errorf("%+v: blamed %q, want %s", w, wrong.Key, key)
		}
	}
}

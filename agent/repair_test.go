package agent_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/test/agenttest"
	"nightjar/store"
	"nightjar/tuner"
)

const (
	sglangRecipe = `engine: sglang
image: lmsysorg/sglang:v0.5.10
model: toy
serve: server --port "$PORT"
args:
  cuda-graph-max-bs: 64
  mem-fraction-static: 0.8
workloads:
  - {isl: 1024, osl: 1024, concurrency: [4, 64]}
`
	newest, older = "lmsysorg/sglang:v0.5.12", "lmsysorg/sglang:v0.5.11"

	noHeadroom = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
	noKVRoom   = "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."
)

var bumpToNewest = tuner.Change{Image: newest}

// bumpRig has a recipe whose new images fail with the log that fails returns, if any.
func bumpRig(t *testing.T, settings string, fails func(agenttest.Server) string) *agenttest.Rig {
	t.Helper()
	t.Parallel()
	r := agenttest.New(t, settings, map[string]string{"recipes/a.yaml": sglangRecipe})
	r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
		if s.Arm == tuner.Control {
			return nil
		}
		log := fails(s)
		return crashIf(log != "", log)
	}
	return r
}

func logIf(fails bool, log string) string {
	if fails {
		return log
	}
	return ""
}

func memoryFraction(s agenttest.Server) float64 {
	f, _ := strconv.ParseFloat(s.Args["mem-fraction-static"], 64)
	return f
}

func TestRepairsAreMadeAndShown(t *testing.T) {
	for name, c := range map[string]struct {
		fails         func(agenttest.Server) string
		change, shown string
	}{
		"a renamed flag": {
			func(s agenttest.Server) string {
				return logIf(s.Args["cuda-graph-max-bs"] != "", "sglang serve: error: unrecognized arguments: --cuda-graph-max-bs 64")
			},
			"--rename cuda-graph-max-bs=cuda-graph-max-bs-decode", "cuda-graph-max-bs-decode",
		},
		"too little headroom, under load alone": {
			func(s agenttest.Server) string {
				return logIf(memoryFraction(s) > 0.76 && s.Point.Conc == 64, noHeadroom)
			},
			"--set mem-fraction-static=0.75", "left for activations",
		},
		"too little KV cache, twice": {
			func(s agenttest.Server) string { return logIf(memoryFraction(s) < 0.89, noKVRoom) },
			"--set mem-fraction-static=0.9", "to 0.85",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := bumpRig(t, "", c.fails)
			e := wantReview(t, r, r.Try(bumpToNewest, "a").Attempt.ID, "--image "+newest+" "+c.change)
			wantWords(t, pullText(t, e), "(repair)", c.shown)
		})
	}
}

func TestRepairsStop(t *testing.T) {
	always := func(log string) func(agenttest.Server) string { return func(agenttest.Server) string { return log } }
	for name, c := range map[string]struct {
		settings         string
		fails            func(agenttest.Server) string
		candidates, jobs int
	}{
		"at the limit":           {"tuning: {max_repairs: 1}", always(noHeadroom), 2, 2},
		"when turned off":        {"tuning: {max_repairs: 0}", always(noHeadroom), 1, 1},
		"when a failure repeats": {"tuning: {max_repairs: 9}", always(noHeadroom), 3, 3},
		"after a second mystery": {"", always("something odd"), 1, 2},
		"where there is no cure": {"", always("no kernel image is available for execution"), 1, 1},
		"before going in circles": {"tuning: {max_repairs: 9}", func(s agenttest.Server) string {
			return map[bool]string{true: noKVRoom, false: noHeadroom}[memoryFraction(s) < 0.78]
		}, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := bumpRig(t, c.settings, c.fails)
			e := r.Expect(r.Try(bumpToNewest, "a").Attempt.ID, store.Closed, store.ReasonIncompatible)
			if len(e.Attempt.Candidates) != c.candidates || len(e.Jobs) != c.jobs || e.Attempt.Ending.Excerpt == "" {
				t.Errorf("%d candidates in %d jobs, ending as %+v", len(e.Attempt.Candidates), len(e.Jobs), e.Attempt.Ending)
			}
		})
	}
}

func TestAFaultOfTheClusterIsNotTheCandidates(t *testing.T) {
	faults := 5
	r := bumpRig(t, "", func(agenttest.Server) string {
		faults--
		return logIf(faults >= 0, "OSError: [Errno 28] No space left on device")
	})
	id := r.Try(bumpToNewest, "a").Attempt.ID
	wantWords(t, r.Expect(id, store.Closed, store.ReasonInfrastructure).Attempt.Summary().Activity, "the disk is full")
	id = r.Ask(store.ActionRetry, id).Attempt
	r.Night()
	e := wantReview(t, r, id, "--image "+newest)
	if c := e.Attempt.Candidates; len(c) != 1 || c[0].Failures > 0 || c[0].Trials[0].Tries > 0 {
		t.Errorf("the candidate was blamed: %+v", c)
	}
}

// Startup is not viability: the fraction passes the first point and dies under load.
func TestAFractionThatDiesUnderLoadIsRejected(t *testing.T) {
	r := bumpRig(t, "", func(s agenttest.Server) string {
		return logIf(memoryFraction(s) > 0.8 && s.Point.Conc == 64, noHeadroom)
	})
	e := r.Expect(r.Try(agenttest.Set("mem-fraction-static", "0.85"), "a").Attempt.ID, store.Closed, store.ReasonIncompatible)
	wantWords(t, e.Attempt.Ending.Excerpt, "out of memory")
	wantWords(t, e.Attempt.Summary().Activity, "left for activations")
}

func TestAFractionThatDiesUnderLoadGivesWayToOneThatCompletes(t *testing.T) {
	r := bumpRig(t, "", func(s agenttest.Server) string {
		return logIf(memoryFraction(s) > 0.92 && s.Point.Conc == 64, noHeadroom)
	})
	id := r.Try(agenttest.Set("mem-fraction-static", "0.97"), "a").Attempt.ID
	candidates := r.Attempt(id).Attempt.Candidates
	if len(candidates) < 2 || candidates[1].Change.Set["mem-fraction-static"] != "0.92" || candidates[1].Failures > 0 {
		t.Errorf("%d candidates, the last being %s", len(candidates), candidates[len(candidates)-1].Change)
	}
}

type twoNewImages struct{}

func (twoNewImages) Next(context.Context, string, string) (seam.Bump, error) {
	return seam.Bump{Image: newest, Behind: 2, Fallbacks: []string{older}}, nil
}

func (twoNewImages) Inspect(context.Context, string, string) (tuner.Build, error) {
	return tuner.Build{}, nil
}

func (twoNewImages) Between(context.Context, string, string) ([]string, error) {
	return []string{older}, nil
}

func TestABumpFallsBackToTheNewestImageThatWorks(t *testing.T) {
	r := bumpRig(t, "", func(s agenttest.Server) string {
		return logIf(s.Image == newest, "no kernel image is available for execution")
	})
	r.Parts.Registry = twoNewImages{}
	r.Restart()
	wantWords(t, pullText(t, wantReview(t, r, r.Night()[0].ID, "--image "+older)), "v0.5.12 does not run")
}

// oracle is an advisor that gives one answer to every question.
type oracle struct {
	seam.Advice
	err   error
	asked []seam.Question
}

func (o *oracle) Advise(_ context.Context, q seam.Question) (seam.Advice, error) {
	o.asked = append(o.asked, q)
	advice := o.Advice
	advice.Changes = append([]tuner.Change(nil), o.Changes...)
	return advice, o.err
}

func consult(r *agenttest.Rig, err error, changes ...tuner.Change) *oracle {
	o := &oracle{Advice: seam.Advice{Changes: changes, Model: "scripted-1", Tokens: 700}, err: err}
	r.Parts.Advisor = o
	r.Restart()
	return o
}

func TestTheAdvisorRepairsWhatNoSignatureMatches(t *testing.T) {
	r := bumpRig(t, "", func(s agenttest.Server) string { return logIf(s.Args["page-size"] == "", "odd page layout") })
	o := consult(r, nil, agenttest.Set("load-format", "dummy"), agenttest.Set("page-size", "16"))
	e := wantReview(t, r, r.Try(bumpToNewest, "a").Attempt.ID, "--image "+newest+" --set page-size=16")
	wantWords(t, pullText(t, e), "the advisor suggested this")
	if len(o.asked) != 1 || !strings.Contains(o.asked[0].Failure.Excerpt, "odd page layout") || r.LastNight().Night.Tokens != 700 {
		t.Errorf("asked %+v for %d tokens", o.asked, r.LastNight().Night.Tokens)
	}
}

func TestAdviceIsCheckedAndMeasuredLikeAnyChange(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 54}", "a")
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		if s.Env["SGLANG_SIMULATE_ACC_LEN"]+s.Env["LD_PRELOAD"]+s.Args["kv-cache-dtype"]+s.Args["name"] != "" {
			t.Errorf("measured %+v", s.Settings)
		}
		return 1 + map[string]float64{"4": 0.1}[s.Args["workers"]]
	}
	consult(r, nil,
		tuner.Change{Env: map[string]string{"SGLANG_SIMULATE_ACC_LEN": "4"}}, tuner.Change{Env: map[string]string{"LD_PRELOAD": "other.so"}},
		agenttest.Set("kv-cache-dtype", "fp8"), agenttest.Set("name", "$(date)"), agenttest.Set("workers", "4", "colour", "blue"))
	wantReview(t, r, r.Night()[0].ID, "--set workers=4")
}

func TestANightGoesOnWithoutTheAdvisor(t *testing.T) {
	r := tunedRig(t, "budget: {measurements: 300}\nadvisor: {tokens: 700}", "a", "b")
	r.Cluster.Noise = 0
	o := consult(r, errors.New("the answer is not the JSON that was asked for"))
	attempts := r.Night()
	for _, s := range attempts {
		wantReview(t, r, s.ID, tunedBest)
	}
	if len(attempts) != 2 || len(o.asked) != 1 {
		t.Errorf("%d attempts asked %d questions; the first should have used up the tokens", len(attempts), len(o.asked))
	}
}

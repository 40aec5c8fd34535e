package agent_test

import (
	"cmp"
	"strconv"
	"strings"
	"testing"

	"nightjar/internal/report"
	"nightjar/internal/test/agenttest"
	"nightjar/store"
)

// llamaRig has a llama.cpp recipe that more slots speed up, as does a smaller context.
func llamaRig(t *testing.T, more string) *agenttest.Rig {
	t.Helper()
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/a.yaml": `model: toy
serve: llama-server -m "$MODEL" --port "$PORT"
args: {parallel: 1, ctx-size: 2048}
workloads: [{isl: 16, osl: 32, concurrency: [8, 16]}]
` + more})
	r.Cluster.PointTime /= 6
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		return cmp.Or(map[string]float64{"4": 1.2, "8": 1.5}[s.Args["parallel"]], 1)
	}
	return r
}

func TestASearchLaunchesNothingWithLessContext(t *testing.T) {
	r := llamaRig(t, "tune: {parallel: [4, 8], ctx-size: [512, 4096]}\n")
	speed := r.Cluster.Speed
	r.Cluster.Speed = func(s agenttest.Server) float64 {
		slots, _ := strconv.Atoi(s.Args["parallel"])
		if context, _ := strconv.Atoi(s.Args["ctx-size"]); context/slots < 2048 {
			t.Errorf("measured %v", s.Args)
		}
		return speed(s)
	}
	wantReview(t, r, r.Night()[0].ID, "--set ctx-size=16384 --set parallel=8")
}

func TestALossAskedForByHandHeadsTheReport(t *testing.T) {
	r := llamaRig(t, "")
	e := r.Try(agenttest.Set("parallel", "8"), "a")
	r.Expect(e.Attempt.ID, store.InReview, "")
	for _, text := range []string{report.Body(e, ""), report.Text(e, ""), report.Attempts(r.Attempts())} {
		head := strings.Join(strings.Fields(text), " ")
		if at := strings.Index(head, "reduces the service"); at < 0 || at > 80 || !strings.Contains(head, "2048 to 256") {
			t.Errorf("the loss does not head:\n%s", text)
		}
	}
}

func TestANightSeesTheContextInAConfigurationFile(t *testing.T) {
	t.Parallel()
	for _, more := range []string{"", ", slots: [1, 2, 3]"} { // one change, and a search
		r := agenttest.New(t, "", map[string]string{
			"long.yaml":  "max-model-len: 32768\n",
			"short.yaml": "max-model-len: 4096\n",
			"recipes/a.yaml": "model: toy\nserve: vllm serve $MODEL\nargs: {config: long.yaml}\n" +
				"workloads: [{isl: 16, osl: 32, concurrency: [8]}]\ntune: {config: [short.yaml]" + more + "}\n",
		})
		r.Cluster.Speed = func(s agenttest.Server) float64 {
			if s.Args["config"] != "long.yaml" {
				t.Errorf("measured %v", s.Args)
			}
			return 1
		}
		if attempts := r.Night(); len(attempts) != 1 {
			t.Errorf("%d attempts", len(attempts))
		}
	}
}

package agent_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"nightjar/internal/test/agenttest"
	"nightjar/internal/web"
	"nightjar/store"
	"nightjar/tuner"
)

// export returns an attempt's page as a file.
func export(t *testing.T, r *agenttest.Rig, e store.Evidence) string {
	t.Helper()
	var page bytes.Buffer
	if err := web.WriteAttempt(&page, e, r.Parts.Config); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestARecipesCredentialsAreNeitherStoredNorShown(t *testing.T) {
	t.Parallel()
	// The diff's context begins with the key's value, and leaves out its name.
	r := agenttest.New(t, "", map[string]string{"recipes/toy.yaml": `engine: other
model: toy
serve: server --port "$PORT"
args:
  api-key: >-
    made-up-key
  cache: '{"password": "made-up-password"}'
  mirror: https://ci:made-up-too@example.com
  slots: 4
workloads:
  - {isl: 1024, osl: 1024, concurrency: [4]}
`})
	r.Cluster.Speed = func(s agenttest.Server) float64 { return map[string]float64{"4": 1, "8": 1.2}[s.Args["slots"]] }
	r.Try(agenttest.Set("slots", "8"), "toy")
	e := r.Expect(1, store.InReview, "")
	stored, _ := json.Marshal(e)
	for _, text := range []string{string(stored), export(t, r, e)} {
		if _, leak, found := strings.Cut(text, "made-up"); found || !strings.Contains(text, "[redacted]") {
			t.Errorf("want the credentials redacted; found made-up%.40s", leak)
		}
	}
}

func TestAChangeThatSetsACredentialIsRefused(t *testing.T) {
	t.Parallel()
	r := agenttest.New(t, "", map[string]string{"recipes/toy.yaml": agenttest.Recipe})
	for _, change := range []tuner.Change{
		agenttest.Set("api-key", "made-up"),
		agenttest.Set("cache", `{"password": "made-up"}`),
		{Env: map[string]string{"HF_TOKEN": "made-up-token"}},
		{Env: map[string]string{"MIRROR": "https://ci:made-up@example.com"}},
	} {
		_, err := r.Agent.Submit(t.Context(), store.Request{Action: store.ActionRun, Keys: []tuner.Key{"toy"}, Change: change})
		if said := fmt.Sprint(err); !strings.Contains(said, "looks like a credential") || strings.Contains(said, "made-up") {
			t.Errorf("%s: %v", change, err)
		}
	}
	if attempts := r.Attempts(); len(attempts) > 0 {
		t.Errorf("%d attempts were made", len(attempts))
	}
}

func TestTheLogOfADatasetsJobIsNotQuoted(t *testing.T) {
	t.Parallel()
	for workload, quoted := range map[string]bool{"isl: 8": true, "dataset: traffic.jsonl": false} {
		r := agenttest.New(t, "", map[string]string{
			"recipes/toy.yaml": "engine: other\nmodel: toy\nserve: server --port \"$PORT\"\nargs: {slots: 4}\n" +
				"workloads: [{" + workload + ", osl: 8, concurrency: [4]}]\n",
			"traffic.jsonl": `{"prompt": "Where is my parcel?"}` + "\n",
		})
		r.Cluster.Fail = func(s agenttest.Server) *tuner.Failure {
			if s.Args["slots"] != "8" {
				return nil
			}
			return &tuner.Failure{Kind: tuner.Crashed, Detail: "the server died", Excerpt: "choked on ZEBRA"}
		}
		e := r.Try(agenttest.Set("slots", "8"), "toy")
		if strings.Contains(export(t, r, e), "ZEBRA") != quoted {
			t.Errorf("with %s, want the log quoted: %t", workload, quoted)
		}
	}
}

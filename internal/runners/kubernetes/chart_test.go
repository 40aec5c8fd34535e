package kubernetes_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/internal/report"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// chartPod has an init container that reads its claim, and then replaces what it read.
const chartPod = `apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      initContainers:
        - name: fetch
          image: engine:1
          command: [sh, -c, 'cd "$0" && cat weights >> @OUT@/read && echo changed > weights && touch new', /models]
          volumeMounts: [{name: models, mountPath: /models}]
      containers:
        - name: server
          image: engine:1
          command: [llama-server]
          args: [-m, /models/toy.gguf, --parallel, "{{ .Values.slots }}", --port, "8080"]
          envFrom: [{configMapRef: {name: {{ .Release.Name }}}}]
          resources: {limits: {nvidia.com/gpu: 1}}
          volumeMounts: [{name: models, mountPath: /models}]
      volumes: [{name: models, persistentVolumeClaim: {claimName: {{ .Release.Name }}-models}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {LEVEL: "1"}
`

// testChart has a simulated server, whose speed follows its slots.
func testChart(t *testing.T, r rig) {
	testenv.Program(t, "helm")
	claim := r.cluster.AddClaim("llm-models")
	r.Must(os.WriteFile(filepath.Join(claim, "weights"), []byte("production's\n"), 0o600))
	s := &site{rig: r, t: t, repo: testenv.Repo(t, map[string]string{
		"llm/Chart.yaml": "{apiVersion: v2, name: llm, version: 1.0.0}", "llm/values.yaml": "slots: 2\n",
		"llm/templates/llm.yaml": r.Expand(chartPod), "prod.yaml": "slots: 1\n",
	})}
	s.configure()
	run := func(args ...string) []byte {
		cmd, log := s.command(args...), &bytes.Buffer{}
		cmd.Stderr = log
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", args, err, out, log)
		}
		return out
	}
	run("init", "--repo", s.repo)
	written, err := os.ReadFile(filepath.Join(s.repo, "recipes", "toy.yaml"))
	r.Must(err)
	source, _, _ := strings.Cut(string(written), "\n\n")
	testenv.Commit(t, s.repo, map[string]string{
		"recipes/toy.yaml": source + "\nworkloads: [{isl: 32, osl: 64, concurrency: [8], requests: 16}]\n",
	})

	var night report.AttemptsJSON
	out := run("run", "toy", "--set", "parallel=8")
	r.Must(json.Unmarshal(out, &night))
	if len(night.Attempts) != 1 || night.Attempts[0].Verdict != tuner.Improved || night.Attempts[0].PullRequest == nil {
		t.Fatalf("want a pull request:\n%s", out)
	}
	branch := night.Attempts[0].PullRequest.Branch
	if changed := testenv.Git(t, s.repo, "diff", "--name-only", "main", branch); strings.TrimSpace(changed) != "prod.yaml" {
		t.Errorf("it changes %s", changed)
	}
	r.Contains(testenv.Git(t, s.repo, "show", branch+":prod.yaml"), "slots: 8")
	if read := r.Read("read"); strings.Count(read, "production's") < 2 || strings.Contains(read, "changed") {
		t.Errorf("the arms read %q from the claim", read)
	}
	files, _ := os.ReadDir(claim)
	if weights, _ := os.ReadFile(filepath.Join(claim, "weights")); len(files) != 1 || string(weights) != "production's\n" {
		t.Errorf("the claim now has %v, and the weights are %q", files, weights)
	}
}

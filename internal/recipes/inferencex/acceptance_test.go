package inferencex_test

import (
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func agenticScript(framework string) string {
	return "benchmarks/single_node/agentic/toy_fp8_h200_" + framework + "_mtp.sh"
}

// agentic returns a repository with one agentic recipe, toy, that a script serves.
func agentic(framework, script string) repo {
	return repo{
		"configs/nvidia-master.yaml": "toy:\n  image: acme/server:v1\n  model: acme/toy\n  model-prefix: toy\n  runner: h200\n" +
			"  precision: fp8\n  framework: " + framework + "\n  multinode: false\n  scenarios:\n    agentic-coding:\n" +
			"    - search-space:\n      - { tp: 1, spec-decoding: mtp, conc-list: [1, 8] }\n",
		"perf-changelog.yaml":                       "",
		"golden_al_distribution/toy_eagle.yaml":     "toy:\n  thinking_on: {2: 2.5, 3: 3.1}\n  thinking_off: {2: 2.2, 3: 2.9}\n",
		"golden_al_distribution/toy_eagle_gqa.yaml": "toy:\n  thinking_on: {2: 2.40, 3: 2.95}\n",
		agenticScript(framework):                    script,
	}
}

func acceptanceFindings(t *testing.T, base, head repo) (found []string) {
	t.Helper()
	all, err := inferencex.Format{}.Lint(base.tree(), head.tree(), seam.PullLink{})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range all {
		if f.Rule == "golden-acceptance" {
			found = append(found, f.Message)
		}
	}
	return found
}

func TestSimulatedAcceptanceFollowsTheDepth(t *testing.T) {
	const measured = "if [ \"$EVAL_ONLY\" != true ]; then\n  "
	for _, c := range []struct{ framework, script, depth, old, want string }{
		{"sglang", measured + "export SGLANG_SIMULATE_ACC_LEN=3.1\nfi\npython3 -m sglang.launch_server --speculative-num-steps 3\n",
			"speculative-num-steps", "LEN=3.1", "LEN=2.5"},
		{"vllm", "N=3\nL=2.95\nS=$(printf '{\"model\":\"toy-GQA\",\"num_speculative_tokens\":%d,\"rejection_sample_method\":\"synthetic\"," +
			"\"synthetic_acceptance_length\":%.2f}' $N $L)\nvllm serve m --speculative-config \"$S\"\n",
			"speculative-config.num_speculative_tokens", "L=2.95", "L=2.4"},
		{"trt", "cat > c.yaml << EOF\nspeculative_config:\n  max_draft_len: 3\nEOF\nexport TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS=2.1\n" +
			"trtllm-serve m --config c.yaml\n", "speculative_config.max_draft_len", "TOKENS=2.1", "TOKENS=1.5"},
		{"atom", "python3 -m atom.entrypoints.openai_server --num-speculative-tokens 3 --spec-decode-acceptance-rate 0.7\n",
			"num-speculative-tokens", "rate 0.7", "rate 0.75"},
	} {
		t.Run(c.framework, func(t *testing.T) {
			before := agentic(c.framework, c.script)
			after, _ := before.edit(t, tuner.Change{Set: pairs(c.depth, "2")}, seam.PullLink{}, "toy")
			if !strings.Contains(after[agenticScript(c.framework)], c.want+"\n") || acceptanceFindings(t, before, after) != nil {
				t.Fatalf("got\n%s", after[agenticScript(c.framework)])
			}
			if found := acceptanceFindings(t, before, after.replace(t, agenticScript(c.framework), c.want, c.old)); len(found) != 1 {
				t.Errorf("with the old length, lint found %q", found)
			}
			_, err := inferencex.Format{}.Edit(before.tree(), []tuner.Key{"toy"}, tuner.Change{Set: pairs(c.depth, "9")}, seam.PullLink{})
			if err == nil || !strings.Contains(err.Error(), "no golden acceptance length for 9") {
				t.Errorf("at a depth without a golden value: %v", err)
			}
		})
	}
}

func TestAcceptanceMustBeSimulatedAndMayBeSet(t *testing.T) {
	const server = "python3 -m sglang.launch_server --speculative-num-steps 3\n"
	sound, bare := agentic("sglang", "export SGLANG_SIMULATE_ACC_LEN=3.1\n"+server), agentic("sglang", server)
	if found := acceptanceFindings(t, sound, bare); len(found) != 1 || !strings.Contains(found[0], "without simulated acceptance") {
		t.Errorf("got %q", found)
	}
	r, change := read(t, bare.tree())["toy"], tuner.Change{Env: pairs("SGLANG_SIMULATE_ACC_LEN", "3.1")}
	if _, err := knobs.Vet(r, change, engines.Builtin()); err != nil {
		t.Error(err)
	}
	r.Points[0].Dataset = ""
	if _, err := knobs.Vet(r, change, engines.Builtin()); err == nil {
		t.Error("acceptance may be simulated on fixed sequences")
	}
}

func TestSwitchesAndKeysInAScript(t *testing.T) {
	before := agentic("vllm", "echo '{\"mode\": 1}' > other.json\nC=\"{\\\"sizes\\\":[$CONC],\\\"mode\\\":0}\"\n"+
		"vllm serve m \\\n  --enable-prefix-caching \\\n  --compilation-config \"$C\"\n")
	change := tuner.Change{Set: pairs("enable-prefix-caching", "false", "cc.pass.fuse", "true", "a.b", "false"), Unset: []string{"cc.sizes"}}
	after, _ := before.edit(t, change, seam.PullLink{}, "toy")
	want := "echo '{\"mode\": 1}' > other.json\nC=\"{\\\"mode\\\":0,\\\"pass\\\":{\\\"fuse\\\":true}}\"\n" +
		"vllm serve m \\\n  --a.b=false \\\n  --no-enable-prefix-caching \\\n  --compilation-config \"$C\"\n"
	if after[agenticScript("vllm")] != want {
		t.Errorf("got\n%s", after[agenticScript("vllm")])
	}
}

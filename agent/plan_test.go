package agent_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nightjar/agent/plan"
	"nightjar/agent/seam"
	"nightjar/internal/test/agenttest"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

// bumps is a registry that knows the next image of some.
type bumps map[string]seam.Bump

func (b bumps) Next(_ context.Context, image, _ string) (seam.Bump, error) { return b[image], nil }
func (bumps) Inspect(context.Context, string, string) (tuner.Build, error) { return tuner.Build{}, nil }
func (bumps) Between(context.Context, string, string) ([]string, error)    { return nil, nil }

const (
	staleImage   = "lmsysorg/sglang:v0.5.12-rocm700-mi30x"
	sharedImage  = "vllm/vllm-openai:v0.23.0"
	tunableImage = "lmsysorg/sglang:v0.5.9-rocm700-mi35x"
)

func planningRig(t *testing.T, settings string, files map[string]string, registry bumps) *agenttest.Rig {
	r := agenttest.New(t, "", files)
	r.Parts.Registry = registry
	r.Configure("budget: {gpu_hours: 5000, attempt_gpu_hours: 5000}\n" + settings)
	return r
}

func planOf(t *testing.T, r *agenttest.Rig, keys ...tuner.Key) plan.Plan {
	t.Helper()
	plan, err := r.Agent.Plan(t.Context(), keys)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestPlanBumpsSiblingsTogether(t *testing.T) {
	t.Parallel()
	const next, between, older = "lmsysorg/sglang:v0.5.21-rocm720-mi30x", "lmsysorg/sglang:v0.5.13-rocm700-mi30x", "lmsysorg/sglang:v0.5.11-rocm700-mi30x"
	files := fixture.Files()
	files["configs/amd-master.yaml"] = strings.Replace(files["configs/amd-master.yaml"], staleImage, older, 1)
	r := planningRig(t, "", files, bumps{
		older:      {Image: next, Behind: 3, Fallbacks: []string{between, staleImage}},
		staleImage: {Image: next, Behind: 2, Fallbacks: []string{between}},
	})
	plan := planOf(t, r, fixture.StaleSibling, fixture.Stale)
	if len(plan.Proposals) != 1 {
		t.Fatalf("%d proposals", len(plan.Proposals))
	}
	p := plan.Proposals[0]
	if len(p.Recipes) != 2 || !slices.Equal(p.Fallbacks, []string{between}) || !strings.Contains(strings.Join(p.Cautions, " "), "cuda-graph-max-bs-decode") {
		t.Errorf("%d recipes, fallbacks %q, cautions %q", len(p.Recipes), p.Fallbacks, p.Cautions)
	}
}

func TestPlanWeighsAgeGapAndPreference(t *testing.T) {
	t.Parallel()
	const older = "vllm/vllm-openai:v0.22.0"
	// The two recipes are alike but for what each case changes about the second.
	alike := fixture.Files()
	alike["configs/nvidia-master.yaml"] = strings.NewReplacer("isl: 1024", "isl: 8192", "tp: 4, conc-list: [4, 64]", "tp: 8, conc-list: [4, 64]").Replace(alike["configs/nvidia-master.yaml"])
	master := alike["configs/nvidia-master.yaml"]
	for _, test := range []struct {
		name, settings string
		age            time.Duration
		behind         int
		first          tuner.Key
		why            string
	}{
		{"nothing", "", 0, 1, fixture.Sharing, "1 version behind"},
		{"an older image", "", 35 * 24 * time.Hour, 1, fixture.SharingToo, "idle for 35 days"},
		{"a wider gap", "", 0, 4, fixture.SharingToo, "4 versions behind"},
		{"a preference", `recipes: {prefer: ["*-long"]}`, 0, 1, fixture.SharingToo, "prefer list"},
	} {
		r := planningRig(t, test.settings, alike, bumps{sharedImage: {Image: "vllm/vllm-openai:v0.24.0", Behind: test.behind}, older: {Image: "vllm/vllm-openai:v0.24.0", Behind: 1}})
		commit := func(at time.Time, text string) {
			if err := os.WriteFile(filepath.Join(r.Repo, "configs/nvidia-master.yaml"), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			cmd := exec.Command("git", "-c", "user.name=Maintainer", "-c", "user.email=maintainer@example.com", "-c", "commit.gpgsign=false", "commit", "--all", "--message=Move images")
			cmd.Dir, cmd.Env = r.Repo, append(os.Environ(), "GIT_COMMITTER_DATE="+at.Format(time.RFC3339))
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		}
		commit(r.Now.Add(-100*24*time.Hour), strings.ReplaceAll(master, sharedImage, "vllm/vllm-openai:v0.1.0"))
		commit(r.Now.Add(-test.age), master)
		commit(r.Now, strings.Replace(master, sharedImage, older, 1))
		p := planOf(t, r, fixture.Sharing, fixture.SharingToo).Proposals[0]
		if why := strings.Join(p.Reasons, "; "); p.Recipes[0].Key != test.first || !strings.Contains(why, test.why) {
			t.Errorf("%s: %s goes first: %s", test.name, p.Recipes[0].Key, why)
		}
	}
}

func TestPlanCountsWholeNodes(t *testing.T) {
	t.Parallel()
	cost := func(files map[string]string) float64 {
		r := planningRig(t, "", files, bumps{tunableImage: {Image: "lmsysorg/sglang:v0.5.10-rocm700-mi35x"}})
		return float64(planOf(t, r, fixture.Tunable).Proposals[0].Cost)
	}
	files := fixture.Files()
	whole := cost(files)
	files["runners/launch_mi355x-lab.sh"] = strings.Replace(files["runners/launch_mi355x-lab.sh"], " --exclusive", "", 1)
	// Two of the twelve points take half a node.
	if share := cost(files) / whole; share < 0.88 || share > 0.95 {
		t.Errorf("on shared nodes it costs %.2f as much", share)
	}
}

func TestPlanWarnsOfTheCookbookAndSkipsHiddenFlags(t *testing.T) {
	t.Parallel()
	files := fixture.Files()
	delete(files, "benchmarks/single_node/fixed_seq_len/dsr1_fp8_mi325x.sh")
	plan := planOf(t, planningRig(t, "", files, nil), fixture.Tunable, fixture.Embedded, fixture.StaleSibling)
	warned := map[tuner.Key]bool{}
	for _, p := range plan.Proposals {
		warned[p.Recipes[0].Key] = strings.Contains(strings.Join(p.Cautions, " "), "cookbook")
	}
	if !maps.Equal(warned, map[tuner.Key]bool{fixture.Tunable: true, fixture.Embedded: false}) || !strings.Contains(fmt.Sprint(plan.Skipped), "its flags cannot be tuned") {
		t.Errorf("warned: %v; skipped: %v", warned, plan.Skipped)
	}
}

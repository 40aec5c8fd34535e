package inferencex_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/git"
	"nightjar/internal/recipes/inferencex"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// revision returns a commit of the checkout, which must then be a clone.
func revision(t *testing.T, commit string) fs.FS {
	t.Helper()
	tree, err := git.WorkTree(checkout(t)).Tree(t.Context(), commit)
	if err != nil {
		t.Skipf("skipped: the checkout lacks this history: %v", err)
	}
	return tree
}

// edited returns what an edit made of a tree, as a diff.
func edited(t *testing.T, tree fs.FS, key tuner.Key, change tuner.Change, number int) string {
	t.Helper()
	edit, err := inferencex.Format{}.Edit(tree, []tuner.Key{key}, change, seam.PullLink{Number: number})
	if err != nil {
		t.Fatal(err)
	}
	before, after := repo{}, repo{}
	for name, text := range edit.Files {
		old, _ := fs.ReadFile(tree, name)
		before[name], after[name] = string(old), string(text)
	}
	if added, ok := strings.CutPrefix(after[changelog], before[changelog]); !ok || !strings.HasSuffix(added, fmt.Sprintf("/pull/%d\n", number)) {
		t.Errorf("the changelog ends with %.500q", added)
	}
	return diff(before, after)
}

func TestHistoryEditsAreTheMaintainers(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		base   string
		number int
		key    tuner.Key
		change tuner.Change
		want   string
	}{
		{"f7af07676", 2093, "dsv4-fp4-mi355x-sglang", tuner.Change{
			Image: "lmsysorg/sglang-rocm:v0.5.14-rocm720-mi35x-20260706", UnsetEnv: []string{"SGLANG_USE_AITER"}, Set: pairs("enable-two-batch-overlap", tuner.On), When: when("dp-attn"),
		}, "dsv4_fp4_mi355x_sglang.sh\n-export SGLANG_USE_AITER=1\n+\t--enable-two-batch-overlap\namd-master.yaml\n" +
			"-  image: lmsysorg/sglang-rocm:v0.5.13.post1-rocm720-mi35x-20260618\n+  image: lmsysorg/sglang-rocm:v0.5.14-rocm720-mi35x-20260706\n"},
		{"5e2c705d3", 910, "qwen3.5-fp8-mi355x-sglang", tuner.Change{
			Image: "rocm/sgl-dev:v0.5.9-rocm720-mi35x-20260315", Set: pairs("num-continuous-decode-steps", "2", "disable-radix-cache", tuner.On),
		}, "amd-master.yaml\n-  image: rocm/sgl-dev:v0.5.8.post1-rocm720-mi35x-20260218\n+  image: rocm/sgl-dev:v0.5.9-rocm720-mi35x-20260315\n" +
			"qwen3.5_fp8_mi355x.sh\n+    --disable-radix-cache \\\n+    --num-continuous-decode-steps 2 \\\n"},
		{"c7738cb8a", 1243, "dsr1-fp8-mi355x-sglang", tuner.Change{Set: pairs("num-continuous-decode-steps", "8")},
			"dsr1_fp8_mi355x.sh\n-    --num-continuous-decode-steps 4 \\\n+    --num-continuous-decode-steps 8 \\\n"},
	} {
		if got := edited(t, revision(t, test.base), test.key, test.change, test.number); got != test.want {
			t.Errorf("#%d:\n%s", test.number, got)
		}
	}
}

func TestHistoryBumpMigratesARenamedFlag(t *testing.T) {
	t.Parallel()
	tree := revision(t, "843c6254f")
	r := read(t, tree)["dsr1-fp8-mi325x-sglang-mtp"]
	change, _ := knobs.Migrate(r, tuner.Change{Image: "lmsysorg/sglang:v0.5.21-rocm720-mi30x"}, engines.Builtin())
	if got := edited(t, tree, r.Key, change, 3000); !strings.Contains(got, "+--cuda-graph-max-bs-decode=128") {
		t.Error(got)
	}
}

func TestHistoryLintFindsWhatReviewersFound(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		base, head string
		number     int
		want       []seam.Rule
	}{
		{"5e2c705d3", "1bbaf1f9d", 910, []seam.Rule{"changelog-missing"}},
		{"cd9f3d561", "320cf7ec0", 2594, []seam.Rule{"changelog-link"}},
		{"cd9f3d561", "19f08478c", 2594, nil},
	} {
		found, err := inferencex.Format{}.Lint(revision(t, test.base), revision(t, test.head), seam.PullLink{Number: test.number})
		if err != nil || !slices.EqualFunc(found, test.want, func(f seam.Finding, rule seam.Rule) bool { return f.Rule == rule }) {
			t.Errorf("%s: %q %v", test.head, found, err)
		}
	}
}

package inferencex_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/list"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/recipes/inferencex"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// flagChanges are the merges from 21 May to 22 August 2026 that changed flags or variables and no row.
// They are model-labelled.
var flagChanges = strings.Fields(`
	54071ce13 1b71db4dc c13833871 53f61f840 23f04b8ba d6023eea7 c49aff102 7fe8c8d0a 8df123bb3 489654dd5 03caeb36c
	a83cedf8d 42831b980 e60453beb d99c824b1 0a601728e 78f1fde6a a8d93a378 a66f20e9d 8826caf2f e33c6f6b4 a9ddd5fda
	8eaed5692 9d59b9ef9 482307a1b a5ddb7036 54f9e13c3 1c08b4369 08872eee7 1f234a6e2 287b4928d 774327446 17ba74bf5
	5cce58739 9089fac0f 43a7396a2 884cc79c8 b38bf4150 e2dcfa91c 7a428f813 f749f4443 1f2beda78 e419eef5e 3b993e7ce
	864c63294 5ebfa28bc 91450ac69 13162e8da bb91726d1 d658eac9a 108bf4f2a 1845f6055`)

// layered is a tree with other contents for some files.
type layered struct {
	fs.FS
	files map[string][]byte
}

func (l layered) Open(name string) (fs.File, error) {
	if data, ok := l.files[name]; ok {
		return fstest.MapFS{name: {Data: data}}.Open(name)
	}
	return l.FS.Open(name)
}

var masterEntry = regexp.MustCompile(`(?m)^([\w.-]+):.*\n(?:(?:[ #].*)?\n)*`)

// only cuts a tree's master configs down to some keys, which makes it quick to read.
func only(tree fs.FS, patterns []string) fs.FS {
	cut := layered{tree, map[string][]byte{}}
	for _, folder := range []string{"configs", ".github/configs"} {
		masters, _ := fs.Glob(tree, folder+"/*-master.yaml")
		for _, name := range masters {
			text, _ := fs.ReadFile(tree, name)
			cut.files[name] = []byte{}
			for _, m := range masterEntry.FindAllSubmatch(append(text, '\n'), -1) {
				if engines.MatchesWord(patterns, string(m[1])) {
					cut.files[name] = append(cut.files[name], m[0]...)
				}
			}
		}
	}
	return cut
}

// loggedKeys returns the keys that a merge added to the changelog.
func loggedKeys(before, after fs.FS) []string {
	old, _ := fs.ReadFile(before, changelog)
	now, _ := fs.ReadFile(after, changelog)
	var keys []string
	for _, m := range regexp.MustCompile(`(?m)^ +- "?([a-z][\w.*]*-[\w.*-]+)"? *$`).FindAllStringSubmatch(string(now), -1) {
		if !slices.Contains(keys, m[1]) && strings.Count(string(now), m[0]+"\n") > strings.Count(string(old), m[0]+"\n") {
			keys = append(keys, m[1])
		}
	}
	return keys
}

// inForce returns what each role has at a point, with a $ before each variable.
func inForce(r tuner.Recipe, p tuner.Point) map[string]string {
	all := map[string]string{}
	at := r.At(p.ID())
	for mark, values := range map[string]map[string]string{"": at.Args, "$": at.Env} {
		for name, value := range values {
			_, prefill := values["prefill."+name]
			_, decode := values["decode."+name]
			if mark == "" && r.Engine != engines.TensorRTLLM {
				if value == tuner.Off && !dotted.Is(name) {
					continue
				}
				head, keys, _ := strings.Cut(name, ".")
				name = strings.TrimSuffix(strings.ReplaceAll(head, "_", "-")+"."+keys, ".")
			}
			switch {
			case prefill || decode:
			case p.Disaggregated() && !strings.HasPrefix(name, "prefill.") && !strings.HasPrefix(name, "decode."):
				all[mark+"prefill."+name], all[mark+"decode."+name] = dotted.Normal(value), dotted.Normal(value)
			default:
				all[mark+name] = dotted.Normal(value)
			}
		}
	}
	// vLLM gathers dotted flags into a value that replaces any JSON given for the same flag.
	gathered := map[string]string{}
	for name, value := range all {
		if head, keys := dotted.Split(name); len(keys) > 0 && r.Engine == engines.VLLM && strings.HasPrefix(all[head], "{") {
			text, _ := dotted.Set(cmp.Or(gathered[head], "{}"), keys, value)
			gathered[head] = dotted.Normal(text)
			delete(all, name)
		}
	}
	maps.Copy(all, gathered)
	return all
}

// changeBetween says as a person could what turns one recipe's settings into another's.
func changeBetween(before, after tuner.Recipe) (c tuner.Change, err error) {
	points := before.Points
	var was, now []map[string]string
	var names []string
	for _, p := range points {
		was, now = append(was, inForce(before, p)), append(now, inForce(after, p))
		names = list.AppendNew(names, slices.Concat(slices.Collect(maps.Keys(was[len(was)-1])), slices.Collect(maps.Keys(now[len(now)-1])))...)
	}
	const absent = "\x00"
	value := func(of map[string]string, name string) string {
		if v, ok := of[name]; ok {
			return v
		}
		return absent
	}
	var removals, sets []tuner.Part
	for _, name := range slices.Sorted(slices.Values(names)) {
		done := make([]bool, len(points))
		for i := range points {
			if done[i] || value(was[i], name) == value(now[i], name) {
				continue
			}
			var best string
			var wanted []bool
			for _, v := range []string{value(now[i], name), "$CONC", "$((CONC*2))", "$TP", "$ISL", "$((ISL*TP))"} {
				gives := make([]bool, len(points))
				for j, p := range points {
					at, _ := tuner.ValueAt(v, p)
					gives[j] = at == value(now[j], name)
				}
				if gives[i] && strings.Count(fmt.Sprint(gives), "true") > strings.Count(fmt.Sprint(wanted), "true") {
					best, wanted = v, gives
				}
			}
			conditions, ok := tuner.Cover(points, wanted)
			if !ok {
				return c, fmt.Errorf("no condition picks the points where %s is %q", name, best)
			}
			for j := range done {
				done[j] = done[j] || wanted[j]
			}
			for _, when := range conditions {
				switch own, variable := strings.CutPrefix(name, "$"); {
				case best == absent && variable:
					removals = append(removals, tuner.Part{When: when, UnsetEnv: []string{own}})
				case best == absent:
					removals = append(removals, tuner.Part{When: when, Unset: []string{own}})
				case variable:
					sets = append(sets, tuner.Part{When: when, Env: pairs(own, best)})
				default:
					sets = append(sets, tuner.Part{When: when, Set: pairs(own, best)})
				}
			}
		}
	}
	c.Parts = slices.Concat(removals, sets)
	return c, c.CheckValues()
}

// replay makes a change, and checks that every point then has the settings that it has in want.
func replay(t *testing.T, tree fs.FS, change tuner.Change, want tuner.Recipe) error {
	edit, err := inferencex.Format{}.Edit(tree, []tuner.Key{want.Key}, change, seam.PullLink{Number: 1})
	if err != nil {
		return err
	}
	got := read(t, layered{tree, edit.Files})[want.Key]
	for _, p := range got.Points {
		if x, y := inForce(got, p), inForce(want, p); !maps.Equal(x, y) {
			return fmt.Errorf("at %s it has\n%v, not\n%v", p.ID(), x, y)
		}
	}
	return nil
}

func TestHistoryFlagChangesReplay(t *testing.T) {
	t.Parallel()
	tried, exact := 0, 0
	for _, commit := range flagChanges {
		base, head := revision(t, commit+"^"), revision(t, commit)
		keys := loggedKeys(base, head)
		base = only(base, keys)
		merged := read(t, only(head, keys))
		var faults []string
		edits := 0
		for key, before := range read(t, base) {
			after := merged[key]
			if !before.Editable || before.ImageOnly || after.ImageOnly || len(tuner.Pick(before.Points, tuner.IDs(after.Points))) < len(before.Points) {
				continue
			}
			change, err := changeBetween(before, after)
			if err == nil && change.Empty() {
				continue
			}
			if edits++; err == nil {
				err = replay(t, base, change, after)
			}
			if err != nil {
				faults = append(faults, fmt.Sprintf("%s: %v", key, err))
			}
		}
		switch {
		case edits == 0:
			t.Logf("%s: left out, since no recipe that can be read keeps its points and changes its server's settings", commit)
			continue
		case len(faults) == 0:
			exact++
		default:
			t.Logf("%s: %s", commit, strings.Join(faults, "\n"))
		}
		tried++
	}
	if t.Logf("%d of %d replay exactly", exact, tried); tried < 34 || exact*34 < tried*33 {
		t.Error("at least 33 in 34 must")
	}
}

func TestHistoryMergesAreEachOneChange(t *testing.T) {
	t.Parallel()
	obsolete := strings.Fields(`SGLANG_OPT_DEEPGEMM_HC_PRENORM SGLANG_USE_AITER SGLANG_OPT_USE_FUSED_COMPRESS
		SGLANG_OPT_FP8_WO_A_GEMM SGLANG_OPT_USE_JIT_INDEXER_METADATA SGLANG_OPT_USE_TOPK_V2 SGLANG_OPT_USE_AITER_INDEXER
		SGLANG_OPT_USE_TILELANG_INDEXER SGLANG_OPT_USE_TILELANG_MHC_PRE SGLANG_OPT_USE_TILELANG_MHC_POST
		SGLANG_FP8_PAGED_MQA_LOGITS_TORCH SGLANG_OPT_USE_FUSED_COMPRESS_TRITON SGLANG_EAGER_INPUT_NO_COPY
		SGLANG_OPT_USE_MULTI_STREAM_OVERLAP SGLANG_ROCM_USE_MULTI_STREAM`)
	for _, test := range []struct {
		base, head, key string
		change          tuner.Change
	}{
		{"9089fac0f^", "9089fac0f", "dsv4-fp4-mi355x-sglang", tuner.Change{
			Set: pairs("cuda-graph-max-bs", "$CONC", "kv-cache-dtype", "fp8_e4m3"), UnsetEnv: obsolete,
			Parts: []tuner.Part{
				{When: when("not dp-attn"), UnsetEnv: []string{"SGLANG_DP_USE_GATHERV"}},
				{
					When: when("dp-attn"), Set: pairs("enable-two-batch-overlap", tuner.On), Unset: []string{"prefill-delayer-max-delay-ms"},
					Env: pairs("SGLANG_SHARED_EXPERT_TP1", "1", "SGLANG_DP_SHARED_EXPERT_LOCAL", "1", "SGLANG_DP_USE_REDUCE_SCATTER", "1", "GPU_MAX_HW_QUEUES", "5"),
				},
			},
		}},
		{"5e2c705d3", "1bbaf1f9d", "qwen3.5-fp8-mi355x-sglang", tuner.Change{Set: pairs(
			"kv-cache-dtype", "fp8_e4m3", "mamba-ssm-dtype", "bfloat16", "cuda-graph-max-bs", "$CONC", "max-running-requests", "$CONC",
			"chunked-prefill-size", "8192", "max-prefill-tokens", "8192", "disable-radix-cache", tuner.On,
			"num-continuous-decode-steps", "2", "tokenizer-worker-num", "$TP")}},
	} {
		want := read(t, only(revision(t, test.head), []string{test.key}))[tuner.Key(test.key)]
		test.change.Image = want.Image
		if err := replay(t, only(revision(t, test.base), []string{test.key}), test.change, want); err != nil {
			t.Errorf("%s: %v", test.head, err)
		}
	}
}

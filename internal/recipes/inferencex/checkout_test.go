package inferencex_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/testenv"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

const checkoutVariable = "NIGHTJAR_INFERENCEX"

// checkout returns the InferenceX checkout that the environment names. It is only read.
func checkout(t testing.TB) string {
	t.Helper()
	dir := os.Getenv(checkoutVariable)
	if dir == "" {
		t.Skipf("skipped: set %s to a checkout of SemiAnalysisAI/InferenceX", checkoutVariable)
	}
	return dir
}

// generatorScript prints the jobs of each key, by upstream's own generator.
const generatorScript = `
import argparse, glob, json, os, sys
sys.path.insert(0, "utils/matrix_logic")
import generate_sweep_configs as g
folder = "configs" if os.path.isdir("configs") else ".github/configs"
configs = g.load_config_files(sorted(glob.glob(folder + "/*-master.yaml")))
runners = [g.load_runner_file(folder + "/runners.yaml")][:g.generate_test_config_sweep.__code__.co_argcount - 2]
print(json.dumps({k: g.generate_test_config_sweep(argparse.Namespace(config_keys=[k]), configs, *runners) for k in configs}))
`

// job is what the tests need of one of the generator's rows.
type job struct {
	Image   string          `json:"image"`
	Conc    json.RawMessage `json:"conc"`
	TP      int             `json:"tp"`
	Offload string          `json:"kv-offloading"`
	Backend backend         `json:"kv-offload-backend"`
	DRAM    int             `json:"total-cpu-dram-gb"`
}

// backend is the name of an offloading backend, which later generators give with its version.
type backend string

func (b *backend) UnmarshalJSON(data []byte) error {
	var named struct{ Name string }
	if json.Unmarshal(data, &named) != nil {
		return json.Unmarshal(data, (*string)(b))
	}
	*b = backend(named.Name)
	return nil
}

func python(t testing.TB, dir string, args ...string) []byte {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "python3"), append([]string{"-B"}, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("upstream's tool failed: %v\n%s", err, &stderr)
	}
	return out
}

func generate(t *testing.T, dir string) (jobs map[tuner.Key][]job) {
	t.Helper()
	if err := json.Unmarshal(python(t, dir, "-c", generatorScript), &jobs); err != nil {
		t.Fatal(err)
	}
	return jobs
}

func fileOf(t testing.TB, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// focused is a checkout whose master configs have only some entries, which
// makes each of many edits ten times as quick.
type focused struct {
	fs.FS
	masters fstest.MapFS
}

func (f focused) Open(name string) (fs.File, error) {
	if f.masters[name] != nil {
		return f.masters.Open(name)
	}
	return f.FS.Open(name)
}

// focus keeps a recipe, and those that share a file with it.
func focus(t *testing.T, dir string, recipes map[tuner.Key]tuner.Recipe, r tuner.Recipe) fs.FS {
	f := focused{os.DirFS(dir), fstest.MapFS{}}
	for _, other := range recipes {
		if f.masters[other.Files[0]] == nil {
			f.masters[other.Files[0]] = &fstest.MapFile{}
		}
	}
	for name, master := range f.masters {
		keep := false
		for line := range strings.Lines(string(fileOf(t, dir, name))) {
			if line[0] > '#' {
				key := tuner.Key(strings.Split(line, ":")[0])
				keep = key == r.Key || slices.ContainsFunc(recipes[key].Files, func(file string) bool { return slices.Contains(r.Files[1:], file) })
			}
			if keep {
				master.Data = append(master.Data, line...)
			}
		}
	}
	return f
}

func bumped(r tuner.Recipe) string {
	image, _, _ := strings.Cut(r.Image, "@")
	return image + "-next"
}

func TestCheckoutImages(t *testing.T) {
	t.Parallel()
	dir := checkout(t)
	recipes := read(t, os.DirFS(dir))
	done := 0
	for key, r := range recipes {
		tree := focus(t, dir, recipes, r)
		edit, err := inferencex.Format{}.Edit(tree, []tuner.Key{key}, tuner.Change{Image: bumped(r)}, seam.PullLink{})
		if (err == nil) != r.Editable || err != nil && !input.IsError(err) {
			t.Errorf("%s: editable is %t, and the edit gave %v", key, r.Editable, err)
		}
		if err != nil {
			t.Logf("refused: %v", err)
			continue
		}
		done++
		for name, text := range edit.Files {
			if old, _ := fs.ReadFile(tree, name); name != changelog {
				checkOnlyImages(t, name, string(old), string(text), len(edit.Keys))
			}
		}
	}
	t.Logf("bumped %d of %d recipes", done, len(recipes))
	if done*100 < len(recipes)*75 {
		t.Error("want at least 75%")
	}
}

func checkOnlyImages(t *testing.T, name, before, after string, keys int) {
	was, now := strings.Split(before, "\n"), strings.Split(after, "\n")
	if len(was) != len(now) {
		t.Fatalf("%s: the number of lines changed", name)
	}
	changed := 0
	for i := range was {
		if was[i] == now[i] {
			continue
		}
		changed++
		left, right, ok := strings.Cut(now[i], "-next")
		if !ok || !strings.HasPrefix(was[i], left) || !strings.HasSuffix(was[i], right) {
			t.Errorf("%s: %q became %q", name, was[i], now[i])
		}
	}
	if strings.HasSuffix(name, "master.yaml") && changed != keys {
		t.Errorf("%s: %d lines changed for %d keys", name, changed, keys)
	}
}

// trials returns changes of every kind, made to fit a recipe.
func trials(r tuner.Recipe) map[string]tuner.Change {
	given := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Settings.Args)), func(name string) bool {
		return !strings.Contains(name, "fraction") && !strings.Contains(name, "utilization") && !strings.Contains(name, "dtype") && !strings.Contains(name, "max")
	})
	old := "absentflag"
	if len(given) > 0 {
		old = given[len(given)-1]
	}
	concs := []int{}
	for _, p := range r.Points {
		concs = append(concs, p.Conc)
	}
	slices.Sort(concs)
	when := tuner.Condition{{Field: tuner.FieldConc, Op: tuner.AtLeast, Value: concs[len(concs)/2]}}
	// New names have no hyphen or underscore, which an edit would respell for its engine.
	const text = "a 'b' \"c\" $(exit 7) `d` $HOME \\ ; # é"
	return map[string]tuner.Change{
		"new flag":         {Set: map[string]string{"trialflag": text}, Env: map[string]string{"TRIAL_VARIABLE": text}},
		"existing flag":    {Set: map[string]string{old: "77"}},
		"conditional flag": {Set: map[string]string{old: "77", "trialflag": tuner.On}, Env: map[string]string{"TRIAL_VARIABLE": "1"}, When: when},
		"removal":          {Unset: []string{old}},
		"rename":           {Rename: map[string]string{old: old + "new"}},
	}
}

// ends returns the first and last point of each curve.
func ends(points []tuner.Point) []tuner.Point {
	var found []tuner.Point
	for i, p := range points {
		if i == 0 || i == len(points)-1 || points[i-1].Conc >= p.Conc || points[i+1].Conc <= p.Conc {
			found = append(found, p)
		}
	}
	return found
}

func jobEnv(r tuner.Recipe, p tuner.Point, jobs []job) map[string]string {
	env := workflowEnv(r, p)
	for _, j := range jobs {
		if j.Offload == p.Offload && j.TP == p.Workers.TP && string(j.Conc) == fmt.Sprint(p.Conc) && p.Offload != "" {
			env["KV_OFFLOAD_BACKEND"], env["TOTAL_CPU_DRAM_GB"] = string(j.Backend), fmt.Sprint(j.DRAM)
			break
		}
	}
	return env
}

// TestCheckoutFlags makes each kind of edit to each single-node recipe, and has
// Bash say what the server gets before and after; with -short, at one point.
func TestCheckoutFlags(t *testing.T) {
	t.Parallel()
	dir := checkout(t)
	sh, jobs := newShell(t, string(fileOf(t, dir, "benchmarks/benchmark_lib.sh"))), generate(t, dir)
	done, total, launches, unwitnessed := map[string]int{}, 0, 0, 0
	recipes := read(t, os.DirFS(dir))
	for key, r := range recipes {
		if r.Points[0].MultiNode || r.Engine == engines.Other {
			continue
		}
		total++
		scriptAt := func(p tuner.Point) string {
			i := slices.IndexFunc(r.Files[1:], func(name string) bool {
				return strings.Contains(name, "/agentic/") == (p.Dataset != "") && (len(r.Files) < 4 && p.Dataset != "" || len(r.Files) == 2 || strings.Contains(name, "_mtp") == (p.Speculation == "mtp"))
			})
			return r.Files[i+1]
		}
		before := map[tuner.Point]tuner.Settings{}
		witnessed := ends(r.Points)
		if testing.Short() {
			witnessed = witnessed[len(witnessed)-1:]
		}
		for _, p := range witnessed {
			if len(r.Problems) > 0 || p.Shape != "" {
				continue
			}
			got, err := sh.serve(t, scriptAt(p), fileOf(t, dir, scriptAt(p)), jobEnv(r, p, jobs[key]))
			if err != nil {
				t.Logf("%s %s needs more than stand-ins: %v", key, p.ID(), err)
				unwitnessed++
				continue
			}
			before[p] = got
			checkReading(t, key, p, r.At(p.ID()), got)
		}
		tree := focus(t, dir, recipes, r)
		for kind, change := range trials(r) {
			edit, err := inferencex.Format{}.Edit(tree, []tuner.Key{key}, change, seam.PullLink{})
			if err != nil {
				t.Logf("%s refused: %v", kind, err)
				continue
			}
			done[kind]++
			for p, was := range before {
				text, edited := edit.Files[scriptAt(p)]
				if !edited {
					text = fileOf(t, dir, scriptAt(p))
				}
				got, err := sh.serve(t, scriptAt(p), text, jobEnv(r, p, jobs[key]))
				if wrong := differences(got, intended(was, change, p)); err != nil || len(wrong) > 0 {
					t.Errorf("%s, %s at %s: %v", key, kind, p.ID(), cmp.Or(err, fmt.Errorf("%s", wrong)))
				}
				launches++
			}
		}
	}
	t.Logf("of %d single-node recipes, edited: %v; Bash confirmed %d edited launches, and could not run %d points", total, done, launches, unwitnessed)
	for _, kind := range []string{"new flag", "existing flag", "conditional flag", "removal", "rename"} {
		if done[kind]*100 < total*95 {
			t.Errorf("%s: want at least 95%%", kind)
		}
	}
}

// checkReading compares what was read with what Bash did, but for values that
// only the machine knows, which are read as their source text.
func checkReading(t *testing.T, key tuner.Key, p tuner.Point, got, bash tuner.Settings) {
	want := tuner.Settings{Args: maps.Clone(bash.Args), Env: map[string]string{}}
	for name := range got.Env {
		want.Env[name] = bash.Env[name]
	}
	for _, pair := range [][2]map[string]string{{got.Args, want.Args}, {got.Env, want.Env}} {
		for name, value := range pair[0] {
			if strings.Contains(value, "$") {
				pair[1][name] = value
			}
		}
	}
	if wrong := differences(got, want); len(wrong) > 0 {
		t.Errorf("%s at %s was misread: %s", key, p.ID(), wrong)
	}
}

// TestCheckoutUpstreamAccepts bumps and tunes all that can be, and hands the
// result to upstream's generator and changelog validator.
func TestCheckoutUpstreamAccepts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if out, err := exec.Command("cp", "-R", checkout(t)+"/.", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if err := os.RemoveAll(filepath.Join(dir, ".git")); err != nil {
		t.Fatal(err)
	}
	testenv.Git(t, dir, "init", "--quiet")
	base, before := testenv.Commit(t, dir, nil), generate(t, dir)
	const image = "nvcr.io/example/server:2.0"
	var bump, tune []tuner.Key
	for key, r := range read(t, os.DirFS(dir)) {
		if r.Editable {
			bump = append(bump, key)
		}
		if len(r.Problems) == 0 {
			tune = append(tune, key)
		}
	}
	link := seam.PullLink{Number: 9999}
	for _, step := range []struct {
		keys   []tuner.Key
		change tuner.Change
	}{{bump, tuner.Change{Image: image}}, {tune, tuner.Change{Set: map[string]string{"trialflag": "7"}, Env: map[string]string{"TRIAL_VARIABLE": "1"}}}} {
		edit, err := inferencex.Format{}.Edit(os.DirFS(dir), step.keys, step.change, link)
		if err != nil {
			t.Fatal(err)
		}
		for name, text := range edit.Files {
			if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	head := testenv.Commit(t, dir, nil)
	t.Logf("bumped %d recipes and tuned %d", len(bump), len(tune))
	if found, err := (inferencex.Format{}).Lint(os.DirFS(checkout(t)), os.DirFS(dir), link); err != nil || len(found) > 0 {
		t.Errorf("lint: %v %v", err, found)
	}
	for key, jobs := range generate(t, dir) {
		moved := strings.Replace(jobs[0].Image, "#", "/", 1) == image
		if len(jobs) != len(before[key]) || moved != slices.Contains(bump, key) {
			t.Errorf("%s: %d jobs on %s, from %d", key, len(jobs), jobs[0].Image, len(before[key]))
		}
	}
	validator := "utils/validate_perf_changelog.py"
	if _, err := os.Stat(filepath.Join(dir, validator)); err != nil {
		validator = "utils/process_changelog.py"
	}
	python(t, dir, validator, "--base-ref", base, "--head-ref", head, "--changelog-file", "perf-changelog.yaml")
}

package native_test

import (
	"flag"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/native"
	"nightjar/tuner"
)

const (
	recipeFile = "recipes/r.yaml"
	deployFile = "deploy/d.yaml"
	workloads  = "workloads:\n  - {isl: 1024, osl: 1024, concurrency: [4, 64]}\n"
	head       = "engine: vllm\nmodel: Qwen/Qwen3-8B\n" + workloads + "serve: vllm serve \"$MODEL\" --port \"$PORT\"\n"
)

type (
	files = map[string]string
	pairs = map[string]string
)

func treeOf(all files) fstest.MapFS {
	tree := fstest.MapFS{}
	for name, text := range all {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return tree
}

// sourced returns a repository whose recipe has these paths into a deployment.
func sourced(paths, deployment string) files {
	return files{recipeFile: head + "source: {file: " + deployFile + ", " + paths + "}\n", deployFile: deployment}
}

func readAll(t testing.TB, all files) []tuner.Recipe {
	t.Helper()
	repository, err := native.Format{}.Read(treeOf(all))
	if err != nil {
		t.Fatal(err)
	}
	return repository.Recipes
}

// read returns the first recipe, which must have no problem.
func read(t testing.TB, all files) tuner.Recipe {
	t.Helper()
	r := readAll(t, all)[0]
	if len(r.Problems) > 0 || !r.Editable {
		t.Fatalf("problems: %s", strings.Join(r.Problems, "\n"))
	}
	return r
}

// edited returns the files after a change to the recipe r.
func edited(all files, c tuner.Change) (files, error) {
	edit, err := native.Format{}.Edit(treeOf(all), []tuner.Key{"r"}, c, seam.PullLink{})
	after := maps.Clone(all)
	for name, data := range edit.Files {
		after[name] = string(data)
	}
	return after, err
}

func set(name, value string) tuner.Change { return tuner.Change{Set: pairs{name: value}} }
func env(name, value string) tuner.Change { return tuner.Change{Env: pairs{name: value}} }
func unset(names ...string) tuner.Change  { return tuner.Change{Unset: names} }
func rename(old, name string) tuner.Change {
	return tuner.Change{Rename: pairs{old: name}}
}

func when(condition string, c tuner.Change) tuner.Change {
	var err error
	if c.When, err = tuner.ParseCondition(condition); err != nil {
		panic(err)
	}
	return c
}

// checkEdit expects a change to rewrite one file as want, with either line
// end, and to do nothing when it is made again.
func checkEdit(t *testing.T, all files, c tuner.Change, name, want string) {
	t.Helper()
	for _, newline := range []string{"\n", "\r\n"} {
		before := maps.Clone(all)
		before[name] = strings.ReplaceAll(all[name], "\n", newline)
		after, err := edited(before, c)
		if err != nil {
			t.Fatal(err)
		}
		before[name] = strings.ReplaceAll(want, "\n", newline)
		if !maps.Equal(after, before) {
			t.Fatalf("got\n%s\nwant\n%s", after[name], before[name])
		}
		if again, err := edited(after, c); err != nil || !maps.Equal(again, after) {
			t.Fatalf("made again: %v\n%s", err, again[name])
		}
	}
}

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can name another
	m.Run()
}

package inferencex_test

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	textdiff "github.com/rogpeppe/go-internal/diff"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

func read(t testing.TB, tree fs.FS) map[tuner.Key]tuner.Recipe {
	t.Helper()
	repo, err := inferencex.Format{}.Read(tree)
	if err != nil {
		t.Fatal(err)
	}
	recipes := map[tuner.Key]tuner.Recipe{}
	for _, r := range repo.Recipes {
		recipes[r.Key] = r
	}
	return recipes
}

// repo is a repository's files, by path.
type repo map[string]string

func (r repo) tree() fs.FS { return inferencextest.Tree(r) }

// path returns the one file whose path ends in a name.
func (r repo) path(t testing.TB, name string) string {
	t.Helper()
	paths := slices.DeleteFunc(slices.Collect(maps.Keys(r)), func(path string) bool { return !strings.HasSuffix("/"+path, "/"+name) })
	if len(paths) != 1 {
		t.Fatalf("%s names %v", name, paths)
	}
	return paths[0]
}

// replace returns the repository with the first copy of a text in a file replaced.
func (r repo) replace(t testing.TB, name, old, text string) repo {
	t.Helper()
	path, out := r.path(t, name), maps.Clone(r)
	if !strings.Contains(r[path], old) {
		t.Fatalf("%s has no %q", path, old)
	}
	out[path] = strings.Replace(r[path], old, text, 1)
	return out
}

func (r repo) with(name, text string) repo {
	out := maps.Clone(r)
	out[name] = text
	return out
}

func (r repo) edit(t testing.TB, change tuner.Change, link seam.PullLink, keys ...tuner.Key) (repo, seam.Edit) {
	t.Helper()
	edit, err := inferencex.Format{}.Edit(r.tree(), keys, change, link)
	if err != nil {
		t.Fatal(err)
	}
	out := maps.Clone(r)
	for name, text := range edit.Files {
		out[name] = string(text)
	}
	return out, edit
}

func when(text string) tuner.Condition {
	c, err := tuner.ParseCondition(text)
	if err != nil {
		panic(err)
	}
	return c
}

func pairs(words ...string) map[string]string {
	m := map[string]string{}
	for pair := range slices.Chunk(words, 2) {
		m[pair[0]] = pair[1]
	}
	return m
}

// diff returns the lines that differ, file by file, less the changelog.
func diff(before, after repo) string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] == after[name] || strings.HasSuffix(name, "perf-changelog.yaml") {
			continue
		}
		out.WriteString(path.Base(name) + "\n")
		for _, line := range strings.SplitAfter(string(textdiff.Diff("", []byte(before[name]), "", []byte(after[name]))), "\n")[3:] {
			if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") {
				out.WriteString(line)
			}
		}
	}
	return out.String()
}

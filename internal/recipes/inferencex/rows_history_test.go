package inferencex_test

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
	"nightjar/tuner/layout"
)

// filesOf returns what Nightjar reads of a tree, with or without the multi-node recipes.
func filesOf(t *testing.T, tree fs.FS, multiNode bool) repo {
	t.Helper()
	files := repo{}
	for _, top := range []string{"configs", ".github/configs", "benchmarks", "runners", "golden_al_distribution", changelog} {
		err := fs.WalkDir(tree, top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case entry == nil || name == "benchmarks/multi_node" && !multiNode:
				return fs.SkipDir
			case err != nil || !entry.Type().IsRegular():
				return err
			}
			data, err := fs.ReadFile(tree, name)
			files[name] = string(data)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// only returns the repository with just the entries that are wanted, which is quicker to read.
func (r repo) only(wanted func(tuner.Key) bool) repo {
	out := maps.Clone(r)
	for name, text := range r {
		if strings.HasSuffix(name, "-master.yaml") {
			out[name] = anyEntry.ReplaceAllStringFunc(text+"\n", func(entry string) string {
				if key, _, _ := strings.Cut(entry, ":"); wanted(tuner.Key(key)) {
					return entry
				}
				return ""
			})
		}
	}
	return out
}

var anyEntry = regexp.MustCompile(`(?m)^[\w.-]+:.*\n(?:(?:[ #].*)?\n)*`)

func TestHistoryTwinsAreWrittenBack(t *testing.T) {
	t.Parallel()
	tree := revision(t, "843c6254f")
	files := filesOf(t, tree, false)
	all := read(t, files.tree())
	tried, written := 0, 0
	for _, key := range slices.Sorted(maps.Keys(all)) {
		twin, from := all[key], all[tuner.Key(strings.TrimSuffix(string(key), "-mtp"))]
		if from.Key == key || from.Key == "" || twin.Points[0].MultiNode {
			continue
		}
		before := files.only(func(k tuner.Key) bool {
			return k != key && all[k].Engine == twin.Engine && !all[k].Points[0].MultiNode
		})
		for _, name := range twin.Files[1:] {
			if !slices.Contains(from.Files, name) {
				delete(before, name)
			}
		}
		tried++
		link := seam.PullLink{Number: 9999}
		edit, err := inferencex.Format{}.Edit(before.tree(), []tuner.Key{from.Key}, tuner.Change{New: &tuner.Addition{Key: key}}, link)
		if err != nil {
			t.Logf("%s: %v", key, err)
			continue
		}
		after := maps.Clone(before)
		for name, text := range edit.Files {
			after[name] = string(text)
		}
		findings, err := inferencex.Format{}.Lint(before.tree(), after.tree(), link)
		got := read(t, after.only(func(k tuner.Key) bool { return k == key }).tree())[key]
		plain := slices.ContainsFunc(got.Points, func(p tuner.Point) bool {
			args := got.At(p.ID()).Args
			drafts := strings.Contains(strings.Join(slices.Collect(maps.Keys(args)), " "), "speculative") || args["method"] == "mtp"
			return p.Speculation == "" || !drafts
		})
		if err != nil || len(findings) > 0 || plain || len(got.Points) != len(from.Points) {
			t.Errorf("%s is written wrongly: %v %v", key, findings, err)
			continue
		}
		written++
	}
	if t.Logf("%d of %d twins are written back", written, tried); written*100 < tried*80 || tried == 0 {
		t.Error("that is under 80%")
	}
}

// TestHistoryRowsAreReproduced gives edit the rows that each merged change of topology or concurrency altered.
func TestHistoryRowsAreReproduced(t *testing.T) {
	t.Parallel()
	t.Run("on one node", func(t *testing.T) { reproduceRows(t, false, 70) })
	t.Run("on several", func(t *testing.T) { reproduceRows(t, true, 60) })
}

func reproduceRows(t *testing.T, multiNode bool, leastPercent int) {
	t.Parallel()
	dir := checkout(t)
	table, err := os.ReadFile(testenv.Data(t, filepath.Join("inferencex", "changes.tsv")))
	if err != nil {
		t.Fatal(err)
	}
	tried, same := 0, 0
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, "\t")
		if fields[2] != "topology" && fields[2] != "concurrency" {
			continue
		}
		keys := strings.Split(fields[3], ",")
		named := func(k tuner.Key) bool { return slices.Contains(keys, string(k)) }
		masters := func(commit string) repo {
			files := repo{}
			for _, name := range []string{"configs/amd", "configs/nvidia", ".github/configs/amd", ".github/configs/nvidia"} {
				if text, err := exec.Command("git", "-C", dir, "show", commit+":"+name+"-master.yaml").Output(); err == nil {
					files[name+"-master.yaml"] = string(text)
				}
			}
			return files.only(named)
		}
		was, merged := read(t, masters(fields[0]+"^").tree()), read(t, masters(fields[0]).tree())
		var files repo
		var failure error
		for key, r := range was {
			rows := layout.Between(r.Points, merged[key].Points)
			if len(r.Points) == 0 || r.Points[0].MultiNode != multiNode || len(merged[key].Points) == 0 || len(rows) == 0 {
				continue
			}
			if files == nil {
				files = filesOf(t, revision(t, fields[0]+"^"), multiNode).only(named)
			}
			edit, err := inferencex.Format{}.Edit(files.tree(), []tuner.Key{key}, tuner.Change{Rows: rows}, seam.PullLink{Number: 1})
			after := maps.Clone(files)
			for name, text := range edit.Files {
				after[name] = string(text)
			}
			if left := layout.Between(read(t, after.tree())[key].Points, merged[key].Points); err == nil && len(left) > 0 {
				t.Errorf("%s, %s: these rows still differ: %v", fields[0], key, left)
			}
			failure = cmp.Or(failure, err)
		}
		if files == nil {
			continue
		}
		if tried++; failure == nil {
			same++
		} else {
			t.Logf("%s: %v", fields[0], failure)
		}
	}
	if t.Logf("%d of %d changes are reproduced", same, tried); same*100 < tried*leastPercent || tried == 0 {
		t.Errorf("that is under %d%%", leastPercent)
	}
}

// TestHistoryMultiNodeLayoutsAreEdited doubles the workers, and then their size, of every multi-node recipe.
func TestHistoryMultiNodeLayoutsAreEdited(t *testing.T) {
	t.Parallel()
	files := filesOf(t, revision(t, "843c6254f"), true)
	tried, edited := 0, 0
	for key, r := range read(t, files.tree()) {
		if !r.Points[0].MultiNode || !r.Editable || r.ImageOnly {
			continue
		}
		before := files.only(func(k tuner.Key) bool { return k == key })
		first := r.Points[0]
		for _, change := range []tuner.Change{
			{Set: pairs("num-worker", strconv.Itoa(2*max(first.Workers.Count, first.Decode.Count, 1)))},
			{Set: pairs("tp", strconv.Itoa(2*max(first.Workers.TP, first.Decode.TP)))},
		} {
			tried++
			if _, err := (inferencex.Format{}).Edit(before.tree(), []tuner.Key{key}, change, seam.PullLink{}); err != nil {
				t.Logf("%s %s: %v", key, change, err)
				continue
			}
			edited++
			editCleanly(t, before, key, key, change)
		}
	}
	if t.Logf("%d of %d edits are made", edited, tried); edited*100 < tried*80 || tried == 0 {
		t.Error("that is under 80%")
	}
}

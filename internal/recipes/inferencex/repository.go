package inferencex

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/tuner"
)

// maxFileSize bounds every file that is read. The largest real one is under 1 MiB.
const maxFileSize = 32 << 20

// layout is where a tree keeps its master configs, and the folder that the
// other paths start from.
type layout struct{ root, configs string }

func (l layout) path(parts ...string) string { return path.Join(l.root, path.Join(parts...)) }
func (l layout) changelog() string           { return l.path("perf-changelog.yaml") }

// locate returns the newest layout that has master configs, and their paths.
func locate(tree fs.FS) (layout, []string) {
	for _, l := range []layout{{"inferencex-e2e", "inferencex-e2e/configs"}, {".", "configs"}, {".", ".github/configs"}} {
		if masters, _ := fs.Glob(tree, l.configs+"/*-master.yaml"); len(masters) > 0 {
			return l, masters
		}
	}
	return layout{}, nil
}

// repository is a tree with its master configs read. The rest is read on demand.
type repository struct {
	layout
	tree    fs.FS
	entries map[tuner.Key]*entry
	broken  []*entry // a stand-in for each master config that does not parse
}

func open(tree fs.FS) (*repository, error) {
	l, masters := locate(tree)
	if len(masters) == 0 {
		return nil, input.Errorf("there is no *-master.yaml under configs/, .github/configs/ or inferencex-e2e/configs/; point --repo at an InferenceX checkout")
	}
	r := &repository{layout: l, tree: tree, entries: map[tuner.Key]*entry{}}
	for _, master := range masters {
		if err := r.readMaster(master); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *repository) readMaster(master string) error {
	f, err := readFile(r.tree, master)
	if err != nil {
		return err
	}
	doc, err := parseYAML(master, f.text)
	if err == nil && doc.Set() && !doc.Is(plain.Map) {
		err = &input.Error{File: master, Line: doc.Line, Problem: "the file is not a map of config keys", Remedy: "start each entry with its key"}
	}
	if err != nil {
		return err
	}
	for _, v := range doc.Fields() {
		e := readEntry(master, v)
		if first := r.entries[e.key]; first != nil {
			first.blame(nil, "the key is also defined in %s; keep one entry", master)
			continue
		}
		r.entries[e.key] = e
	}
	return nil
}

func (r *repository) keys() []tuner.Key { return slices.Sorted(maps.Keys(r.entries)) }

// file is a text as UTF-8 with LF line ends, and the way back to its own form.
type file struct {
	text     []byte
	encoding input.Encoding
	crlf     bool
}

func readFile(tree fs.FS, name string) (file, error) {
	source, err := tree.Open(name)
	if err != nil {
		return file{}, err
	}
	defer source.Close()
	data, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if err != nil {
		return file{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > maxFileSize {
		return file{}, &input.Error{File: name, Problem: "the file is over 32 MiB", Remedy: "split it"}
	}
	var f file
	f.text, f.encoding = input.Decode(data)
	if n := bytes.Count(f.text, []byte("\r\n")); n > 0 && n == bytes.Count(f.text, []byte("\n")) {
		f.text, f.crlf = bytes.ReplaceAll(f.text, []byte("\r\n"), []byte("\n")), true
	}
	return f, nil
}

// encode saves a new text the way that the file was saved.
func (f file) encode(text []byte) []byte {
	if f.crlf {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return f.encoding.Encode(text)
}

func parseYAML(name string, text []byte) (*plain.Value, error) {
	doc, err := plain.Parse(text)
	if err != nil {
		return nil, &input.Error{File: name, Problem: errors.Join(err).Error(), Remedy: "mend the YAML"}
	}
	return doc, nil
}

package inferencex

import (
	"bytes"
	"io/fs"
	"maps"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// stages is a tree that is edited several times over, for one changelog entry.
// Its repository is the tree as it now stands.
type stages struct {
	*repository
	base    fs.FS
	written map[string][]byte
	entry   logEntry
}

func newStages(r *repository) *stages {
	return &stages{repository: r, base: r.tree, written: map[string][]byte{}}
}

// write puts files into the tree.
func (s *stages) write(files map[string][]byte) error {
	maps.Copy(s.written, files)
	r, err := open(overlay{s.base, maps.Clone(s.written)}, s.parsed)
	if err == nil {
		s.repository = r
	}
	return err
}

// rewrite edits the text of a file, which keeps its encoding and line ends.
func (s *stages) rewrite(name string, edit func([]byte) ([]byte, error)) error {
	f, err := readFile(s.tree, name)
	if err != nil {
		return err
	}
	text, err := edit(f.text)
	if err != nil || bytes.Equal(text, f.text) {
		return err
	}
	return s.write(map[string][]byte{name: f.encode(text)})
}

func (s *stages) rewriteYAML(name string, edit func(root *yamlfile.Node) error) error {
	return s.rewrite(name, func(text []byte) ([]byte, error) {
		f, err := yamlfile.Parse(name, text)
		if err != nil {
			return nil, err
		}
		err = edit(f.Root())
		return f.Bytes(), err
	})
}

func (s *stages) recipe(key tuner.Key) *recipe { return s.resolve(s.entries[key]) }

// note adds to the changelog's entry.
func (s *stages) note(keys []tuner.Key, lines ...string) {
	for _, key := range keys {
		s.entry.keys = list.AppendNew(s.entry.keys, string(key))
	}
	s.entry.description = list.AppendNew(s.entry.description, lines...)
}

// set changes the image, the flags and the environment.
func (s *stages) set(keys []tuner.Key, change tuner.Change) error {
	if change.Empty() {
		return nil
	}
	ed, changed, err := s.editSettings(keys, change)
	if err != nil || len(ed.files) == 0 {
		return err
	}
	s.note(ed.admitted(), ed.description(changed)...)
	return s.write(ed.files)
}

// finish appends the changelog's entry, if anything has changed.
func (s *stages) finish(keys []tuner.Key, link seam.PullLink) (seam.Edit, error) {
	ed := &edit{repository: s.repository, files: maps.Clone(s.written)}
	for _, key := range s.entry.keys {
		keys = list.AppendNew(slices.Clip(keys), tuner.Key(key))
	}
	var err error
	if slices.Sort(s.entry.keys); len(ed.files) > 0 {
		err = ed.appendEntry(s.entry, link)
	}
	return seam.Edit{Files: ed.files, Keys: slices.Sorted(slices.Values(keys))}, err
}

// edit adds a recipe, or changes the rows of some.
func (s *stages) edit(keys []tuner.Key, change tuner.Change, link seam.PullLink) (_ seam.Edit, err error) {
	switch {
	case change.New == nil:
		err = s.change(keys, change)
	case len(keys) != 1:
		err = input.Errorf("a new recipe has one sibling; name just that")
	default:
		err = s.add(keys[0], change)
		keys = nil
	}
	if err != nil {
		return seam.Edit{}, err
	}
	return s.finish(keys, link)
}

package native

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing/fstest"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	"nightjar/tuner/sibling"
)

// add writes a new recipe beside its sibling, and makes the rest of a change to it. No other recipe changes.
func (f Format) add(tree fs.FS, keys []tuner.Key, change tuner.Change) (seam.Edit, error) {
	wanted := *change.New
	change.New = nil
	all, err := f.Read(tree)
	switch {
	case err != nil:
		return seam.Edit{}, err
	case len(keys) != 1:
		return seam.Edit{}, input.Errorf("a new recipe has one sibling; name just that")
	case !ValidKey(wanted.Key):
		return seam.Edit{}, input.Errorf("%q is not a key; use letters, digits, -, _ and .", wanted.Key)
	case slices.Contains(tuner.Keys(all.Recipes), wanted.Key):
		return seam.Edit{}, input.Errorf("there is a recipe %s already; change it with nightjar edit", wanted.Key)
	}
	from, err := newReader(tree).one(keys[0])
	if err != nil {
		return seam.Edit{}, err
	}
	d, err := sibling.Derive(wanted, from.summary, all.Recipes)
	if err != nil {
		return seam.Edit{}, err
	}
	var errs []error
	for name, values := range map[string][2]string{
		"model": {from.summary.Model, d.Model}, "precision": {from.summary.Precision, d.Precision},
		"hardware": {from.summary.Hardware, d.Hardware}, "arch": {from.summary.Arch, d.Arch},
	} {
		if values[1] == "" && values[0] != "" {
			errs = append(errs, from.top.Field(name).Delete())
		} else if values[0] != values[1] {
			errs = append(errs, from.top.Field(name).Set(yamlfile.String(values[1])))
		}
	}
	source := from.summary.Files[0]
	name := path.Join(path.Dir(source), string(d.Key)+path.Ext(source))
	if _, err := fs.Lstat(tree, name); err == nil {
		errs = append(errs, &input.Error{File: name, Problem: "the file is there already", Remedy: "choose another key"})
	}
	if err := errors.Join(errs...); err != nil {
		return seam.Edit{}, err
	}
	files := map[string][]byte{name: from.top.File().Bytes()}
	grown := grownTree{tree, files}
	for _, c := range []tuner.Change{d.Usual, change} {
		edit, err := f.Edit(grown, []tuner.Key{d.Key}, c, seam.PullLink{})
		if err != nil {
			return seam.Edit{}, err
		}
		maps.Copy(files, edit.Files)
	}
	for _, other := range slices.Sorted(maps.Keys(files)) {
		if other != name {
			return seam.Edit{}, &input.Error{File: other,
				Problem: "the new recipe's settings are in this file, which is " + string(keys[0]) + "'s too",
				Remedy:  "copy the deployment, and let nightjar init write its recipe"}
		}
	}
	r, err := newReader(grown).one(d.Key)
	if err == nil && d.Twin && !sibling.Speculates(r.summary) {
		err = input.Errorf("no recipe shows how %s speculates; name one with --like, or give the flags with --set",
			cmp.Or(d.Model, string(d.Key)))
	}
	if err != nil {
		return seam.Edit{}, err
	}
	return seam.Edit{Files: files, Keys: []tuner.Key{d.Key}}, nil
}

// grownTree is a tree with more files, in folders that it has.
type grownTree struct {
	base  fs.FS
	files map[string][]byte
}

func (g grownTree) holder(name string) fs.FS {
	if data, ok := g.files[name]; ok {
		return fstest.MapFS{name: {Data: data, Mode: 0o644}}
	}
	return g.base
}

func (g grownTree) Open(name string) (fs.File, error)     { return g.holder(name).Open(name) }
func (g grownTree) Stat(name string) (fs.FileInfo, error) { return fs.Stat(g.holder(name), name) }

func (g grownTree) ReadDir(folder string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(g.base, folder)
	for name := range g.files {
		listed := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == path.Base(name) })
		if info, _ := g.Stat(name); path.Dir(name) == folder && !listed {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		}
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, err
}

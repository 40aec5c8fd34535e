package inferencex

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	rows "nightjar/tuner/layout"
)

// Edit applies a change to some recipes, and to every other that shares an
// edited script or recipe with them. It adds one changelog entry for them all.
func (Format) Edit(tree fs.FS, keys []tuner.Key, change tuner.Change, link seam.PullLink) (seam.Edit, error) {
	if err := checkChange(change); err != nil {
		return seam.Edit{}, err
	}
	r, err := open(tree, new(parsed))
	if err != nil {
		return seam.Edit{}, err
	}
	for _, key := range keys {
		if r.entries[key] == nil {
			return seam.Edit{}, input.Errorf("there is no recipe %q; did you mean %q?", key, input.Nearest(string(key), r.keys()))
		}
	}
	if own, _ := rows.Split(r.pointsOf(keys), change); !own.Empty() || change.New != nil {
		return newStages(r).edit(keys, change, link)
	}
	ed, changed, err := r.editSettings(keys, change)
	if err == nil && len(ed.files) > 0 {
		err = ed.logChange(changed, link)
	}
	if err != nil {
		return seam.Edit{}, err
	}
	return seam.Edit{Files: ed.files, Keys: ed.admitted()}, nil
}

// editSettings changes the image, the flags and the environment, and returns the recipes that then run differently.
func (r *repository) editSettings(keys []tuner.Key, change tuner.Change) (ed *edit, changed []*recipe, err error) {
	ed = &edit{repository: r, change: change}
	for _, key := range keys {
		if err := ed.admit(key); err != nil {
			return nil, nil, err
		}
	}
	ed.change = ed.change.Each(func(c tuner.Change) tuner.Change {
		return deploy.SpellOff(deploy.PlainChange(c, ed.plainName), ed.turnOff)
	})
	if err := ed.checkConditions(); err != nil {
		return nil, nil, err
	}
	for grown := true; grown; {
		if err = ed.apply(); err == nil {
			grown, err = ed.admitSharers()
		}
		if err != nil {
			return nil, nil, err
		}
	}
	moves, err := ed.followDepth()
	if err == nil && moves {
		err = ed.apply()
	}
	if err != nil {
		return nil, nil, err
	}
	if len(ed.files) > 0 {
		changed, err = ed.readBack()
	}
	return ed, changed, err
}

// edit is a change on its way into a tree.
type edit struct {
	*repository
	change  tuner.Change
	recipes []*recipe
	files   map[string][]byte

	// What follows from a new draft depth: a further change by file, and lengths in master configs.
	acceptance    map[string]tuner.Change
	masterLengths map[place]string
}

func (ed *edit) admitted() []tuner.Key {
	var keys []tuner.Key
	for _, rec := range ed.recipes {
		keys = append(keys, rec.key)
	}
	slices.Sort(keys)
	return keys
}

func (ed *edit) points() []served {
	var all []served
	for _, rec := range ed.recipes {
		all = append(all, rec.served...)
	}
	return all
}

// plainName spells a flag as its engine takes it, unless a point has it as it is.
func (ed *edit) plainName(name string) string {
	_, own := tuner.CutRole(name)
	for _, p := range ed.points() {
		for given := range p.settings.Args {
			if _, given = tuner.CutRole(given); given == own {
				return name
			}
		}
	}
	if len(ed.recipes) == 0 {
		return name
	}
	return strings.TrimSuffix(name, own) + deploy.Server{Engine: ed.recipes[0].engine()}.PlainName(own)
}

// turnOff is Engine.TurnOff for a name that may have a role.
func (ed *edit) turnOff(name string) (flag, value string, needed bool) {
	if len(ed.recipes) == 0 {
		return "", "", false
	}
	_, own := tuner.CutRole(name)
	flag, value, needed = ed.recipes[0].engine().TurnOff(own)
	return strings.TrimSuffix(name, own) + flag, value, needed
}

func joinKeys(keys []tuner.Key) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(keys), "[]"), " ", ", ")
}

func editsSettings(c tuner.Change) bool {
	c.Image = ""
	return !c.Empty()
}

func refusal(f fault, key tuner.Key) error {
	return &input.Error{File: f.file, Line: f.line, Problem: fmt.Sprintf("cannot edit %s: %s", key, f.text)}
}

// admit takes a recipe into the edit, or says what stands in the way.
func (ed *edit) admit(key tuner.Key) error {
	if slices.Contains(ed.admitted(), key) {
		return nil
	}
	rec := ed.resolve(ed.entries[key])
	var obstacles []fault
	if ed.change.Image != "" {
		obstacles = rec.obstacles(true)
	}
	if editsSettings(ed.change) {
		obstacles = append(obstacles, rec.obstacles(false)...)
	}
	if len(obstacles) > 0 {
		return refusal(obstacles[0], key)
	}
	ed.recipes = append(ed.recipes, rec)
	return nil
}

// admitSharers takes in the other users of the files that have changed.
func (ed *edit) admitSharers() (grown bool, err error) {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(ed.files)), func(name string) bool { return !strings.HasSuffix(name, "-master.yaml") }) {
		return false, nil
	}
	admitted := ed.admitted()
	for _, key := range ed.keys() {
		e := ed.entries[key]
		files := ed.repository.files(e)
		i := slices.IndexFunc(files, func(name string) bool { return ed.files[name] != nil })
		if i < 0 || slices.Contains(admitted, key) {
			continue
		}
		if ed.change.Image != "" && !slices.ContainsFunc(ed.recipes, func(rec *recipe) bool {
			return imageRepository(rec.field("image")) == imageRepository(e.field("image"))
		}) {
			return false, &input.Error{File: files[i], Problem: fmt.Sprintf("cannot edit this file along with the image: %s uses it too, with the unrelated image %s", key, e.field("image")),
				Remedy: "change the image and the flags one at a time"}
		}
		if err := ed.admit(key); err != nil {
			return false, fmt.Errorf("%s shares %s: %w", key, files[i], err)
		}
		grown = true
	}
	return grown, nil
}

// apply works out the new contents of every file, from the tree's own.
func (ed *edit) apply() error {
	ed.files = map[string][]byte{}
	users := map[string][]*recipe{}
	for _, rec := range ed.recipes {
		for _, name := range append(ed.repository.files(rec.entry), rec.master) {
			users[name] = append(users[name], rec)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		f, err := readFile(ed.tree, name)
		if err != nil {
			return err
		}
		text, err := ed.rewrite(name, f.text, users[name])
		if err != nil {
			if input.IsError(err) {
				return err
			}
			return &input.Error{File: name, Problem: fmt.Sprintf("cannot edit %s: %v", users[name][0].key, err), Remedy: "make this change by hand"}
		}
		if !bytes.Equal(text, f.text) {
			ed.files[name] = f.encode(text)
		}
	}
	return nil
}

func (ed *edit) rewrite(name string, text []byte, users []*recipe) ([]byte, error) {
	uses := usesOf(name, users)
	switch {
	case name == users[0].master:
		return ed.rewriteMaster(name, ed.withLengths(name, text), users)
	case len(uses) > 0:
		return ed.rewriteRecipe(name, text, users)
	case editsSettings(ed.change):
		return ed.rewriteScript(name, users)
	}
	return text, nil
}

func (ed *edit) rewriteMaster(name string, text []byte, users []*recipe) ([]byte, error) {
	if ed.change.Image == "" {
		return text, nil
	}
	f, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	for _, rec := range users {
		if err := setImage(f.Root().Get(string(rec.key), "image"), ed.change.Image); err != nil {
			return nil, err
		}
	}
	return f.Bytes(), nil
}

// readBack reads the edited tree, checks that the change and nothing else has
// happened, and returns the recipes that now run differently. Scripts and
// srt-slurm recipes have each been read back as they were edited.
func (ed *edit) readBack() ([]*recipe, error) {
	after, err := open(overlay{ed.tree, ed.files}, ed.parsed)
	if err != nil {
		return nil, err
	}
	admitted := ed.admitted()
	for key, e := range ed.entries {
		if next := after.entries[key]; !slices.Contains(admitted, key) && (next == nil || next.field("image") != e.field("image")) {
			return nil, &input.Error{File: e.master, Line: e.Line, Problem: fmt.Sprintf("cannot edit the image: %s shares it through a YAML anchor", key), Remedy: "write that entry's image out"}
		}
	}
	var changed []*recipe
	for _, rec := range ed.recipes {
		next := after.resolve(after.entries[rec.key])
		if faults := newFaults(rec.outOfStep(), next.outOfStep()); len(faults) > 0 {
			return nil, refusal(fault{faults[0].file, 0, "afterwards " + faults[0].text}, rec.key)
		}
		if ed.change.Image != "" && !sameImage(next.field("image"), ed.change.Image) || len(next.gaps) > len(rec.gaps) {
			return nil, refusal(fault{rec.master, rec.Line, "the edit does not read back; make it by hand"}, rec.key)
		}
		if faults := newFaults(ed.misaccepted(rec), after.misaccepted(next)); len(faults) > 0 && len(ed.acceptance)+len(ed.masterLengths) > 0 {
			return nil, refusal(fault{faults[0].file, 0, "afterwards " + faults[0].text}, rec.key)
		}
		if after.fingerprint(next) != ed.fingerprint(rec) {
			changed = append(changed, rec)
		}
	}
	if len(changed) == 0 {
		changed = ed.recipes // the edit lies in a branch that no point takes today
	}
	return changed, nil
}

package native

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/recipes/render"
	"nightjar/tuner"
)

// Edit applies a change, and reads the recipes back to prove that it did that
// and no more. Native recipes keep no changelog, so the link is not used.
func (f Format) Edit(tree fs.FS, keys []tuner.Key, change tuner.Change, _ seam.PullLink) (seam.Edit, error) {
	if change.New != nil {
		return f.add(tree, keys, change)
	}
	edited := map[string][]byte{}
	rd := newReader(render.Edited{Base: tree, Files: edited})
	rd.edited = edited
	before, err := rd.all()
	if err != nil {
		return seam.Edit{}, err
	}
	for _, r := range before {
		if c := r.container(); c != nil && slices.Contains(keys, r.summary.Key) {
			rd.together = append(rd.together, c)
		}
	}
	for _, key := range keys {
		if err := rd.editInSteps(key, change); err != nil {
			return seam.Edit{}, err
		}
		if err := rd.editRows(key, change.Rows); err != nil {
			return seam.Edit{}, err
		}
	}
	edit := seam.Edit{Files: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(edited)) {
		if original, _ := fs.ReadFile(tree, name); !bytes.Equal(edited[name], original) { // it has been read before
			if err := refuseLink(tree, name); err != nil {
				return seam.Edit{}, err
			}
			edit.Files[name] = edited[name]
		}
	}
	for _, old := range before {
		key := old.summary.Key
		affected := slices.Contains(keys, key)
		if !affected && slices.ContainsFunc(old.summary.Files, func(name string) bool { return edit.Files[name] != nil }) {
			affected = rd.recipe(key, old.summary.Files[:1]).summary.Fingerprint != old.summary.Fingerprint
		}
		if affected {
			edit.Keys = append(edit.Keys, key)
		}
	}
	return edit, nil
}

func (rd *reader) edit(key tuner.Key, change tuner.Change) error {
	r, err := rd.one(key)
	if err != nil {
		return err
	}
	change = deploy.PlainChange(change, deploy.Server{Engine: r.server.Engine}.PlainName)
	if r.deployment != nil {
		change = deploy.SpellOff(change, r.server.Engine.TurnOff)
	}
	if len(change.When) > 0 {
		switch n := len(r.pointsWhere(change.When)); {
		case n == 0:
			return input.Errorf("%s holds at no point of %s; see its points with nightjar recipes %[2]s", change.When, key)
		case r.deployment != nil && n < len(r.summary.Points):
			return input.Errorf("%s runs with the same flags at every load, so a change cannot be limited to %s; leave out --when", r.summary.Files[len(r.summary.Files)-1], change.When)
		case r.deployment != nil:
			change.When = nil
		}
	}
	if r.container() != nil {
		err = rd.editRendered(r, change)
	} else {
		err = r.apply(change)
	}
	if err != nil {
		return err
	}
	rd.settle()
	after, err := rd.one(key)
	if err != nil {
		return input.Errorf("the change would break %s (%v); make it by hand", key, err)
	}
	was, is := r, after
	if swapsConfig(change) {
		was, is = r.withoutConfig(), after.withoutConfig()
	}
	if err := was.verify(is.summary, change); err != nil {
		return err
	}
	defer rd.settle()
	return rd.resize(r, after)
}

// settle puts the edits so far into the reader's tree, and forgets what was worked out from it.
func (rd *reader) settle() {
	for name, file := range rd.files {
		rd.edited[name] = file.Bytes()
	}
	clear(rd.deployments)
	clear(rd.digests)
	clear(rd.sources)
}

// refuseLink guards against committing a file's content in place of a link.
func refuseLink(tree fs.FS, name string) error {
	for at := name; at != "."; at = path.Dir(at) {
		entries, err := fs.ReadDir(tree, path.Dir(at))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == path.Base(at) && e.Type()&fs.ModeSymlink != 0 }) {
			return &input.Error{File: at, Problem: "this is a symbolic link, which Nightjar does not edit through", Remedy: "use the file that it points to"}
		}
	}
	return nil
}

// verify checks that after is the recipe with exactly the change in force.
func (r *recipe) verify(after tuner.Recipe, c tuner.Change) error {
	before := r.summary
	refuse := func(what string) error {
		return &input.Error{File: before.Files[len(before.Files)-1], Problem: "after the edit, " + what + " would not be as the change says",
			Remedy: "look for an anchor, a variable or a second mention that ties it to something else"}
	}
	if want := c.Image; want != "" && imageref.Short(after.Image) != imageref.Short(want) || want == "" && after.Image != before.Image {
		return refuse("the image")
	}
	if !slices.Equal(traffic(before.Points), traffic(after.Points)) {
		return refuse("the points")
	}
	for i, p := range before.Points {
		want, got := r.expect(p, c), r.comparable(after.At(after.Points[i].ID()))
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
			// A variable may be what gives a rendered flag its value, which its own edit has checked.
			tied := r.container() != nil && name[0] == '$' && slices.Contains(slices.Collect(maps.Values(c.Set)), got[name])
			if value, ok := got[name]; value != want[name] && !tied || ok != has(want, name) {
				return refuse(name)
			}
		}
	}
	return nil
}

func has(m map[string]string, key string) bool {
	_, ok := m[key]
	return ok
}

// comparable puts flags as --name and variables as $NAME into one map. A
// switch that is off is the same as none, or as the flag that turns it off, and
// a dotted flag is a part of its JSON.
func (r *recipe) comparable(s tuner.Settings) map[string]string {
	m := map[string]string{}
	for name, value := range s.Args {
		value = normal(value)
		if flag, off, needed := r.server.Engine.TurnOff(name); needed && value == tuner.Off {
			name, value = flag, off
		}
		if (value != tuner.Off || dotted.Is(name)) && !deploy.IsSecret(name, value) {
			m["--"+r.server.Canonical(name)] = dotted.Normal(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		if head, keys := dotted.Split(name); len(keys) > 0 {
			head = "--" + r.server.Canonical(head)
			if text, err := dotted.Set(m[head], keys, s.Args[name]); err == nil {
				m[head] = dotted.Normal(text)
				delete(m, "--"+r.server.Canonical(name))
			}
		}
	}
	for name, value := range s.Env {
		if !deploy.IsSecret(name, value) {
			m["$"+name] = value
		}
	}
	return m
}

// expect returns, as comparable does, what a change should leave at a point.
func (r *recipe) expect(p tuner.Point, c tuner.Change) map[string]string {
	if !c.When.Holds(p) {
		c.Set, c.Env = nil, nil
	}
	return r.after(r.summary.At(p.ID()), c)
}

// after returns, as comparable does, what a change makes of some settings, which it uses up.
func (r *recipe) after(s tuner.Settings, c tuner.Change) map[string]string {
	args := s.Args
	// take removes a flag in any spelling, and returns its value.
	take := func(name string) (value string, ok bool) {
		for given := range args {
			if r.server.Canonical(given) == r.server.Canonical(name) {
				value, ok = args[given], true
				delete(args, given)
			}
		}
		return value, ok
	}
	takeWithKeys := func(name string) {
		take(name)
		maps.DeleteFunc(args, func(given, _ string) bool { return r.isKeyOf(given, name) })
	}
	for _, old := range slices.Sorted(maps.Keys(c.Rename)) {
		if value, ok := take(old); ok {
			if kept, both := take(c.Rename[old]); both {
				value = kept
			}
			args[c.Rename[old]] = value
		}
	}
	for _, name := range c.Unset {
		takeWithKeys(name)
		for given, value := range args {
			if _, keys := dotted.Split(name); r.isKeyOf(name, given) {
				args[given] = dotted.Unset(value, keys)
			}
		}
	}
	for _, name := range c.UnsetEnv {
		delete(s.Env, name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		takeWithKeys(name)
		args[name] = c.Set[name]
		if normal(c.Set[name]) == tuner.On {
			take(deploy.Opposite(name))
		}
	}
	maps.Copy(s.Env, c.Env)
	return r.comparable(tuner.Settings{Args: args, Env: s.Env})
}

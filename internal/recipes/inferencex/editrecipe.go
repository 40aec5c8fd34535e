package inferencex

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// use is a variant of an srt-slurm recipe, with the points that it serves.
type use struct {
	*variant
	engine engines.Engine
	points []tuner.Point
}

func usesOf(file string, recipes []*recipe) []*use {
	var uses []*use
	for _, rec := range recipes {
		for _, p := range rec.served {
			for _, v := range p.variants {
				if v.file != file {
					continue
				}
				i := slices.IndexFunc(uses, func(u *use) bool { return u.selector() == v.selector() })
				if i < 0 {
					i, uses = len(uses), append(uses, &use{variant: v, engine: rec.engine()})
				}
				uses[i].points = append(uses[i].points, p.Point)
			}
		}
	}
	return uses
}

// bundle is an srt-slurm file being edited.
type bundle struct {
	*yamlfile.File
	uses   []*use
	engine engines.Engine
	when   tuner.Condition // of the step in hand
	only   []*use          // if set, the variants that a value is for
}

// table is either the flags or the environment of a role.
type table uint8

const (
	argsTable table = iota
	envTable
)

func (t table) of(r role) (path []string, values map[string]string) {
	if t == envTable {
		return r.env, r.Env
	}
	return r.args, r.Args
}

func (ed *edit) rewriteRecipe(name string, text []byte, users []*recipe) ([]byte, error) {
	f, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	c, err := ed.changeFor(name, users)
	if err != nil {
		return nil, err
	}
	uses := usesOf(name, users)
	b := &bundle{File: f, uses: uses, engine: uses[0].engine}
	steps := []func() error{func() error { return b.setImage(c.Image) }}
	for _, old := range sortedKeys(c.Rename) {
		steps = append(steps, func() error { return b.rename(old, c.Rename[old]) })
	}
	for _, part := range c.Steps() {
		steps = append(steps, func() error { return b.step(part) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return f.Bytes(), nil
}

func byRole(a, b string) int {
	x, _ := tuner.CutRole(a)
	y, _ := tuner.CutRole(b)
	return cmp.Compare(x, y)
}

func (b *bundle) picks(u *use) bool {
	return slices.ContainsFunc(u.points, b.when.Holds) && (b.only == nil || slices.Contains(b.only, u))
}

func (b *bundle) checkCondition() error {
	for _, u := range b.uses {
		if i := slices.IndexFunc(u.points, func(p tuner.Point) bool { return !b.when.Holds(p) }); i >= 0 && b.picks(u) {
			return fmt.Errorf("one launch of this recipe serves both points that meet %s and %s, which does not", b.when, u.points[i].ID())
		}
	}
	return nil
}

// at returns a place within a block.
func (b *bundle) at(block string, path ...string) *yamlfile.Node {
	if block == "" {
		return b.Root().Get(path...)
	}
	return b.Root().Get(block).Get(path...)
}

// blocks returns every block of the file, in use or not.
func (b *bundle) blocks() []string {
	if b.uses[0].block == "" {
		return []string{""}
	}
	var all []string
	for _, n := range b.Root().Entries() {
		if n.Key() == baseBlock || strings.HasPrefix(strings.TrimPrefix(n.Key(), "zip_"), "override_") {
			all = append(all, n.Key())
		}
	}
	return all
}

// reread reads each variant again, and checks that its roles have the wanted
// settings and that nothing else in it has changed.
func (b *bundle) reread(what string, want func(*use, role) tuner.Settings) error {
	doc, err := plain.Parse(b.Name(), b.Bytes())
	if err != nil {
		return err
	}
	for _, u := range b.uses {
		again, err := variants(u.file, doc, u.selector(), u.engine)
		same := err == nil && len(again[0].roles) == len(u.roles) && again[0].rest() == u.rest()
		for i := 0; same && i < len(u.roles); i++ {
			wanted, got := want(u, u.roles[i]), again[0].roles[i]
			same = maps.EqualFunc(wanted.Args, got.Args, dotted.Same) && maps.Equal(wanted.Env, got.Env)
		}
		if !same {
			return fmt.Errorf("no edit would %s for %s and change nothing else, because of what its anchors or overrides share", what, u.points[0].ID())
		}
		u.variant = again[0]
	}
	return nil
}

// rest returns all of a variant that no change may touch.
func (v *variant) rest() string {
	editable := []string{sharedEnv}
	for _, path := range imagePaths {
		editable = append(editable, strings.Join(path, "."))
	}
	for _, r := range v.roles {
		editable = append(editable, strings.Join(r.args, "."), strings.Join(r.env, "."))
	}
	var lines []string
	v.Leaves(func(name string, leaf *plain.Value) {
		if !slices.ContainsFunc(editable, func(prefix string) bool { return strings.HasPrefix(name+".", prefix+".") }) {
			lines = append(lines, name+"="+leaf.String())
		}
	})
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func copyOf(r role) tuner.Settings {
	return tuner.Settings{Args: maps.Clone(r.Args), Env: maps.Clone(r.Env)}
}

func (b *bundle) setImage(image string) error {
	if image == "" {
		return nil
	}
	for _, u := range b.uses {
		for _, path := range imagePaths {
			n := b.at(u.block, path...)
			if !n.Exists() && u.block != "" {
				n = b.at(baseBlock, path...)
			}
			if n.Kind() == yamlfile.Sequence {
				n = n.Index(min(u.index, len(n.Items())-1))
			}
			if !isAlias(n.Text()) {
				if err := setImage(n, image); err != nil {
					return err
				}
			}
		}
	}
	return b.reread("set the image", func(_ *use, r role) tuner.Settings { return r.Settings })
}

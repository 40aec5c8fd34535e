package inferencex

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	rows "nightjar/tuner/layout"
	"nightjar/tuner/sibling"
)

var keyName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,198}[A-Za-z0-9]$`)

// addition is a new recipe on its way into a tree.
type addition struct {
	*stages
	sibling.Draft
	from *recipe
}

// add writes a new recipe after a sibling, and makes the rest of a change to it. No other recipe changes.
func (s *stages) add(from tuner.Key, change tuner.Change) error {
	before, wanted := s.repository, *change.New
	a := addition{stages: s, from: s.recipe(from)}
	switch obstacles := a.from.obstacles(false); {
	case !keyName.MatchString(string(wanted.Key)):
		return input.Errorf("%q is not a key; use letters, digits, -, _ and ., as in %s-mtp", wanted.Key, from)
	case s.entries[wanted.Key] != nil:
		return input.Errorf("there is a recipe %s already; change it with nightjar edit", wanted.Key)
	case len(obstacles) > 0:
		return &input.Error{File: obstacles[0].file, Line: obstacles[0].line,
			Problem: fmt.Sprintf("cannot copy %s: %s", from, obstacles[0].text)}
	}
	keys := s.keys()
	all := make([]tuner.Recipe, len(keys))
	inParallel(len(keys), func(i int) {
		e := s.entries[keys[i]]
		rec := &recipe{entry: e}
		if e.engine() == a.from.engine() { // only their settings are of use
			rec = s.resolve(e)
		}
		all[i] = tuner.Recipe{
			Key: e.key, Engine: e.engine(), Image: e.field("image"), Model: e.field("model"), Family: e.field("model-prefix"),
			Framework: e.field("framework"), Precision: e.field("precision"), Hardware: e.hardware(), Pool: e.field("runner"),
			Arch: s.arch(e), Points: e.points(), Benchmark: true,
		}
		all[i].Settings, all[i].ByPoint = layers(rec.served)
	})
	var err error
	if a.Draft, err = sibling.Derive(wanted, all[slices.Index(keys, from)], all); err != nil {
		return err
	}
	if a.Hardware != a.from.hardware() && a.Neighbour == "" {
		return input.Errorf("no recipe runs %s on %s for such traffic, so its runner and image are not known; write "+
			"the first by hand",
			a.Framework, a.Hardware)
	}
	change.New = nil
	for _, step := range []func() error{a.copyEntry, a.copyFiles, func() error { return a.takeAfter(change) }} {
		if err := step(); err != nil {
			return err
		}
	}
	return a.check(before)
}

// takeAfter makes the donor's change and then the person's. A variant drafts before its row says so,
// since until then it would serve no point.
func (a *addition) takeAfter(asked tuner.Change) error {
	taken := a.Usual
	own := func(c tuner.Change) (*edit, error) {
		ed := &edit{repository: a.repository, change: c, recipes: []*recipe{a.recipe(a.Key)}}
		return ed, errors.Join(checkChange(c), ed.apply())
	}
	if a.Twin && a.Needed.Empty() { // the person says how it drafts
		var rest tuner.Change
		asked, rest = rows.Split(a.Points, asked)
		taken = taken.With(rest)
		a.Needed = taken
	}
	ed, err := own(taken)
	if err != nil {
		if ed, err = own(a.Needed); err != nil {
			return err
		}
	}
	if err := a.write(ed.files); err != nil {
		return err
	}
	line := fmt.Sprintf("Add %s, after %s", a.Key, a.from.key)
	if a.Donor != "" {
		line += " and like " + string(a.Donor)
	}
	a.note([]tuner.Key{a.Key}, line)
	for _, step := range ed.change.Steps() {
		a.note(nil, ed.stepLines(step)...)
	}
	if a.Twin {
		err = cmp.Or(a.label(), a.askForChat())
	}
	if err != nil {
		return err
	}
	return cmp.Or(a.change([]tuner.Key{a.Key}, asked), a.uncrowd())
}

// span returns the lines of an entry, less the blank ones and comments before the next.
func span(lines [][]byte, e *entry) (from, to int) {
	from, to = e.Line-1, e.Line
	for i := to; i < len(lines); i++ {
		if text := bytes.TrimSpace(lines[i]); len(text) == 0 || text[0] == '#' {
			continue
		} else if lines[i][0] != ' ' {
			break
		}
		to = i + 1
	}
	return from, to
}

// copyEntry puts a copy of the sibling's entry after it, or after a recipe on the new hardware.
// Its comments speak of the sibling, and are left behind.
func (a *addition) copyEntry() error {
	f, err := readFile(a.tree, a.from.master)
	if err != nil {
		return err
	}
	lines := bytes.Split(f.text, []byte("\n"))
	first, end := span(lines, a.from.entry)
	lines = list.Filter(lines[first:end], func(line []byte) bool {
		return !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#"))
	})
	text := append(bytes.Join(lines, []byte("\n")), '\n')
	if anchored.Match(text) { // an anchor may stand only once, and not in every master
		text = []byte(yamlfile.Map(yamlfile.Pair{Key: string(a.from.key), Value: valueFor(a.from.Value)}).Document())
	}
	copied, err := yamlfile.Parse(a.from.master, text)
	if err != nil {
		return err
	}
	errs := []error{copied.Root().Get(string(a.from.key)).Rename(string(a.Key))}
	for name, value := range map[string]string{"model": a.Model, "model-prefix": a.Family, "precision": a.Precision,
		"runner": a.Pool} {
		if value != a.from.field(name) {
			errs = append(errs, copied.Root().Get(string(a.Key), name).Set(yamlfile.String(value)))
		}
	}
	after := a.entries[cmp.Or(a.Neighbour, a.from.key)]
	return cmp.Or(errors.Join(errs...), a.rewrite(after.master, func(text []byte) ([]byte, error) {
		lines := bytes.Split(text, []byte("\n"))
		_, end := span(lines, after)
		return bytes.Join(slices.Insert(lines, end, nil, bytes.TrimSuffix(copied.Bytes(), []byte("\n"))), []byte("\n")), nil
	}))
}

var anchored = regexp.MustCompile(`[:-] +[&*]\w`)

func (a *addition) editEntry(edit func(entry *yamlfile.Node) error) error {
	return a.rewriteYAML(a.entries[a.Key].master, func(root *yamlfile.Node) error {
		return edit(root.Get(string(a.Key)))
	})
}

// label says in each row that it speculates.
func (a *addition) label() error {
	return a.editEntry(func(entry *yamlfile.Node) error {
		var errs []error
		for _, row := range rowNodes(entry) {
			errs = append(errs, row.Get("spec-decoding").Set(yamlfile.String("mtp")))
		}
		return errors.Join(errs...)
	})
}

// copyFiles gives the recipe its own scripts or srt-slurm files.
func (a *addition) copyFiles() error {
	if len(a.from.variantsUsed()) > 0 {
		return a.copyRecipes()
	}
	if a.Twin {
		if err := a.label(); err != nil {
			return err
		}
	}
	names := strings.NewReplacer(a.from.field("model-prefix")+"_", a.Family+"_",
		a.from.field("precision")+"_", a.Precision+"_", a.from.hardware(), a.Hardware)
	for i, row := range a.from.rows {
		source, _ := a.scriptOf(a.from.entry, row)
		picked := func() (string, bool) { return a.scriptOf(a.entries[a.Key], a.entries[a.Key].rows[i]) }
		alike := path.Join(path.Dir(source), names.Replace(path.Base(source)))
		if a.Twin {
			alike = strings.TrimSuffix(alike, ".sh") + "_mtp.sh"
		}
		// A launcher tries several names, and shows only the last if it finds none.
		last, _ := picked()
		for _, name := range []string{alike, last} {
			if !a.exists(name) {
				if err := a.copyFile(source, name); err != nil {
					return err
				}
			}
			if now, _ := picked(); now == name {
				break
			}
			delete(a.written, name)
			if err := a.write(nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stages) copyFile(source, name string) error {
	f, err := readFile(s.tree, source)
	if err != nil {
		return err
	}
	return s.write(map[string][]byte{name: f.encode(f.text)})
}

var (
	recipeRef = regexp.MustCompile(`^((?:EVAL_)?CONFIG_FILE=)?([^:=]+?)(\.ya?ml)(:.*)?$`)
	gpuType   = regexp.MustCompile(`(?m)^(\s*gpu_type:\s*["']?)[\w-]+`)
)

// recipeRefs returns the places in which a row names a srt-slurm file.
func recipeRefs(row *yamlfile.Node) []*yamlfile.Node {
	refs := []*yamlfile.Node{row.Get("srt-recipe"), row.Get("eval-srt-recipe")}
	for _, role := range []string{"worker", "prefill", "decode"} {
		refs = append(refs, row.Get(role, "additional-settings").Items()...)
	}
	return list.Filter(refs, func(ref *yamlfile.Node) bool { return recipeRef.MatchString(ref.Text()) })
}

// copyRecipes copies each srt-slurm file beside itself, where the launchers look, and points the rows at the copies.
func (a *addition) copyRecipes() error {
	if e := a.entries[a.Key]; e.multiNode() && a.nodeSize(e) != a.nodeSize(a.from.entry) {
		return input.Errorf("the nodes of %s have %d GPUs, and those of %s have %d; start from a sibling on nodes of "+
			"that size",
			a.from.key, a.nodeSize(a.from.entry), a.Key, a.nodeSize(e))
	}
	suffix := "-" + cmp.Or(strings.Join(a.Gained, "-"), string(a.Key))
	for _, source := range a.files(a.from.entry) {
		name := strings.TrimSuffix(source, path.Ext(source)) + suffix + path.Ext(source)
		if a.exists(name) {
			return &input.Error{File: name, Problem: "the file is there already", Remedy: "remove it, or choose another key"}
		}
		err := a.copyFile(source, name)
		if err == nil && a.Neighbour != "" {
			err = a.rewrite(name, func(text []byte) ([]byte, error) {
				return gpuType.ReplaceAll(text, []byte("${1}"+a.Hardware)), nil
			})
		}
		if err != nil {
			return err
		}
	}
	return a.editEntry(func(entry *yamlfile.Node) error {
		var errs []error
		for _, row := range rowNodes(entry) {
			for _, ref := range recipeRefs(row) {
				m := recipeRef.FindStringSubmatch(ref.Text())
				errs = append(errs, ref.Set(yamlfile.String(m[1]+m[2]+suffix+m[3]+m[4])))
			}
		}
		return errors.Join(errs...)
	})
}

// check refuses a recipe that is not as its key says, that changes another, or that lint would not pass.
func (a *addition) check(before *repository) error {
	rec := a.recipe(a.Key)
	refuse := func(file, text string) error {
		return &input.Error{File: file, Problem: fmt.Sprintf("cannot write %s: %s", a.Key, text)}
	}
	for _, name := range a.files(rec.entry) {
		if a.written[name] != nil && before.exists(name) {
			return refuse(name, "its launcher picks this file, which is not its own; give it a key that names another "+
				"model, precision, hardware or speculation")
		}
	}
	if obstacles := rec.obstacles(false); len(obstacles) > 0 && !a.Twin {
		return refuse(obstacles[0].file, obstacles[0].text)
	}
	for _, p := range rec.served {
		if a.Twin && !flagsOf(p.settings).drafts() {
			return refuse(rec.master, fmt.Sprintf("it would not speculate at %s; name a recipe that does with --like, or "+
				"give the flags with --set", p.ID()))
		}
		if size := a.nodeSize(rec.entry); !p.MultiNode && p.GPUs() > size {
			return refuse(rec.master, fmt.Sprintf("%s takes %d GPUs, and a node has %d; give it another layout with "+
				"--set tp=%[3]d", p.Row(), p.GPUs(), size))
		}
	}
	if found, _ := lintRecipe(before, a.repository, a.Key); len(found) > 0 {
		return refuse(found[0].File, "it would fail lint: "+found[0].Message)
	}
	return nil
}

// drafts is speculates for the flags of any role, and for ATOM's default depth.
func (f flags) drafts() bool {
	own := flags{}
	for name, value := range f {
		_, name = tuner.CutRole(name)
		own[name] = value
	}
	return own.speculates() || own["method"] == "mtp"
}

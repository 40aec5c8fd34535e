package inferencex

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

const multiNodeRecipes = "benchmarks/multi_node/srt-slurm-recipes"

// source is a file that says how a row is served.
type source struct {
	file     string
	selector string
	script   bool
	present  bool
	external bool // it is in the srt-slurm repository
	forEval  bool
}

// sources returns a row's script or recipe, then any recipe for its evaluation.
func (r *repository) sources(e *entry, row *row) []source {
	var all []source
	for _, name := range []string{"srt-recipe", "eval-srt-recipe"} {
		if ref := row.Get(name); ref.Set() {
			all = append(all, r.ownRecipe(e, ref.String(), name != "srt-recipe"))
		}
	}
	for _, name := range []string{"CONFIG_FILE", "EVAL_CONFIG_FILE"} {
		for _, ref := range row.settings(name) {
			all = append(all, r.overlaidRecipe(e, row, ref, name != "CONFIG_FILE"))
		}
	}
	if len(all) == 0 {
		name, present := r.scriptOf(e, row)
		all = append(all, source{file: name, script: true, present: present})
	}
	return all
}

func (r *repository) ownRecipe(e *entry, ref string, forEval bool) source {
	name, selector, _ := strings.Cut(ref, ":")
	if dir := e.field("srt-recipe-dir"); dir != "" && e.multiNode() {
		name = path.Join(multiNodeRecipes, dir, name)
	} else if dir != "" {
		name = path.Join("benchmarks/single_node/srt-slurm-recipes", dir, name)
	}
	return source{file: r.path(name), selector: selector, present: r.exists(r.path(name)), forEval: forEval}
}

// overlaidRecipe finds the local file that a launcher copies into its clone of srt-slurm.
func (r *repository) overlaidRecipe(e *entry, row *row, ref string, forEval bool) source {
	name, selector, _ := strings.Cut(ref, ":")
	s := source{selector: selector, forEval: forEval, present: true}
	found := func(local string) bool {
		s.file = r.path(local)
		return r.exists(s.file)
	}
	if strings.HasPrefix(name, "benchmarks/") && found(name) || found(path.Join(multiNodeRecipes, strings.TrimPrefix(name, "recipes/"))) {
		return s
	}
	if !strings.Contains(name, "/") && found(path.Join("benchmarks/multi_node/llm-d-recipes", name)) {
		s.script = true // like a script, it leaves the image to the master
		return s
	}
	copies := r.launch(e, row).copies
	for _, to := range slices.Sorted(maps.Keys(copies)) {
		if rest, under := strings.CutPrefix(name, to+"/"); under && found(path.Join(copies[to], rest)) {
			return s
		}
	}
	return source{file: name, selector: selector, external: true, forEval: forEval}
}

// files returns the scripts and recipes of an entry that the tree has.
func (r *repository) files(e *entry) []string {
	var files []string
	for _, row := range e.rows {
		for _, s := range r.sources(e, row) {
			if s.present && !slices.Contains(files, s.file) {
				files = append(files, s.file)
			}
		}
	}
	return files
}

// recipe is an entry with how each of its points is served.
type recipe struct {
	*entry
	served []served
	// gaps are where flags and environment cannot be seen. A blind one may
	// hide a copy of the image too.
	gaps []gap
}

type gap struct {
	fault
	blind bool
	kind  gapKind
}

// gapKind says whose fault a gap is.
type gapKind uint8

const (
	beyondReach gapKind = iota // the recipe is sound, as far as anyone can tell
	missingFile
	brokenFile
	noVariant
)

// served is one point of a recipe.
type served struct {
	tuner.Point
	row      *row
	source   source
	inputs   script.Inputs
	run      *script.Run // of a single-node script
	variants []*variant  // of srt-slurm recipes, that of the benchmark first
	settings tuner.Settings
}

func (rec *recipe) lacks(kind gapKind, blind bool, f fault) {
	if g := (gap{f, blind, kind}); !slices.Contains(rec.gaps, g) {
		rec.gaps = append(rec.gaps, g)
	}
}

func faultOf(name string, err error) fault {
	if e, ok := errors.AsType[*input.Error](err); ok {
		return fault{e.File, e.Line, e.Problem + "; " + e.Remedy}
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fault{file: name, text: err.Error()}
}

func (r *repository) resolve(e *entry) *recipe {
	rec := &recipe{entry: e}
	var external []string
	for _, row := range e.rows {
		first := len(rec.served)
		sources := r.sources(e, row)
		for _, p := range row.points {
			rec.served = append(rec.served, served{Point: p, row: row, source: sources[0]})
		}
		for _, s := range sources {
			switch points := rec.served[first:]; {
			case s.external:
				external = append(external, s.file)
			case !s.present:
				rec.lacks(missingFile, !s.script, fault{file: s.file, text: "the file is missing, so the flags that it gives are unknown"})
			case s.script && e.multiNode():
				rec.lacks(beyondReach, false, fault{file: s.file, text: "its servers are started by a multi-node harness other than srt-slurm, so only the image can be edited"})
			case s.script:
				r.trace(rec, s, points)
			default:
				r.choose(rec, s, points)
			}
		}
	}
	if slices.Sort(external); len(external) > 0 {
		what := "the recipe " + external[0] + " is"
		if n := len(slices.Compact(external)); n > 1 {
			what = fmt.Sprintf("%d recipes, such as %s, are", n, external[0])
		}
		rec.lacks(beyondReach, true, fault{e.master, e.Line, what + " not in this repository but in srt-slurm's, with flags and a container that cannot be kept in step from here"})
	}
	return rec
}

func (r *repository) trace(rec *recipe, s source, points []served) {
	parsed, err := r.script(s.file)
	if err != nil {
		rec.lacks(brokenFile, false, faultOf(s.file, err))
		return
	}
	for i := range points {
		p := &points[i]
		p.inputs = r.inputs(rec.entry, p.row, p.Point)
		if p.run = parsed.Trace(p.inputs); p.run.Err != nil {
			rec.lacks(beyondReach, false, fault{file: s.file, text: "the script's flags are unknown: " + p.run.Err.Error()})
			continue
		}
		p.settings = p.run.Server.Settings
	}
}

// choose finds each point's variant of an srt-slurm recipe.
func (r *repository) choose(rec *recipe, s source, points []served) {
	doc, err := r.yaml(s.file)
	if err != nil {
		rec.lacks(brokenFile, true, faultOf(s.file, err))
		return
	}
	all, err := variants(s.file, doc, s.selector, rec.engine())
	if err != nil {
		rec.lacks(noVariant, true, faultOf(s.file, err))
		return
	}
	var settings tuner.Settings
	var last *variant
	for i := range points {
		p, matching := &points[i], all
		if !p.MultiNode {
			env := r.inputs(rec.entry, p.row, p.Point).Env
			matching = slices.DeleteFunc(slices.Clone(all), func(v *variant) bool { return !v.serves(rec.engine(), p.Point, env) })
		}
		if len(matching) != 1 {
			text := fmt.Sprintf("%d variants match %s in topology, speculation and CONC, where exactly one must", len(matching), p.ID())
			rec.lacks(noVariant, rec.field("srt-recipe-dir") == "", fault{file: s.file, text: text})
			continue
		}
		if matching[0] != last {
			last, settings = matching[0], matching[0].settings()
		}
		if len(last.roles) == 0 {
			rec.lacks(beyondReach, false, fault{file: s.file, text: "the recipe has no flags under roles or backend"})
		}
		if p.variants = append(p.variants, last); !s.forEval {
			p.settings = settings
		}
	}
}

// variantsUsed returns each variant that serves a point, once for each row.
func (rec *recipe) variantsUsed() []*variant {
	var all []*variant
	for _, p := range rec.served {
		for _, v := range p.variants {
			if !slices.Contains(all, v) {
				all = append(all, v)
			}
		}
	}
	return all
}

// otherImages lists the recipes that run another image than their master names.
func (rec *recipe) otherImages() []fault {
	var found []fault
	for _, v := range rec.variantsUsed() {
		container := v.Get(imagePaths[0]...)
		if name := container.String(); !isAlias(name) && !sameImage(name, rec.field("image")) {
			f := fault{v.file, container.Line, fmt.Sprintf("model.container is %s but the master has %s; make them equal", name, rec.field("image"))}
			if !slices.Contains(found, f) {
				found = append(found, f)
			}
		}
	}
	return found
}

// obstacles returns what keeps the image, or else the flags, from being edited.
func (rec *recipe) obstacles(image bool) []fault {
	found := slices.Clone(rec.faults)
	for _, g := range rec.gaps {
		if g.blind || !image {
			found = append(found, g.fault)
		}
	}
	if image {
		found = append(found, rec.otherImages()...)
	}
	return found
}

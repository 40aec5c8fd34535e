package inferencex

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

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
	rec.gaps = list.AppendNew(rec.gaps, gap{f, blind, kind})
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
			matching = list.Filter(all, func(v *variant) bool { return v.serves(rec.engine(), p.Point, env) })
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
			all = list.AppendNew(all, v)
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
			found = list.AppendNew(found, f)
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

package inferencex

import (
	"path"
	"slices"
	"strings"

	"nightjar/internal/list"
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
		return r.exists(path.Dir(s.file)) && r.exists(s.file) // most absent files share an absent folder
	}
	if strings.HasPrefix(name, "benchmarks/") && found(name) {
		return s
	}
	// The launcher's own copies come first: the local folder of the same name may be another recipe's.
	usual, replaced := path.Join(multiNodeRecipes, strings.TrimPrefix(name, "recipes/")), false
	for _, c := range slices.Backward(r.launch(e, row).copies) {
		rest, under := strings.CutPrefix(name, c.to+"/")
		if !under || !r.exists(r.path(c.from)) {
			continue
		}
		if found(path.Join(c.from, rest)) {
			return s
		}
		replaced = replaced || strings.Count(c.to, "/") > 1 && !strings.HasPrefix(usual, c.from)
	}
	if !replaced && found(usual) {
		return s
	}
	if !strings.Contains(name, "/") && found(path.Join("benchmarks/multi_node/llm-d-recipes", name)) {
		s.script = true // like a script, it leaves the image to the master
		return s
	}
	return source{file: name, selector: selector, external: true, forEval: forEval}
}

// files returns the scripts and recipes of an entry that the tree has.
func (r *repository) files(e *entry) []string {
	var files []string
	for _, row := range e.rows {
		for _, s := range r.sources(e, row) {
			if s.present {
				files = list.AppendNew(files, s.file)
			}
		}
	}
	return files
}

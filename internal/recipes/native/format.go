// Package native reads and edits Nightjar's own recipes: one YAML file each,
// under recipes/.
//
// A recipe says how to start a server (serve) or how to measure one (script).
// Its image, flags and environment stand in the recipe or, with a source, in
// the file that really deploys it.
package native

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/loadgen"
	"nightjar/internal/recipes/deployed"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
	"nightjar/tuner"
)

// Folder holds the recipes.
const Folder = "recipes"

const maxRecipes = 10_000

// A key becomes part of branch names and paths.
var validKey = regexp.MustCompile(`^[\pL\pN]([._+-]?[\pL\pN_+-])*$`)

// ValidKey reports whether a recipe may have this key.
func ValidKey(key tuner.Key) bool { return len(key) <= 200 && validKey.MatchString(string(key)) }

// Format is the seam.Format of native recipes.
type Format struct{}

// Read lists every recipe, a broken one with its problems.
func (Format) Read(tree fs.FS) (seam.Repository, error) {
	recipes, err := newReader(tree).all()
	repository := seam.Repository{Recipes: make([]tuner.Recipe, len(recipes))}
	for i, r := range recipes {
		repository.Recipes[i] = r.summary
	}
	return repository, err
}

// reader parses each file of a tree once. Recipes that share a file share its
// nodes, so each sees the edits made through another.
type reader struct {
	tree     fs.FS
	files    map[string]*yamlfile.File
	digests  map[string]string
	sources  map[string]string      // by file
	mentions map[[2]string][]string // by a text and its folder
	datasets map[loadgen.Workload]checkedDataset

	deployments map[string]*deployed.Deployment // by their source
	renderers   *deployed.Renderers             // nil until a source of paths needs them
	edited      map[string][]byte               // what an edit has made of the tree's files so far
	together    []*deployed.Container           // those of the recipes that one edit is for
}

func newReader(tree fs.FS) *reader {
	return &reader{tree: tree, deployments: map[string]*deployed.Deployment{},
		files: map[string]*yamlfile.File{}, digests: map[string]string{},
		sources: map[string]string{}, mentions: map[[2]string][]string{},
		datasets: map[loadgen.Workload]checkedDataset{}}
}

func (rd *reader) file(name string) (*yamlfile.File, error) {
	if f := rd.files[name]; f != nil {
		return f, nil
	}
	if err := rd.regular(name); err != nil {
		return nil, &input.Error{File: name, Problem: err.Error()}
	}
	f, err := yamlfile.Read(rd.tree, name)
	if err == nil {
		rd.files[name] = f
	}
	return f, err
}

// regular returns an error unless name is an ordinary file of the tree.
func (rd *reader) regular(name string) error {
	if !fs.ValidPath(name) {
		return fmt.Errorf("%s is outside the repository; write a path from the repository's top", name)
	}
	info, err := fs.Stat(rd.tree, name)
	switch {
	case err != nil:
		return fmt.Errorf("%s is not a file of the repository; write a path from the repository's top, and commit the file", name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not an ordinary file; name one", name)
	}
	return nil
}

// paths returns the YAML files under Folder by key, which is a file's name
// alone: moving a recipe to another subfolder does not make it a new one.
func (rd *reader) paths() (map[tuner.Key][]string, error) {
	found := map[tuner.Key][]string{}
	if info, err := fs.Stat(rd.tree, Folder); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return found, nil
	}
	return found, fs.WalkDir(rd.tree, Folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden, ext := strings.HasPrefix(entry.Name(), "."), path.Ext(name)
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || entry.Name() == policies.FileName:
		case len(found) >= maxRecipes:
			return &input.Error{File: Folder, Problem: fmt.Sprintf("there are more than %d recipes", maxRecipes), Remedy: "split the repository"}
		case strings.EqualFold(ext, ".yaml") || strings.EqualFold(ext, ".yml"):
			key := tuner.Key(strings.TrimSuffix(entry.Name(), ext))
			found[key] = append(found[key], name)
		}
		return nil
	})
}

// all returns the recipes, sorted by key.
func (rd *reader) all() ([]*recipe, error) {
	paths, err := rd.paths()
	if err != nil {
		return nil, err
	}
	var recipes []*recipe
	sources := map[string]bool{}
	byImage := map[string][]tuner.Key{}
	for _, key := range slices.Sorted(maps.Keys(paths)) {
		r := rd.recipe(key, paths[key])
		recipes = append(recipes, r)
		if r.deployment != nil {
			for _, name := range r.deployment.files() {
				sources[name] = true
			}
			byImage[r.imagePlace()] = append(byImage[r.imagePlace()], key)
		}
		if r.config != nil {
			sources[r.config.File().Name()] = true
		}
	}
	for _, r := range recipes {
		if place := r.imagePlace(); place != "" && len(byImage[place]) > 1 {
			r.summary.Siblings = list.Filter(byImage[place], func(k tuner.Key) bool { return k != r.summary.Key })
		}
	}
	// A deployment that is kept among the recipes is not a broken recipe.
	return slices.DeleteFunc(recipes, func(r *recipe) bool { return r.fault != nil && r.Source == nil && sources[r.summary.Files[0]] }), nil
}

// one returns the recipe with a key, and an error if it is missing or broken.
func (rd *reader) one(key tuner.Key) (*recipe, error) {
	paths, err := rd.paths()
	if err != nil {
		return nil, err
	}
	if paths[key] == nil {
		return nil, NoSuchRecipe(key, slices.Sorted(maps.Keys(paths)))
	}
	r := rd.recipe(key, paths[key])
	return r, r.fault
}

// NoSuchRecipe is the error for a key that is not among the known ones.
func NoSuchRecipe(key tuner.Key, known []tuner.Key) error {
	remedy := "there are none under " + Folder + "/, and nightjar init makes a first one"
	if len(known) > 0 {
		remedy = fmt.Sprintf("did you mean %s?", input.Nearest(string(key), known))
	}
	return input.Errorf("there is no recipe %q; %s", key, remedy)
}

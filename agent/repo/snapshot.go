package repo

import (
	"io/fs"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Snapshot is the repository at one commit. It never changes.
type Snapshot struct {
	seam.Repository
	Commit tuner.Commit

	tree   fs.FS
	format seam.Format
	byKey  map[tuner.Key]int
}

func read(commit tuner.Commit, tree fs.FS, format seam.Format) (*Snapshot, error) {
	repository, err := format.Read(tree)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Repository: repository, Commit: commit, tree: tree, format: format, byKey: map[tuner.Key]int{}}
	for i, r := range s.Recipes {
		s.byKey[r.Key] = i
	}
	return s, nil
}

// Recipe returns one recipe, if there is such.
func (s *Snapshot) Recipe(key tuner.Key) (tuner.Recipe, bool) {
	if i, ok := s.byKey[key]; ok {
		return s.Recipes[i], true
	}
	return tuner.Recipe{}, false
}

// Find returns the recipes that a user named.
func (s *Snapshot) Find(keys []tuner.Key) ([]tuner.Recipe, error) {
	recipes := make([]tuner.Recipe, len(keys))
	for i, key := range keys {
		var ok bool
		if recipes[i], ok = s.Recipe(key); ok {
			continue
		}
		if len(s.Recipes) == 0 {
			return nil, input.Errorf("no recipe %q: the base commit has none; "+
				"commit one to the base branch, as recipes/%s.yaml at the top of the repository", key, key)
		}
		return nil, input.Errorf("no recipe %q in the base commit; the nearest is %q, "+
			"and a new one must first be committed to the base branch", key, input.Nearest(string(key), tuner.Keys(s.Recipes)))
	}
	return recipes, nil
}

// Selected lists the recipes that the settings let nights work on.
func (s *Snapshot) Selected(cfg policies.Config) []tuner.Recipe {
	return list.Filter(s.Recipes, func(r tuner.Recipe) bool { return cfg.Recipes.Includes(string(r.Key)) })
}

// Differing lists the recipes that other has too, but runs differently.
func (s *Snapshot) Differing(other *Snapshot) []tuner.Key {
	return tuner.Keys(list.Filter(s.Recipes, func(r tuner.Recipe) bool {
		o, ok := other.Recipe(r.Key)
		return ok && o.Fingerprint != r.Fingerprint
	}))
}

// Edit returns the files that a change gives. See seam.Format.
func (s *Snapshot) Edit(keys []tuner.Key, change tuner.Change, link seam.PullLink) (seam.Edit, error) {
	if err := change.CheckSecrets(); err != nil {
		return seam.Edit{}, err
	}
	return s.format.Edit(s.tree, keys, change, link)
}

// Lint reports the faults that head has and s has not.
func (s *Snapshot) Lint(head *Snapshot, link seam.PullLink) ([]seam.Finding, error) {
	return s.format.Lint(s.tree, head.tree, link)
}

// CookbookCaution goes with a flag of a recipe that NeedsCookbook.
const CookbookCaution = "This repository merges a new vLLM or SGLang flag only once the engine's own cookbook has it."

// NeedsCookbook reports whether a new flag of a recipe must first be published by its engine.
func (s *Snapshot) NeedsCookbook(r tuner.Recipe) bool {
	return s.Conventions.Cookbook && (r.Engine == engines.VLLM || r.Engine == engines.SGLang)
}

// Package inferencex reads, edits and checks the recipes of
// SemiAnalysisAI/InferenceX.
package inferencex

import (
	"errors"
	"io/fs"
	"strings"

	"nightjar/agent"
	"nightjar/tuner"
)

// Format is the agent.Format of an InferenceX tree, in any of its layouts.
type Format struct{}

// Is reports whether a tree has InferenceX's master configs.
func Is(tree fs.FS) bool {
	_, masters := locate(tree)
	return len(masters) > 0
}

// Read returns every recipe.
func (Format) Read(tree fs.FS) (agent.Repository, error) {
	r, err := open(tree)
	if err != nil {
		return agent.Repository{}, err
	}
	var out agent.Repository
	for _, key := range r.keys() {
		e := r.entries[key]
		recipe := tuner.Recipe{
			Key: key, Engine: e.engine(), Image: e.field("image"), Model: e.field("model"), Family: e.field("model-prefix"),
			Framework: e.field("framework"), Precision: e.field("precision"), Hardware: e.hardware(), Pool: e.field("runner"),
			Arch: "amd64", Points: e.points(), Benchmark: true, LaunchPerPoint: !e.multiNode(), Files: []string{e.master},
		}
		if strings.HasPrefix(recipe.Hardware, "gb") {
			recipe.Arch = "arm64"
		}
		for _, f := range e.faults {
			recipe.Problems = append(recipe.Problems, f.String())
		}
		out.Recipes = append(out.Recipes, recipe)
	}
	return out, nil
}

// Edit is not supported yet.
func (Format) Edit(fs.FS, []tuner.Key, tuner.Change, agent.PullLink) (agent.Edit, error) {
	return agent.Edit{}, errors.ErrUnsupported
}

// Lint is not supported yet.
func (Format) Lint(_, _ fs.FS, _ agent.PullLink) ([]agent.Finding, error) {
	return nil, errors.ErrUnsupported
}

package inferencex

import (
	"io/fs"
	"regexp"
	"slices"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// markTagOnly notes the recipes whose launchers are not known to take TAG@sha256:…, which Enroot reads only
// from version 4. A pool that runs a pinned image already is known to.
func (r *repository) markTagOnly(recipes []tuner.Recipe) {
	takes := map[string]bool{}
	for _, recipe := range recipes {
		if imageref.Unpinned(recipe.Image) != recipe.Image {
			takes[recipe.Pool] = true
		}
	}
	for i, recipe := range recipes {
		if _, known := takes[recipe.Pool]; !known {
			takes[recipe.Pool] = r.takeDigests(r.launchers(r.entries[recipe.Key]))
		}
		recipes[i].TagOnly = !takes[recipe.Pool]
	}
}

var (
	respellsDigest = regexp.MustCompile(`(?m)^[^#\n]*@sha256:`)
	runsDocker     = regexp.MustCompile(`(?m)^[^#\n]*\bdocker run\b`)
	runsEnroot     = regexp.MustCompile(`(?m)^[^#\n]*(\benroot\b|--container-image)`)
)

// takeDigests reports whether each launcher respells a digest for Enroot, or has no use for Enroot.
// Where there is no script, the Python launcher that took their place does.
func (r *repository) takeDigests(launchers []string) bool {
	launchers = list.Filter(launchers, r.exists)
	if len(launchers) == 0 {
		return r.exists(r.path("infx/launch/backends/slurm/squash.py"))
	}
	return !slices.ContainsFunc(launchers, func(name string) bool {
		text, _ := fs.ReadFile(r.tree, name) // one that cannot be read shows nothing
		return !respellsDigest.Match(text) && (runsEnroot.Match(text) || !runsDocker.Match(text))
	})
}

package native

import (
	"maps"
	"slices"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// findConfig opens the engine's own configuration file, if it is in the
// repository and the same at every point. Its settings are then the recipe's.
func (r *recipe) findConfig(rd *reader) {
	if c := r.container(); c != nil {
		r.config = c.Config
		return
	}
	nameIn := func(places ...deploy.Flags) string {
		var all []deploy.Flag
		for _, place := range places {
			flags, _ := place.List() // findSettings reports the error
			all = append(all, flags...)
		}
		return r.server.ConfigName(all)
	}
	name := nameIn(r.serve(), r.flags())
	if name == "" || nameIn(r.overriddenFlags()...) != "" {
		return
	}
	if file, err := rd.file(cleanPath(name)); err == nil && file.Root().Kind() != yamlfile.Scalar &&
		file.Root().Kind() != yamlfile.Sequence {
		r.config = file.Root()
	}
}

// configured returns the flags in the configuration file.
func (r *recipe) configured() deploy.Flags {
	if r.config == nil {
		return r.server.Fields(nil)
	}
	return r.server.Config(r.config)
}

// swapsConfig reports whether a change names another configuration file, or none.
func swapsConfig(c tuner.Change) bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(c.Unset), maps.Keys(c.Set)), deploy.IsConfigFlag)
}

// withoutConfig returns the recipe's summary as if its configuration file were empty.
func (r *recipe) withoutConfig() *recipe {
	bare := *r
	bare.config, bare.summary.ByPoint = nil, nil
	_ = bare.findSettings() // they have been read before
	return &bare
}

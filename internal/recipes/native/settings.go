package native

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// layer is flags and variables that apply together.
type layer struct {
	when      tuner.Condition
	flags     []deploy.Flag
	variables []deploy.Variable
}

// overrideNodes returns the places of Overrides, in the same order.
func (r *recipe) overrideNodes() []*yamlfile.Node {
	overrides := r.top.Field("overrides")
	if overrides.Kind() == yamlfile.Mapping {
		return []*yamlfile.Node{overrides}
	}
	return slices.DeleteFunc(overrides.Items(), func(n *yamlfile.Node) bool { return n.Kind() == yamlfile.Null })
}

// layers returns what applies at every point, then each override.
func (r *recipe) layers() ([]layer, error) {
	var base layer
	var errs []error
	add := func(l *layer, flags deploy.Flags, environments ...deploy.Environment) {
		var err error
		l.flags, err = flags.List()
		errs = append(errs, err)
		for _, e := range environments {
			variables, err := e.List()
			l.variables = append(l.variables, variables...)
			errs = append(errs, err)
		}
	}
	add(&base, r.flags(), r.environments()...)
	// A chart puts its own flags before the extra ones, and a script's variables win over its container's.
	fields, _ := r.fields().List() // it has no error
	base.flags = append(fields, base.flags...)
	base.variables = append(base.variables, slices.DeleteFunc(r.scripted(), func(v deploy.Variable) bool { return v.Unknown })...)
	layers := []layer{base}
	for i, n := range r.overrideNodes() {
		l := layer{when: r.Overrides[i].When}
		add(&l, r.server.Flags(n.Field("args")), r.server.Environment(n.Field("env")))
		layers = append(layers, l)
	}
	return layers, errors.Join(errs...)
}

// allLayers is layers with the flags in serve itself.
func (r *recipe) allLayers() ([]layer, error) {
	layers, err := r.layers()
	if err != nil {
		return nil, err
	}
	inServe, err := r.serve().List()
	if err != nil {
		return nil, err
	}
	// What serve says of where it listens and what it loads is no setting.
	layers[0].flags = append(slices.DeleteFunc(inServe, func(f deploy.Flag) bool {
		return f.Unset != nil || deploy.IsModelFlag(f.Name) || deploy.IsListenerFlag(f.Name)
	}), layers[0].flags...)
	filed, _ := r.configured().List() // it has no error
	layers[0].flags = r.server.WithConfig(layers[0].flags, filed)
	return layers, nil
}

func (r *recipe) findSettings() error {
	layers, err := r.allLayers()
	if err != nil {
		return err
	}
	names := map[string]string{} // one spelling for each flag, across the layers
	r.summary.Settings = r.settingsOf(layers[0], names)
	for i, l := range layers[1:] {
		settings := r.settingsOf(l, names)
		points := r.pointsWhere(l.when)
		if len(points) == 0 {
			r.warn(r.overrideNodes()[i].Field("when").Errorf("%s holds at no point; change it, or remove the override", l.when))
		}
		for _, p := range points {
			if r.summary.ByPoint == nil {
				r.summary.ByPoint = map[tuner.PointID]tuner.Settings{}
			}
			id := p.ID()
			if _, begun := r.summary.ByPoint[id]; !begun {
				r.summary.ByPoint[id] = tuner.Settings{Args: map[string]string{}, Env: map[string]string{}}
			}
			maps.Copy(r.summary.ByPoint[id].Args, settings.Args)
			maps.Copy(r.summary.ByPoint[id].Env, settings.Env)
		}
	}
	return nil
}

func (r *recipe) pointsWhere(when tuner.Condition) []tuner.Point {
	return list.Filter(r.summary.Points, when.Holds)
}

// settingsOf leaves secrets out: settings reach the store, reports and prompts.
func (r *recipe) settingsOf(l layer, names map[string]string) tuner.Settings {
	s := tuner.Settings{Args: map[string]string{}, Env: map[string]string{}}
	for _, f := range l.flags {
		if f.Name == "" || deploy.IsSecret(f.Name, f.Value()) {
			continue
		}
		canonical := r.server.Canonical(f.Name)
		if names[canonical] == "" {
			names[canonical] = f.Name
		}
		s.Args[names[canonical]] = f.Value()
	}
	for _, v := range l.variables {
		if delete(s.Env, v.Name); !v.Unknown && !deploy.IsSecret(v.Name, v.Value) {
			s.Env[v.Name] = v.Value
		}
	}
	return s
}

// isRunnersVariable reports whether a deployment's variable would take the
// choice of devices or port from the runner, or lock the benchmark out.
func isRunnersVariable(name string) bool {
	return strings.HasSuffix(name, "_VISIBLE_DEVICES") || slices.Contains([]string{
		"PORT", "VLLM_API_KEY", "LLAMA_API_KEY", "LLAMA_ARG_HOST", "LLAMA_ARG_PORT", "LLAMA_ARG_SSL_KEY_FILE", "LLAMA_ARG_SSL_CERT_FILE",
	}, name)
}

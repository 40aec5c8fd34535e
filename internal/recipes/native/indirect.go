package native

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/launcher"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// indirectFlags returns the flags that bound a server's GPUs or requests and that its settings do not
// show: those in serve that take a recipe's variable, and those in a committed configuration file.
func (r *recipe) indirectFlags(rd *reader, s tuner.Settings, names map[string]string) map[string]string {
	flags := map[string]string{}
	spelt := func(name string) string {
		canonical := r.server.Canonical(name)
		return cmp.Or(names[canonical], canonical)
	}
	value := func(name string) string { return cmp.Or(flags[spelt(name)], s.Args[spelt(name)]) }

	for _, f := range r.expandedFlags(s.Env) {
		if own, given := s.Args[spelt(f.name)]; !given || own == f.plain { // args come later on the line, and win
			flags[spelt(f.name)] = f.value
		}
	}
	for _, flag := range launcher.ConfigFlags {
		if value(flag) == "" {
			continue
		}
		file, err := rd.file(cleanPath(value(flag)))
		if err != nil {
			continue // it may lie in the image
		}
		for _, entry := range file.Root().Entries() {
			if value(entry.Key()) == "" {
				flags[spelt(entry.Key())] = r.server.FlagOf(entry.Key(), entry).Value()
			}
		}
	}
	if key, text, ok := strings.Cut(value("set"), "="); ok && r.summary.Engine == engines.TensorRTLLM {
		flags[spelt(key)] = text
	}
	maps.DeleteFunc(flags, func(name, _ string) bool {
		return !engines.Builtin().Bounds(r.summary.Engine, engines.Setting(name))
	})
	return flags
}

// expandedFlag is a flag of serve, with its value when the recipe's variables are set and when they are not.
type expandedFlag struct{ name, value, plain string }

func (r *recipe) expandedFlags(env map[string]string) []expandedFlag {
	if len(env) == 0 || r.Serve == "" {
		return nil
	}
	server := r.server
	server.Env = env
	plain, _ := r.serve().List() // findSettings reports the error
	expanded, _ := server.Script(r.top.Field("serve")).List()
	var flags []expandedFlag
	for _, f := range expanded {
		i := slices.IndexFunc(plain, func(other deploy.Flag) bool { return other.Name == f.Name })
		if i >= 0 && f.Name != "" && f.Unset == nil && f.Value() != plain[i].Value() {
			flags = append(flags, expandedFlag{f.Name, f.Value(), plain[i].Value()})
		}
	}
	return flags
}

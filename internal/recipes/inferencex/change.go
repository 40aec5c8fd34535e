package inferencex

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/recipes/dotted"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

var (
	imageName = regexp.MustCompile(`^[A-Za-z0-9][\w.:/#@+-]*$`)
	flagName  = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
)

// checkChange refuses what could be more than text to a shell or to YAML.
func checkChange(c tuner.Change) error {
	var errs []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, input.Errorf(format, args...))
		}
	}
	check(c.Image == "" || len(c.Image) <= 512 && imageName.MatchString(c.Image) && !imageref.IsFile(c.Image), "%q is not an image in a registry; write one such as vllm/vllm-openai:v0.24.0", c.Image)
	for _, name := range slices.Concat(sortedKeys(c.Set), c.Unset, sortedKeys(c.Rename), slices.Sorted(maps.Values(c.Rename))) {
		check(len(name) <= 128 && flagName.MatchString(name) && !strings.Contains(name+".", ".."), "%q is not a flag's name; use letters, digits, -, _ and ., and start with a letter", name)
	}
	for _, name := range slices.Concat(sortedKeys(c.Env), c.UnsetEnv) {
		_, own := tuner.CutRole(name)
		check(len(name) <= 128 && syntax.ValidName(own), "%q is not a variable's name; use letters, digits and _", name)
		check(!script.Reserved(own), "%s steers the shell or loads code, and is no setting of the server; change it by hand", name)
	}
	for _, values := range []map[string]string{c.Set, c.Env} {
		for _, name := range sortedKeys(values) {
			check(oneLine(values[name]) && len(values[name]) <= 8192, "the value of %s is not one line of plain text, of at most 8 KiB; shorten it", name)
		}
	}
	for _, part := range c.Parts {
		errs = append(errs, checkChange(part.Change()))
	}
	return errors.Join(errs...)
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }

func oneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
}

// spelling returns the name under which some settings give a flag, which may
// be an alias such as tp for tensor-parallel-size.
func spelling(name string, engine engines.Engine, known ...tuner.Settings) (string, bool) {
	k := engines.Builtin()
	want := k.Canonical(engine, engines.Setting(name))
	for _, s := range known {
		if _, ok := s.Args[name]; ok {
			return name, true
		}
		for _, given := range sortedKeys(s.Args) {
			if k.Canonical(engine, engines.Setting(given)) == want {
				return given, true
			}
		}
	}
	if head, keys := dotted.Split(name); len(keys) > 0 {
		if own, given := spelling(head, engine, known...); given {
			return own + name[len(head):], false
		}
	}
	return name, false
}

// respell names a change's flags as a script does.
func respell(c tuner.Change, engine engines.Engine, known []tuner.Settings) tuner.Change {
	own := func(name string) string {
		name, _ = spelling(name, engine, known...)
		return name
	}
	renamed := slices.Collect(maps.Values(c.Rename))
	return c.Each(func(c tuner.Change) tuner.Change {
		set, unset := map[string]string{}, []string{}
		for name, value := range c.Set {
			if !slices.Contains(renamed, name) {
				name = own(name)
			}
			set[name] = value
		}
		for _, name := range c.Unset {
			if !slices.Contains(renamed, name) {
				name = own(name)
			}
			unset = append(unset, name)
		}
		c.Set, c.Unset = set, unset
		return c
	})
}

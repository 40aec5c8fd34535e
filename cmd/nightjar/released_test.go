package main

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"nightjar/policies"
	"nightjar/policies/engines"
)

const releasedFile = "testdata/released.txt"

var release = flag.Bool("release", false, "add what is new to "+releasedFile)

// surface lists the commands, the flags and the settings, a line each.
func surface() (lines []string) {
	root := newRoot(&app{})
	for _, cmd := range append(root.Commands(), root) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, cmd.CommandPath()+" --"+f.Name)
			if f.Shorthand != "" {
				lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand)
			}
		})
	}
	return slices.Concat(lines,
		settings(policies.FileName+" ", reflect.TypeFor[policies.Config]()),
		settings("knowledge knobs.", reflect.TypeFor[engines.Knob]()),
		settings("knowledge renames.", reflect.TypeFor[engines.Rename]()),
		settings("knowledge signatures.", reflect.TypeFor[engines.Signature]()))
}

// settings lists the keys under a type, in lists and maps too, by their dotted paths.
func settings(prefix string, t reflect.Type) (lines []string) {
	if slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		return settings(prefix, t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			lines = append(lines, prefix+key)
			lines = append(lines, settings(prefix+key+".", field.Type)...)
		}
	}
	return lines
}

func TestNothingReleasedIsTakenAway(t *testing.T) {
	t.Parallel()
	now := surface()
	released := strings.FieldsFunc(readText(t, releasedFile), func(r rune) bool { return r == '\n' || r == '\r' })
	if *release {
		released = slices.Compact(slices.Sorted(slices.Values(append(released, now...))))
		noError(t, os.WriteFile(releasedFile, []byte(strings.Join(released, "\n")+"\n"), 0o644))
	}
	for _, line := range released {
		if !slices.Contains(now, line) {
			t.Errorf("%s was released, and must stay", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(released, line) {
			t.Errorf("%s is new; if it is to be kept for good, run: go test ./cmd/nightjar -run Released -release", line)
		}
	}
}

package tuner

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/redact"
)

// Change turns the control into the candidate. Flags are named without their
// dashes. When limits Set and Env; the rest apply at every point. Parts come
// last, in order. A value may follow the point; see Terms.
type Change struct {
	Image    string            `json:"image,omitempty"`
	Rename   map[string]string `json:"rename,omitempty"` // old flag to new, keeping its value; applied first, where present
	Set      map[string]string `json:"set,omitempty"`
	Unset    []string          `json:"unset,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	UnsetEnv []string          `json:"unset_env,omitempty"`
	When     Condition         `json:"when,omitempty"`
	Parts    []Part            `json:"parts,omitempty"`
	Rows     Rows              `json:"rows,omitempty"`
	New      *Addition         `json:"new,omitempty"`
}

// Empty reports whether the change leaves a recipe as it is.
func (c Change) Empty() bool {
	return c.Image == "" && c.New == nil &&
		len(c.Rows)+len(c.Rename)+len(c.Set)+len(c.Unset)+len(c.Env)+len(c.UnsetEnv)+len(c.Parts) == 0
}

// CheckSecrets refuses a change that would write a credential, or the mark that
// is left of one, into the repository. Its error does not quote the value.
func (c Change) CheckSecrets() error {
	c.Parts = append(slices.Clip(c.Parts), Part{Set: map[string]string{"the image": c.Image}})
	for name, value := range c.values() {
		if strings.Contains(redact.Setting(name, value), redact.Placeholder) {
			return input.Errorf("the value of %s looks like a credential, which a change would commit and publish; "+
				"keep it in Nightjar's environment, where a server finds it", name)
		}
	}
	return nil
}

// values yields each flag and variable that the change sets, with its value.
func (c Change) values() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, step := range c.Steps() {
			for _, settings := range []map[string]string{step.Set, step.Env} {
				for _, name := range slices.Sorted(maps.Keys(settings)) {
					if !yield(name, settings[name]) {
						return
					}
				}
			}
		}
	}
}

// Words spells the change as command-line arguments, in a fixed order.
func (c Change) Words() []string {
	var words []string
	if c.New != nil {
		words = append(words, "--as", string(c.New.Key))
	}
	if c.New != nil && c.New.Like != "" {
		words = append(words, "--like", string(c.New.Like))
	}
	for _, row := range c.Rows.Words() {
		words = append(words, "--row", row)
	}
	if c.Image != "" {
		words = append(words, "--image", c.Image)
	}
	pairs := func(flag string, m map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if flag == "--set" && m[name] == On {
				words = append(words, flag, name)
			} else {
				words = append(words, flag, name+"="+m[name])
			}
		}
	}
	names := func(flag string, list []string) {
		for _, name := range slices.Sorted(slices.Values(list)) {
			words = append(words, flag, name)
		}
	}
	pairs("--rename", c.Rename)
	pairs("--set", c.Set)
	names("--unset", c.Unset)
	pairs("--env", c.Env)
	names("--unset-env", c.UnsetEnv)
	if len(c.When) > 0 {
		words = append(words, "--when", c.When.String())
	}
	if len(c.Parts) > 0 {
		words = append(words, "--change", partsText(c.Parts...))
	}
	return words
}

// String is Words on one line, unquoted. Equal changes give equal strings.
func (c Change) String() string { return strings.Join(c.Words(), " ") }

// With returns c followed by next, which wins where both name a setting.
func (c Change) With(next Change) Change {
	out := Change{Image: c.Image, When: c.When, Rows: c.Rows, New: cmp.Or(next.New, c.New)}
	if len(next.Rows) > 0 {
		out.Rows = Rows{}
		maps.Copy(out.Rows, c.Rows)
		maps.Copy(out.Rows, next.Rows)
	}
	if next.Image != "" {
		out.Image = next.Image
	}
	if len(next.When) > 0 {
		out.When = next.When
	}
	out.Parts = partsBefore(c.Parts, next)
	out.Rename, _ = overlay(c.Rename, nil, next.Rename, nil)
	out.Set, out.Unset = overlay(c.Set, c.Unset, next.Set, next.Unset)
	out.Env, out.UnsetEnv = overlay(c.Env, c.UnsetEnv, next.Env, next.UnsetEnv)
	return out
}

func overlay(
	set map[string]string, unset []string, nextSet map[string]string, nextUnset []string,
) (map[string]string, []string) {
	merged := map[string]string{}
	maps.Copy(merged, set)
	for _, name := range nextUnset {
		delete(merged, name)
	}
	maps.Copy(merged, nextSet)
	gone := slices.DeleteFunc(slices.Concat(unset, nextUnset), func(name string) bool {
		_, back := nextSet[name]
		return back
	})
	slices.Sort(gone)
	if len(merged) == 0 {
		merged = nil
	}
	return merged, slices.Compact(gone)
}

// Conditional rewrites a change so that a condition limits all of it. Images
// and removals reach every point, though a native switch can be set to Off, and
// so does whatever is in a deployment's file.
func Conditional(r Recipe, c Change) (Change, bool) {
	for _, name := range c.Unset {
		if !r.Benchmark && r.Settings.Args[name] == On {
			c = c.With(Change{Set: map[string]string{name: Off}})
		}
	}
	return c, !r.Uniform && c.Image == "" && len(c.Unset)+len(c.UnsetEnv)+len(c.Parts)+len(c.Rows) == 0 &&
		c.New == nil && !c.Empty()
}

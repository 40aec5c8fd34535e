package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/tuner"
)

var flagName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

// changeFlags is a change as it was typed.
type changeFlags struct {
	image, when, files, rows          []string
	set, unset, rename, env, unsetEnv []string
}

// addChangeFlags gives a command the flags that spell a change. The function
// that it returns reads them; with none given, the change is empty.
func addChangeFlags(cmd *cobra.Command) func() (tuner.Change, error) {
	var f changeFlags
	flags := cmd.Flags()
	flags.StringArrayVar(&f.image, "image", nil, "move to this `IMAGE`")
	flags.StringArrayVar(&f.set, "set", nil, "set a server flag: `NAME[=VALUE]` (repeats)")
	flags.StringArrayVar(&f.unset, "unset", nil, "remove the server flag `NAME` (repeats)")
	flags.StringArrayVar(&f.rename, "rename", nil, "rename a server flag and keep its value: `OLD=NEW` (repeats)")
	flags.StringArrayVar(&f.env, "env", nil, "set an environment variable: `NAME=VALUE` (repeats)")
	flags.StringArrayVar(&f.unsetEnv, "unset-env", nil, "remove the environment variable `NAME` (repeats)")
	flags.StringArrayVar(&f.when, "when", nil, "limit --set and --env to the points that meet `COND`, such as 'conc>=256'")
	flags.StringArrayVar(&f.files, "change", nil, "apply the parts in this YAML `FILE`, each under its own condition")
	flags.StringArrayVar(&f.rows, "row", nil, "add a row, drop it or give it other loads: `ROW=LOADS`, as in 8k1k/tp4=4,16 or tp8=none (repeats)")
	return f.change
}

func (f *changeFlags) change() (tuner.Change, error) {
	c, err := f.settings()
	if err != nil {
		return tuner.Change{}, err
	}
	if len(c.When) > 0 && len(c.Set)+len(c.Env) == 0 {
		return tuner.Change{}, input.Errorf("--when limits only --set and --env; give one of them, or leave it out. " +
			"A part in a --change file can limit a removal")
	}
	for _, name := range f.files {
		parts, err := readParts(name)
		if err != nil {
			return tuner.Change{}, err
		}
		c = withParts(c, parts)
	}
	return c, nil
}

// settings reads all but the change files.
func (f *changeFlags) settings() (c tuner.Change, err error) {
	var errs [8]error
	c.Image, errs[0] = imageOf(f.image)
	c.Set, errs[1] = pairsOf("--set", f.set, asFlag, tuner.On)
	c.Unset, errs[2] = namesOf("--unset", f.unset, asFlag, c.Set)
	c.Rename, errs[3] = pairsOf("--rename", f.rename, asFlag, "")
	c.Env, errs[4] = pairsOf("--env", f.env, asVariable, "")
	c.UnsetEnv, errs[5] = namesOf("--unset-env", f.unsetEnv, asVariable, c.Env)
	c.When, errs[6] = tuner.ParseCondition(strings.Join(f.when, ","))
	c.Rows, errs[7] = rowsOf(f.rows)
	if err := cmp.Or(errs[:]...); err != nil {
		return tuner.Change{}, err
	}
	for flag, value := range c.Set {
		c.Set[flag] = input.FlagValue(flag, value)
	}
	for old, to := range c.Rename {
		if c.Rename[old], err = asFlag(to); err != nil {
			return tuner.Change{}, input.Errorf("--rename %s: %v", old, err)
		}
	}
	return c, cmp.Or(c.CheckSecrets(), c.CheckValues())
}

func asFlag(text string) (string, error) {
	bare := strings.TrimLeft(strings.TrimSpace(text), "-–—") // word processors turn -- into a dash
	if !flagName.MatchString(bare) {
		return "", fmt.Errorf("%q is not a flag's name; use letters, digits, -, _ and ., and put = before a value, as in max-num-seqs=64", text)
	}
	return bare, nil
}

func asVariable(text string) (string, error) {
	bare := strings.TrimSpace(text)
	if len(bare) > 128 || !syntax.ValidName(bare) {
		return "", fmt.Errorf("%q is not a variable's name; use letters, digits and _, as in SGLANG_USE_AITER", text)
	}
	return bare, nil
}

func imageOf(given []string) (string, error) {
	if len(given) == 0 {
		return "", nil
	}
	if len(slices.Compact(slices.Clone(given))) > 1 {
		return "", input.Errorf("--image is given twice; keep one")
	}
	image := strings.TrimSpace(given[0])
	if _, err := name.ParseReference(imageref.Docker(image)); err != nil || strings.HasPrefix(image, "-") || strings.HasSuffix(image, ":") {
		return "", input.Errorf("--image: %q is not an image; write one such as vllm/vllm-openai:v0.24.0", image)
	}
	return image, nil
}

// pairsOf reads NAME=VALUE words. A lone NAME takes the value bare, if there is one.
func pairsOf(option string, given []string, asName func(string) (string, error), bare string) (map[string]string, error) {
	var pairs map[string]string
	for _, text := range given {
		left, value, found := strings.Cut(text, "=")
		key, err := asName(left)
		if !found {
			value = bare
		}
		switch earlier, twice := pairs[key]; {
		case err != nil:
			return nil, input.Errorf("%s: %v", option, err)
		case !found && bare == "":
			return nil, input.Errorf("%s %s lacks a value; write %s=VALUE", option, key, key)
		case value == "" && bare != "":
			return nil, input.Errorf("%s %s= lacks a value; give one, leave out the = for a switch, or use --unset", option, key)
		case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return nil, input.Errorf("%s %s: the value %q holds a control character; write it as plain text on one line", option, key, value)
		case twice && earlier != value:
			return nil, input.Errorf("%s %s is given twice, as %q and %q; keep one", option, key, earlier, value)
		case pairs == nil:
			pairs = map[string]string{}
		}
		pairs[key] = value
	}
	return pairs, nil
}

func namesOf(option string, given []string, asName func(string) (string, error), set map[string]string) ([]string, error) {
	var names []string
	for _, text := range given {
		key, err := asName(text)
		if err != nil {
			return nil, input.Errorf("%s: %v", option, err)
		}
		if _, both := set[key]; both {
			return nil, input.Errorf("%s is both set and unset; keep one", key)
		}
		names = append(names, key)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

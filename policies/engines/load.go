package engines

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

//go:embed knowledge/*.yaml
var embedded embed.FS

// knowledgeFile is one YAML file, embedded or a user's.
type knowledgeFile struct {
	Engine     writtenEngine       `yaml:"engine"`
	Keyed      bool                `yaml:"keyed"`
	Version    Pattern             `yaml:"version"`
	Aliases    map[Setting]Setting `yaml:"aliases"`
	Knobs      []Knob              `yaml:"knobs"`
	Renames    []Rename            `yaml:"renames"`
	Signatures []Signature         `yaml:"signatures"`
	Rules      []rule              `yaml:"rules"`

	Compilations Compilations        `yaml:"compilations"`
	MoEModels    []string            `yaml:"moe_models"`
	Abbreviated  []Setting           `yaml:"abbreviated"` // flags that the engine takes by any prefix
	Variables    map[Setting]Setting `yaml:"variables"`
	GPUs         *Sizing             `yaml:"gpus"`
	Drafting     *Drafting           `yaml:"speculation"`
	Limits       []Limit             `yaml:"limits"`
}

// Validate checks that what belongs to an engine names one.
func (f knowledgeFile) Validate() error {
	if f.Engine.name == "" && len(f.Knobs)+len(f.Renames)+len(f.Aliases)+len(f.Abbreviated)+len(f.Variables) > 0 {
		return input.FieldErrorf("engine", "is missing; knobs, renames and aliases belong to one engine, such as vllm")
	}
	if f.Compilations.matchAnyLine() {
		return input.FieldErrorf("compilations", "has a pattern that would match any line; quote words from the log")
	}
	return nil
}

// Validate checks that the rule marks something.
func (r rule) Validate() error {
	if r.Kind == "" || len(r.Names) == 0 || r.Why == "" {
		return input.FieldErrorf("kind", "a rule needs a kind, names and a why")
	}
	return nil
}

// Builtin returns the embedded knowledge alone. Callers must not modify it.
var Builtin = sync.OnceValue(func() Knowledge {
	var k Knowledge
	names, _ := fs.Glob(embedded, "knowledge/*.yaml")
	for _, name := range names {
		if err := k.extend(name, embedded.Open); err != nil {
			panic(err)
		}
	}
	return k
})

// Load returns the embedded knowledge with the user's on top.
func Load(cfg policies.Tuning) (Knowledge, error) {
	k := Builtin()
	if cfg.Knowledge == "" {
		return k, nil
	}
	files, err := knowledgeFiles(cfg.Knowledge)
	if err != nil {
		return Knowledge{}, unreadableKnowledge(cfg.Knowledge, err)
	}
	for _, file := range files {
		if err := k.extend(file, func(name string) (fs.File, error) { return os.Open(name) }); err != nil {
			return Knowledge{}, err
		}
	}
	return k, nil
}

func unreadableKnowledge(file string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &input.Error{
		File: file, Problem: err.Error(), Remedy: "point tuning.knowledge at a YAML file or a folder of them",
	}
}

func knowledgeFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		ext := strings.ToLower(filepath.Ext(entry.Name()))
		if (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

type opener func(name string) (fs.File, error)

func readKnowledge(name string, open opener) (f knowledgeFile, err error) {
	r, err := open(name)
	if err != nil {
		return f, unreadableKnowledge(name, err)
	}
	defer r.Close()
	file, err := yamlfile.ReadFrom(name, r)
	if err == nil {
		err = file.Decode(&f)
	}
	if err != nil {
		return f, err
	}
	for i, n := range itemsOf(file.Root().Field("knobs")) {
		if err := f.Knobs[i].respell(f.Engine.name, n.Field("values")); err != nil {
			return f, err
		}
	}
	return f, nil
}

// itemsOf returns the places that Decode makes a list of.
func itemsOf(n *yamlfile.Node) []*yamlfile.Node {
	items := n.Items()
	if n.Kind() != yamlfile.Sequence {
		items = []*yamlfile.Node{n}
	}
	return slices.DeleteFunc(items, func(item *yamlfile.Node) bool { return item.Kind() <= yamlfile.Null })
}

// extend lays a file over k, copying whatever it alters. The file's knobs
// replace those of the same name; its renames and signatures come first. Rules
// only accumulate, so nothing forbidden can be allowed.
func (k *Knowledge) extend(name string, open opener) error {
	f, err := readKnowledge(name, open)
	if err != nil {
		return err
	}
	k.Signatures = slices.Concat(f.Signatures, k.Signatures)
	k.rules = slices.Concat(k.rules, f.Rules)
	k.Compilations = slices.Concat(k.Compilations, f.Compilations)
	k.moeModels = slices.Concat(f.MoEModels, k.moeModels)
	if f.Engine.name == "" {
		k.limits = slices.Concat(k.limits, f.Limits)
		if f.GPUs != nil {
			k.sizing = *f.GPUs
		}
		return nil
	}
	c := k.Catalogues[f.Engine.name]
	c.Keyed = c.Keyed || f.Keyed
	if f.Version.Regexp != nil {
		c.version = f.Version
	}
	aliases := map[Setting]Setting{}
	maps.Copy(aliases, c.aliases)
	for short, long := range f.Aliases {
		aliases[short.plain()] = long.plain()
	}
	c.aliases = aliases
	catalogues := map[Engine]Catalogue{}
	maps.Copy(catalogues, k.Catalogues)
	catalogues[f.Engine.name], k.Catalogues = c, catalogues

	kept := slices.DeleteFunc(slices.Clone(c.Knobs), func(old Knob) bool {
		return slices.ContainsFunc(f.Knobs, func(knob Knob) bool {
			return k.Canonical(f.Engine.name, knob.Name) == k.Canonical(f.Engine.name, old.Name)
		})
	})
	c.Knobs = slices.Concat(f.Knobs, kept)
	c.Renames = slices.Concat(f.Renames, c.Renames)
	c.abbreviate(f.Abbreviated)
	c.renamed = map[Setting]Setting{}
	for _, r := range slices.Backward(c.Renames) {
		if r.Respells() {
			c.renamed[c.long(r.Old)] = c.long(r.New)
		}
	}
	c.Drafting = cmp.Or(f.Drafting, c.Drafting)
	c.sizing = cmp.Or(f.GPUs, c.sizing)
	c.limits = slices.Concat(c.limits, f.Limits)
	variables := map[Setting]Setting{}
	maps.Copy(variables, c.Variables)
	for flag, variable := range f.Variables {
		variables[c.long(flag)] = Variable(variable.Name())
	}
	c.Variables = variables
	k.Catalogues[f.Engine.name] = c
	return nil
}

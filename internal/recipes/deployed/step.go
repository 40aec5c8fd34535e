package deployed

import (
	"maps"
	"slices"

	"nightjar/internal/recipes/deploy"
	"nightjar/tuner"
)

// step is the part of a change that is about one setting.
type step struct {
	kind  stepKind
	name  string // of the flag or the variable
	value string // or a flag's new name
	old   string // the value in force, if any
}

type stepKind int

const (
	setImage stepKind = iota
	renameFlag
	setFlag
	unsetFlag
	setVariable
	unsetVariable
	setGPUs
	setReplicas
)

func stepsOf(c tuner.Change) []step {
	var steps []step
	addAll := func(kind stepKind, values map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			steps = append(steps, step{kind: kind, name: name, value: values[name]})
		}
	}
	if c.Image != "" {
		steps = append(steps, step{kind: setImage, value: c.Image})
	}
	addAll(renameFlag, c.Rename)
	addAll(setFlag, c.Set)
	for _, name := range c.Unset {
		steps = append(steps, step{kind: unsetFlag, name: name})
	}
	addAll(setVariable, c.Env)
	for _, name := range c.UnsetEnv {
		steps = append(steps, step{kind: unsetVariable, name: name})
	}
	return steps
}

func (s step) isFlag() bool     { return s.kind == setFlag || s.kind == unsetFlag || s.kind == renameFlag }
func (s step) isVariable() bool { return s.kind == setVariable || s.kind == unsetVariable }
func (s step) removes() bool    { return s.kind == unsetFlag || s.kind == unsetVariable }

func (s step) String() string {
	switch {
	case s.isFlag():
		return "--" + s.name
	case s.isVariable():
		return s.name
	case s.kind == setGPUs:
		return "the number of GPUs"
	case s.kind == setReplicas:
		return "the number of replicas"
	}
	return "the image"
}

// change returns what the step does to flags and variables.
func (s step) change() (c tuner.Change) {
	switch s.kind {
	case renameFlag:
		c.Rename = map[string]string{s.name: s.value}
	case setFlag:
		c.Set = map[string]string{s.name: s.value}
	case unsetFlag:
		c.Unset = []string{s.name}
	case setVariable:
		c.Env = map[string]string{s.name: s.value}
	case unsetVariable:
		c.UnsetEnv = []string{s.name}
	case setImage, setGPUs, setReplicas:
	}
	return c
}

func (s step) valueIn(c *Container) string {
	switch {
	case s.isFlag():
		return c.settings().Args[c.Server.Canonical(s.name)]
	case s.isVariable():
		return c.settings().Env[s.name]
	}
	return c.Image
}

// applyTo makes a step on flags in a place that holds some.
func (s step) applyTo(server deploy.Server, place deploy.Flags) error {
	switch {
	case s.kind == renameFlag && server.Holds(place, s.value):
		return place.Unset(s.name)
	case s.kind == renameFlag:
		return place.Rename(s.name, s.value)
	case s.kind == unsetFlag && server.HoldsJSON(place, s.name):
		return server.UnsetKey(place, s.name)
	case s.kind == unsetFlag:
		return place.Unset(s.name)
	case server.HoldsJSON(place, s.name):
		return server.SetKey(place, s.name, s.value)
	case s.value == tuner.On:
		if err := place.Unset(deploy.Opposite(s.name)); err != nil {
			return err
		}
	}
	return place.Set(s.name, s.value)
}

// applyToVariables makes a step on a variable.
func (s step) applyToVariables(place deploy.Environment) error {
	if s.kind == unsetVariable {
		return place.Unset(s.name)
	}
	return place.Set(s.name, s.value)
}

package deploy

import (
	"slices"

	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// Field is a key that a chart turns into one flag, as maxModelLen becomes
// --max-model-len.
type Field struct {
	Name    string
	Node    *yamlfile.Node // may be missing
	Negated bool           // the flag is a switch that is given unless the key is true
}

// fields is flags that each have a key of their own.
type fields struct {
	server Server
	all    []Field
}

// Fields returns the flags that the keys stand for. Set does nothing for any other flag.
func (s Server) Fields(all []Field) Flags { return fields{s, all} }

func (f fields) List() ([]Flag, error) {
	var flags []Flag
	for _, field := range f.all {
		flag := f.server.FlagOf(field.Name, field.Node)
		switch {
		case field.Negated:
			flag.Off, flag.Values = flag.Value() == tuner.On, nil
		case field.Node.Kind() == yamlfile.Scalar && field.Node.Text() == "":
			flag.Off = true
		}
		if !flag.Off {
			flags = append(flags, flag)
		}
	}
	return flags, nil
}

func (f fields) find(name string) (Field, bool) {
	if i := slices.IndexFunc(f.all, func(field Field) bool { return f.server.same(field.Name, name) }); i >= 0 {
		return f.all[i], true
	}
	return Field{}, false
}

func (f fields) Set(name, value string) error {
	field, ok := f.find(name)
	switch {
	case !ok:
		return nil
	case !field.Negated:
		return field.Node.Set(yamlfile.Auto(f.server.spell(field.Node.Text(), value)))
	case value == tuner.On:
		return field.Node.Set(yamlfile.Auto(tuner.Off))
	default:
		return field.Node.Set(yamlfile.Auto(tuner.On))
	}
}

func (f fields) Unset(name string) error {
	field, ok := f.find(name)
	if !ok {
		return nil
	}
	if _, isSwitch := switchOf(field.Name, field.Node); isSwitch || field.Negated {
		return f.Set(name, tuner.Off)
	}
	return field.Node.Delete()
}

func (f fields) Rename(old, name string) error {
	if field, ok := f.find(old); ok && field.Node.Exists() && !f.server.same(old, name) {
		return field.Node.Errorf("the chart spells this as --%s, so it cannot be renamed here; change the chart", old)
	}
	return nil
}

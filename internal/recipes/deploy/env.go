package deploy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/yamlfile"
)

// containerVariable allows the dots and dashes that a container takes, and a shell does not.
var containerVariable = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// Variable is one of a server's environment variables.
type Variable struct {
	Name, Value string
	// Unknown is set where the value comes from outside the repository: from
	// the host, a Kubernetes secret or a variable without a default.
	Unknown bool
	Node    *yamlfile.Node
}

// With returns the server with those of the variables whose values are known.
func (s Server) With(variables []Variable) Server {
	env := map[string]string{}
	maps.Copy(env, s.Env)
	for _, v := range variables {
		if !v.Unknown {
			env[v.Name] = v.Value
		}
	}
	s.Env = env
	return s
}

// Environment is variables written as a map, as a list of NAME=value, or as a
// list of maps with a name and a value.
type Environment struct {
	server Server
	node   *yamlfile.Node
}

// Environment returns the variables at a node.
func (s Server) Environment(n *yamlfile.Node) Environment { return Environment{s, n} }

// assignment is where a variable is written.
type assignment struct {
	name   string
	entry  *yamlfile.Node // all of it
	value  *yamlfile.Node // the scalar that holds its value, after prefix
	prefix string
}

func (a assignment) written() (text string, ok bool) {
	text, ok = strings.CutPrefix(a.value.Text(), a.prefix)
	return text, ok && a.value.Kind() == yamlfile.Scalar
}

func (e Environment) assignments() []assignment {
	var all []assignment
	for _, entry := range e.node.Entries() {
		a := assignment{name: entry.Key(), entry: entry, value: entry}
		if entry.Kind() == yamlfile.Mapping && e.server.Dialect == Kubernetes {
			a.value = entry.Get("value")
		}
		all = append(all, a)
	}
	for _, item := range e.node.Items() {
		a := assignment{name: item.Get("name").Text(), entry: item, value: item.Get("value")}
		if item.Kind() == yamlfile.Scalar {
			a.name, _, _ = strings.Cut(item.Text(), "=")
			a.value, a.prefix = item, a.name+"="
		}
		all = append(all, a)
	}
	return all
}

// List returns the variables in their order. Of two with one name, the later counts.
func (e Environment) List() ([]Variable, error) {
	if e.node.Kind() == yamlfile.Scalar {
		return nil, e.node.Expect(yamlfile.Mapping)
	}
	if err := e.node.Unique(strings.TrimSpace); err != nil && e.server.Dialect == Plain {
		return nil, err
	}
	s := e.server
	s.Env = map[string]string{} // Kubernetes expands those that came before
	var variables []Variable
	for _, a := range e.assignments() {
		if !containerVariable.MatchString(a.name) {
			return nil, a.entry.Errorf("this does not name a variable; use letters, digits and _, as in VLLM_USE_V1")
		}
		if err := a.value.Expect(yamlfile.Scalar); err != nil {
			return nil, err
		}
		written, known := a.written()
		value, unset := s.read(written)
		if len(value) > maxCommand {
			return nil, a.entry.Errorf("the value is longer than %d KiB; shorten it", maxCommand>>10)
		}
		v := Variable{Name: a.name, Value: value, Unknown: !known || unset != nil, Node: a.entry}
		if !known && s.Getenv != nil && s.Getenv(a.name) != "" {
			v.Value, v.Unknown = s.Getenv(a.name), false
		}
		if !v.Unknown {
			s.Env[v.Name] = v.Value
		}
		variables = append(variables, v)
	}
	return variables, nil
}

func (e Environment) matches(name string) []assignment {
	return slices.DeleteFunc(e.assignments(), func(a assignment) bool { return a.name != name })
}

// Has reports whether a variable is written here.
func (e Environment) Has(name string) bool { return len(e.matches(name)) > 0 }

// Set edits the last variable of that name, or adds one.
func (e Environment) Set(name, value string) error {
	found := e.matches(name)
	if len(found) == 0 {
		return e.add(name, e.server.Dialect.Escape(value))
	}
	a := found[len(found)-1]
	if a.entry.Get("valueFrom").Exists() {
		return a.entry.Errorf("%s takes its value from elsewhere in the cluster; change it there", name)
	}
	written, known := a.written()
	if now, _ := e.server.read(written); known && now == value {
		return nil
	}
	return rewrite(a.value, a.prefix+e.server.spell(written, value))
}

func (e Environment) add(name, text string) error {
	items := e.node.Items()
	isList := e.node.Kind() == yamlfile.Sequence || e.node.Kind() <= yamlfile.Null && e.server.Dialect == Kubernetes
	switch {
	case !isList:
		return e.node.Get(name).Set(yamlfile.String(text))
	case len(items) > 0 && items[0].Kind() == yamlfile.Scalar, len(items) == 0 && e.server.Dialect != Kubernetes:
		return e.node.Append(yamlfile.String(name + "=" + text))
	}
	pair := yamlfile.Map(yamlfile.Pair{Key: "name", Value: yamlfile.String(name)}, yamlfile.Pair{Key: "value", Value: yamlfile.String(text)})
	if len(items) > 0 && items[len(items)-1].IsFlow() {
		pair = pair.Flow()
	}
	return e.node.Append(pair)
}

// Unset removes every variable of that name.
func (e Environment) Unset(name string) error {
	var entries []*yamlfile.Node
	for _, a := range e.matches(name) {
		entries = append(entries, a.entry)
	}
	return deleteAll(entries)
}

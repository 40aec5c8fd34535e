// Package deploy reads and edits a server's image, flags and environment
// wherever YAML holds them: in a recipe, a Compose file, Helm values or a
// Kubernetes manifest. An edit follows the style of what is there.
package deploy

import (
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/recipes/dotted"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Server is what must be known of a server to make sense of its settings.
type Server struct {
	Engine  engines.Engine
	Model   string // tells a positional model from a flag's value
	Dialect Dialect

	DotEnv map[string]string        // Compose's .env file
	Env    map[string]string        // the server's own variables, which a shell and Kubernetes expand
	Getenv func(name string) string // for a variable that nothing else gives a value; may be nil
}

// Flag is one of a server's flags, with its variables expanded.
type Flag struct {
	Name   string // as written, without dashes; empty for words that belong to no flag
	Dashes string
	Values []string
	Off    bool     // a switch that is written as false
	Undo   []string // what is passed for one that is Off, and on by default
	Unset  []string // the variables in it that have no value
	Node   *yamlfile.Node
}

// Value returns the flag's value as tuner.Settings holds it.
func (f Flag) Value() string {
	switch {
	case f.Off:
		return tuner.Off
	case len(f.Values) == 0:
		return tuner.On
	default:
		return strings.Join(f.Values, " ")
	}
}

// Words returns the flag as a program's arguments.
func (f Flag) Words() []string {
	switch {
	case dotted.Is(f.Name) && isBoolean(f.Value()): // it always takes a value
		return []string{f.Dashes + f.Name + "=" + f.Value()}
	case f.Off:
		return f.Undo
	case f.Name == "":
		return f.Values
	case len(f.Values) == 1 && f.Dashes == "--" && flagWord.MatchString(f.Values[0]):
		return []string{"--" + f.Name + "=" + f.Values[0]} // apart, the value would be taken for a flag
	default:
		return append([]string{f.Dashes + f.Name}, f.Values...)
	}
}

// Flags is a place that holds flags. Names match in any spelling or alias.
type Flags interface {
	List() ([]Flag, error)
	// Set leaves exactly one flag of that name, or none for a switch that is tuner.Off.
	Set(name, value string) error
	Unset(name string) error
	// Rename keeps the value. It does nothing where old is absent.
	Rename(old, name string) error
}

// Flags returns the flags at a node: a map, a list of words or a command line.
func (s Server) Flags(n *yamlfile.Node) Flags {
	if n.Kind() == yamlfile.Mapping || n.Kind() <= yamlfile.Null && s.Dialect == Plain {
		return flagMap{s, n}
	}
	return s.Command(n)
}

// Canonical returns the one spelling by which a flag is compared.
func (s Server) Canonical(name string) string {
	if name = strings.TrimLeft(name, "-"); !s.keepsCase(name) {
		name = strings.ToLower(name)
	}
	return string(engines.Builtin().Canonical(s.Engine, engines.Setting(name)))
}

// keepsCase reports whether a name may be one of the short flags that differ by
// case alone, as -c and -C do. TP can only be tp.
func (s Server) keepsCase(name string) bool {
	lower := engines.Setting(strings.ToLower(name))
	return len(name) <= 3 && (slices.Contains(shortFlags[s.Engine], name) || engines.Builtin().Canonical(s.Engine, lower) == lower)
}

func (s Server) same(a, b string) bool { return s.Canonical(a) == s.Canonical(b) }

// shortFlags take one dash. llama.cpp's are those of llama-server --help.
var shortFlags = map[engines.Engine][]string{
	engines.VLLM: strings.Fields("q n r O tp pp dp dcp pcp ep cc sc ac asc dpl dpn dpr dpa dpp dpb dph dpe O0 O1 O2 O3"),
	engines.ATOM: {"tp", "dp"},
	engines.LlamaCpp: strings.Fields(`a b c C e j l m n r s t v
		Cb Cbd Cd Cr Crb Crd bs cb cl cmoe cmoed cpent cram ctk ctkd ctv ctvd ctxcp
		dev devd dio dr dt fa fitc fitt hf hfd hff hffv hfr hfrd hfrv hft hfv jf kvo kvu lcd lcs lv md mg mm mmu mu mv
		ncmoe ncmoed ndio ngl ngld nkvo no-kvu nocb np nr ot otd rea sm sp sps tb tbd td to ts ub`),
}

// Dashes returns what goes before a flag's name.
func (s Server) Dashes(name string) string {
	if head, _ := dotted.Split(name); slices.Contains(shortFlags[s.Engine], head) {
		return "-"
	}
	return "--"
}

var (
	flagWord  = regexp.MustCompile(`^(--?)([A-Za-z][\w.+-]*)(=|$)`)
	number    = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	modelName = regexp.MustCompile(`(?i)model|tokenizer|alias|^(m|a|hf|hfr|hf-repo)$`)
)

func isBoolean(text string) bool {
	return strings.EqualFold(text, tuner.On) || strings.EqualFold(text, tuner.Off)
}

// wordsOf splits a value into the words that follow its flag. Several numbers
// are several words, as is any value of a flag that has several now.
func wordsOf(value string, several bool) []string {
	fields := strings.Fields(value)
	if len(fields) > 1 && (several || !slices.ContainsFunc(fields, func(f string) bool { return !number.MatchString(f) })) {
		return fields
	}
	return []string{value}
}

// rewrite sets a scalar to text, as a number if it is one now.
func rewrite(n *yamlfile.Node, text string) error {
	if n.Kind() == yamlfile.Scalar && !n.IsString() {
		return n.Set(yamlfile.Auto(text))
	}
	return n.Set(yamlfile.String(text))
}

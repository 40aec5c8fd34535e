package render

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v3"

	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

var defaultComposeFile = regexp.MustCompile(`^(docker-)?compose\.ya?ml$`)

// Override returns the file that Compose lays over one by itself, or "".
func Override(tree fs.FS, name string) string {
	if !defaultComposeFile.MatchString(path.Base(name)) {
		return ""
	}
	for _, override := range []string{"compose.override.yml", "compose.override.yaml", "docker-compose.override.yml",
		"docker-compose.override.yaml"} {
		if _, err := fs.Stat(tree, path.Join(path.Dir(name), override)); err == nil {
			return path.Join(path.Dir(name), override)
		}
	}
	return ""
}

// silence keeps compose-go's warnings, which it gives to logrus, off the terminal.
var silence = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

// maxVariables bounds a file of variables, and each value in it.
const maxVariables = 128 << 10

// Variables reads a file of variables as Compose does. Its values may use those that are known.
func Variables(name string, data []byte, known map[string]string) (map[string]string, error) {
	silence()
	text, err := input.Text(name, data)
	if err != nil {
		return nil, err
	}
	// Each reference to an earlier line can double a value, so lines are measured before they are expanded.
	sizes := map[string]int{}
	for line := range strings.Lines(string(text)) {
		key, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		size := len(line)
		for _, m := range mention.FindAllStringSubmatch(line, -1) {
			size += sizes[m[1]] + len(known[m[1]])
		}
		key, _, _ = strings.Cut(key, ":")
		if sizes[strings.TrimSpace(key)] = size; max(size, len(text)) > maxVariables {
			return nil, &input.Error{File: name, Problem: fmt.Sprintf("it holds more than %d KiB", maxVariables>>10),
				Remedy: "shorten it"}
		}
	}
	variables, err := dotenv.ParseWithLookup(bytes.NewReader(text), types.Mapping(known).Resolve)
	if err != nil { // its words may quote a secret
		return nil, &input.Error{File: name, Problem: "Compose cannot read these variables",
			Remedy: "write NAME=value on each line, and close every quote"}
	}
	return variables, nil
}

var mention = regexp.MustCompile(`\$\{?(\w+)`)

func (in *inputs) addVariables(names []string, into, known map[string]string) error {
	for _, name := range names {
		data, err := in.add(name)
		if err != nil {
			return err
		}
		variables, err := Variables(name, data, known)
		if err != nil {
			return err
		}
		maps.Copy(into, variables)
	}
	return nil
}

func (in *inputs) compose(s Source) ([]byte, error) {
	silence()
	folder := path.Dir(s.Files[0])
	if override := Override(in.tree, s.Files[0]); override != "" && len(s.Files) == 1 {
		s.Files = []string{s.Files[0], override}
	}
	for _, name := range s.Files {
		if err := in.addProject(name, folder); err != nil {
			return nil, err
		}
	}
	if name := path.Join(folder, ".env"); s.EnvFiles == nil && in.isFile(name) {
		s.EnvFiles = []string{name}
	}
	variables := map[string]string{}
	if err := in.addVariables(s.EnvFiles, variables, variables); err != nil {
		return nil, err
	}
	text, err := in.staged(s, func(top string) ([]byte, error) { return loadProject(s, top, variables) })
	if err != nil {
		return nil, err
	}
	var project map[string]any
	if err := yaml.Unmarshal(text, &project); err != nil {
		return nil, err
	}
	services, _ := project["services"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(services)) {
		if service, ok := services[name].(map[string]any); ok {
			if err := in.resolveService(service, variables); err != nil {
				return nil, &input.Error{File: s.Name(), Problem: fmt.Sprintf("the service %s cannot be read (%v)", name, err),
					Remedy: "mend that"}
			}
		}
	}
	return spellProject(project)
}

// addProject adds a Compose file, after those that it extends or includes.
func (in *inputs) addProject(name, folder string) error {
	if _, seen := in.files[name]; seen {
		return nil
	}
	file, err := in.addYAML(name)
	if err != nil {
		return err
	}
	for _, doc := range file.Docs() {
		named := slices.Collect(Nodes(doc.Get("include")))
		for _, service := range doc.Get("services").Entries() {
			named = append(named, service.Get("extends", "file"))
		}
		for _, n := range named {
			if err := in.addIncluded(n, folder); err != nil {
				return err
			}
		}
	}
	if text, err := input.Text(name, in.files[name]); err == nil {
		in.files[name] = text
	}
	_, err = in.add(name)
	return err
}

func (in *inputs) addIncluded(n *yamlfile.Node, folder string) (err error) {
	name := path.Join(folder, n.Text())
	switch {
	case n.Text() == "":
		return nil
	case path.IsAbs(n.Text()) || strings.ContainsAny(n.Text(), "$~") || !in.isFile(name) && !in.isFolder(name):
		return n.Errorf("%s is not a file of the repository, and rendering fetches nothing; "+
			"commit it, and write its path out", n.Text())
	case n.Key() == "project_directory":
	case strings.Contains(n.Path(), "env_file"):
		return in.addVariables([]string{name}, map[string]string{}, nil)
	default:
		err = in.addProject(name, path.Dir(name))
		name = path.Dir(name)
	}
	if name = path.Join(name, ".env"); err == nil && in.isFile(name) && strings.HasPrefix(n.Path(), "include") {
		return in.addVariables([]string{name}, map[string]string{}, nil)
	}
	return err
}

// While a project is loaded, a variable that the repository does not set stands between two private characters.
const openUnset, closeUnset = "\ue000", "\ue001"

var unsetVariable = regexp.MustCompile(openUnset + `([^` + closeUnset + `]*)` + closeUnset)

// substitute is Compose's own, but keeps the variables that only the host can give.
func substitute(text string, lookup template.Mapping) (string, error) {
	return template.Substitute(text, func(name string) (string, bool) {
		if value, ok := lookup(name); ok {
			return value, true
		}
		if strings.Contains(text, "${"+name+":-}") && policies.IsSecret(name, "a value of the host's") {
			return openUnset + name + closeUnset, true
		}
		hasFallback := slices.ContainsFunc([]string{":-", "-", ":+", "+"}, func(operator string) bool {
			return strings.Contains(text, "${"+name+operator)
		})
		if hasFallback {
			return "", false
		}
		return openUnset + name + closeUnset, true
	})
}

var outside = regexp.MustCompile(`^/.*/nightjar-render-\d+(/up)*`)

// loadProject returns the merged project, with paths from the top of the repository as ./PATH.
func loadProject(s Source, top string, variables map[string]string) ([]byte, error) {
	details := types.ConfigDetails{WorkingDir: filepath.Join(top, path.Dir(s.Files[0])),
		Environment: maps.Clone(variables)}
	for _, name := range s.Files {
		details.ConfigFiles = append(details.ConfigFiles, types.ConfigFile{Filename: filepath.Join(top, name)})
	}
	project, err := loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		o.SetProjectName("project", true)
		o.SkipValidation = true // an unset variable is no valid number, and newer releases of Compose know more keys
		o.SkipNormalization = true
		o.Interpolate.Substitute = substitute
		o.Interpolate.TypeCastMapping = lenientCasts(o.Interpolate.TypeCastMapping)
	})
	if err != nil {
		return nil, refusal(unsetVariable.ReplaceAllString(err.Error(), "$${$1}"))
	}
	maps.DeleteFunc(project, func(key string, _ any) bool { return strings.HasPrefix(key, "x-") })
	return yaml.Marshal(mapText(project, func(text string) string {
		if rest, ok := strings.CutPrefix(text, top); ok {
			return "." + rest
		}
		return outside.ReplaceAllString(text, "..")
	}))
}

// lenientCasts lets an unset variable pass for a number, as in a published port.
func lenientCasts(casts map[tree.Path]interpolation.Cast) map[tree.Path]interpolation.Cast {
	casts = maps.Clone(casts)
	casts["services.*.ports.[]"] = func(text string) (any, error) {
		if unsetVariable.MatchString(text) {
			return "1", nil
		}
		return text, nil
	}
	for at, cast := range casts {
		casts[at] = func(text string) (any, error) {
			value, err := cast(text)
			if err != nil && unsetVariable.MatchString(text) {
				return text, nil
			}
			return value, err
		}
	}
	return casts
}

// resolveService splits a service's commands into words, and gathers its variables into one map.
func (in *inputs) resolveService(service map[string]any, variables map[string]string) error {
	part := maps.Clone(service)
	maps.DeleteFunc(part, func(key string, _ any) bool {
		return !slices.Contains([]string{"entrypoint", "command", "environment", "env_file"}, key)
	})
	var config types.ServiceConfig
	if err := loader.Transform(spellNumbers(part), &config); err != nil {
		return err
	}
	fromFiles := map[string]string{}
	for _, file := range config.EnvFiles {
		if name := path.Clean(file.Path); !in.isFile(name) {
			in.absent = append(in.absent, "the file "+path.Base(name))
		} else if err := in.addVariables([]string{name}, fromFiles, variables); err != nil {
			return err
		}
	}
	environment := map[string]any{}
	for name, value := range fromFiles {
		environment[name] = value
	}
	for name, value := range config.Environment.Resolve(types.Mapping(variables).Resolve) {
		if environment[name] = nil; value != nil {
			environment[name] = *value
		}
	}
	service["environment"] = environment
	for key, words := range map[string]types.ShellCommand{"entrypoint": config.Entrypoint, "command": config.Command} {
		if delete(service, key); words != nil {
			service[key] = []string(words)
		}
	}
	return nil
}

// spellNumbers spells the numbers in a service's commands as text, which compose-go takes for granted.
func spellNumbers(service map[string]any) map[string]any {
	for _, key := range []string{"entrypoint", "command"} {
		words, _ := service[key].([]any)
		for i, word := range words {
			words[i] = fmt.Sprint(word)
		}
	}
	return service
}

// spellProject writes a project in Compose's notation.
func spellProject(project map[string]any) ([]byte, error) {
	return yaml.Marshal(mapText(project, func(text string) string {
		return unsetVariable.ReplaceAllString(strings.ReplaceAll(text, "$", "$$"), "$${$1}")
	}))
}

// mapText changes each string of a decoded document.
func mapText(value any, change func(string) string) any {
	switch v := value.(type) {
	case string:
		return quoted(change(v))
	case []string:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = item
		}
		return mapText(items, change)
	case []any:
		for i, item := range v {
			v[i] = mapText(item, change)
		}
	case map[string]any:
		for key, entry := range v {
			v[key] = mapText(entry, change)
		}
	}
	return value
}

// quoted is text that is written on one line, which any text survives.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

package recipes_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"nightjar/internal/recipes/native"
	"nightjar/internal/test/testenv"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

var update = flag.Bool("update", false, "rewrite the manual's tables of keys")

func settingsSchema() *yamlfile.Schema { return yamlfile.SchemaOf("settings", policies.Default()) }

func page(t *testing.T, name string) (path, text string) {
	t.Helper()
	path = filepath.Join(testenv.Root(), "docs", name)
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, string(data)
}

// section returns the schema of a key's own keys, or nil, and what follows its name in theirs.
func section(s *yamlfile.Schema) (*yamlfile.Schema, string) {
	if len(s.AnyOf) > 0 && s.AnyOf[0].Items != nil && s.AnyOf[0].Items.Properties != nil {
		return s.AnyOf[0].Items, "[]."
	} else if s.Properties != nil {
		return s, "."
	}
	return nil, ""
}

func keyRows(t *testing.T, path string, s *yamlfile.Schema) string {
	if inner, joint := section(s); inner != nil {
		rows := ""
		for _, key := range inner.Order {
			rows += keyRows(t, path+joint+key, inner.Properties[key])
		}
		return rows
	}
	if s.Description == "" {
		t.Errorf("%s has no doc tag", path)
	}
	usual, meaning := "", strings.TrimSuffix(s.Description, ".")
	if list, ok := s.Default.([]string); ok {
		usual = "`" + strings.Join(list, "`, `") + "`"
	} else if s.Default != nil {
		usual = fmt.Sprint("`", s.Default, "`")
	}
	if s.Enum != nil {
		meaning += ". One of `" + strings.Join(s.Enum, "`, `") + "`"
	}
	return fmt.Sprintf("| `%s` | %s | %s |\n", path, usual, strings.NewReplacer("*", `\*`, "|", `\|`, "$", `\$`).Replace(meaning))
}

// keyTables lists the keys at the top, then each section.
func keyTables(t *testing.T, schema *yamlfile.Schema) string {
	const header = "\n| Key | Default | Meaning |\n|---|---|---|\n"
	top, sections := header, ""
	for _, key := range schema.Order {
		s := schema.Properties[key]
		if inner, _ := section(s); inner != nil {
			sections += "\n### " + key + "\n\n" + s.Description + "\n" + header + keyRows(t, key, s)
		} else {
			top += keyRows(t, key, s)
		}
	}
	return top + sections
}

func TestManualListsEveryKey(t *testing.T) {
	const mark = "-run TestManualListsEveryKey -update -->\n"
	for name, schema := range map[string]*yamlfile.Schema{"configuration.md": settingsSchema(), "recipes.md": native.Schema()} {
		path, text := page(t, name)
		prose, _, _ := strings.Cut(text, mark)
		switch want := prose + mark + keyTables(t, schema); {
		case text == want:
		case *update:
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		default:
			t.Errorf("docs/%s is out of date; run go test ./internal/recipes -run TestManualListsEveryKey -update", name)
		}
	}
}

// validator checks YAML against a schema as an editor would.
func validator(t *testing.T, schema *yamlfile.Schema) func(text string) error {
	t.Helper()
	data, _ := json.Marshal(schema)
	doc, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", doc); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		file, err := yamlfile.Parse("example", []byte(text))
		if err != nil {
			return err
		}
		value, _ := jsonschema.UnmarshalJSON(strings.NewReader(file.Root().JSON()))
		return compiled.Validate(value)
	}
}

func TestSchemasRefuseWhatNightjarDoes(t *testing.T) {
	settings, recipe := validator(t, settingsSchema()), validator(t, native.Schema())
	for _, text := range []string{"budgte: {}", "forge: {kind: gitlab}", "budget: {wall: soon}", "budget: {gpu_hours: -1}", "verdict: {min_gain: much}"} {
		if settings(text) == nil {
			t.Errorf("the settings' schema takes %s", text)
		}
	}
	for _, text := range []string{"engine: vlm", "workloads: [{isl: long}]", "source: {path: a}"} {
		if recipe(text) == nil {
			t.Errorf("the recipes' schema takes %s", text)
		}
	}
}

// An example names its file on its first line. One that does not is taken for
// settings if it starts with one of their keys.
var example = regexp.MustCompile("(?ms)^```yaml\n((?:# (\\S+\\.yaml)\n)?(\\w*).*?)^```")

func TestExamplesOfTheManualLoad(t *testing.T) {
	settings, recipe := validator(t, settingsSchema()), validator(t, native.Schema())
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	loaded := 0
	for _, path := range pages {
		_, text := page(t, filepath.Base(path))
		tree := fstest.MapFS{"traffic.jsonl": {Data: []byte(`{"prompt": "hello", "output_len": 8}`)}, "bench.sh": {}, "eval.sh": {}}
		for _, m := range example.FindAllStringSubmatch(text, -1) {
			block, name := m[1], m[2]
			var err error
			switch {
			case name == policies.FileName || name == "" && slices.Contains(settingsSchema().Order, m[3]):
				file := filepath.Join(t.TempDir(), policies.FileName)
				if err = os.WriteFile(file, []byte(block), 0o600); err == nil {
					_, err = policies.Load(file)
				}
				if loaded++; err == nil {
					err = settings(block)
				}
			case strings.HasPrefix(name, native.Folder+"/"):
				err = recipe(block)
				fallthrough
			case name != "":
				tree[name] = &fstest.MapFile{Data: []byte(block)}
			}
			if err != nil {
				t.Errorf("%s: %v\n%s", filepath.Base(path), err, block)
			}
		}
		repository, err := native.Format{}.Read(tree)
		for _, r := range repository.Recipes {
			if loaded++; err != nil || len(r.Problems) > 0 {
				t.Errorf("%s: %v, %q", filepath.Base(path), err, r.Problems)
			}
		}
	}
	if loaded < 7 {
		t.Errorf("only %d examples were found", loaded)
	}
}

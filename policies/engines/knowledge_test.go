package engines

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/input"
	"nightjar/policies"
)

func loadKnowledgeText(t *testing.T, text string) (Knowledge, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "site.YML"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(policies.Tuning{Knowledge: dir})
}

func knobValues(k Knowledge, engine Engine, name Setting) (values []Formula) {
	for _, knob := range k.Catalogues[engine].Knobs {
		if knob.Name.plain() == name {
			values = append(values, knob.Values...)
		}
	}
	return values
}

func TestTheManualsKnowledgeExtendsTheBuiltin(t *testing.T) {
	page, err := os.ReadFile("../../docs/tuning.md")
	if err != nil {
		t.Fatal(err)
	}
	example := string(regexp.MustCompile("(?s)```yaml\n(# knowledge/site.yaml.*?)```").FindSubmatch(page)[1])
	for _, text := range []string{example, "\ufeff" + strings.ReplaceAll(example, "\n", "\r\n"), strings.NewReplacer("name: max-num-seqs", "name: --Max_Num_Seqs", "engine: vllm", "engine: vLLM").Replace(example)} {
		k, err := loadKnowledgeText(t, text)
		if err != nil {
			t.Fatal(err)
		}
		_, forbidden := k.Marks(Forbidden, VLLM, "skip_layers", "2")
		_, stillForbidden := k.Marks(Forbidden, VLLM, "load-format", "dummy")
		if !slices.Equal(knobValues(k, VLLM, "max-num-seqs"), []Formula{"=conc", "512"}) || knobValues(k, VLLM, "block-size") != nil ||
			knobValues(k, VLLM, "kv-cache-dtype") == nil || k.Signatures[0].Name != "site-storage" || !forbidden || !stillForbidden {
			t.Errorf("got %+v", k.Catalogues[VLLM].Knobs)
		}
	}
	if knobValues(Builtin(), VLLM, "block-size") == nil {
		t.Error("the built-in catalogue was altered")
	}
}

func TestAKnobsValuesAreReadAsARecipesAre(t *testing.T) {
	for knob, want := range map[string][]Formula{
		`name: a-fraction, values: [85 %, "0,9"]`:           {"0.85", "0.9"},
		`name: a-size, values: [64; 128, "16,384", "1, 2"]`: {"64", "128", "16384", "1, 2"},
		`name: Enable-A, values: [Yes, FALSE]`:              {"true", "false"},
		`name: $ENABLE_A, values: [Yes]`:                    {"Yes"},
	} {
		k, err := loadKnowledgeText(t, "engine: vllm\nknobs: [{why: w, "+knob+"}]")
		if err != nil {
			t.Fatal(err)
		}
		if got := k.Catalogues[VLLM].Knobs[0]; !slices.Equal(got.Values, want) || got.Name == "Enable-A" {
			t.Errorf("%s: got %+v", knob, got)
		}
	}
}

func TestANewEngineIsOneFile(t *testing.T) {
	k, err := loadKnowledgeText(t, "engine: other/tgi\nknobs: [{name: max-batch-size, values: [32], why: batches more}]")
	if err != nil || len(k.Catalogues) != 6 || knobValues(k, "tgi", "max-batch-size") == nil {
		t.Errorf("got %d catalogues, %v", len(k.Catalogues), err)
	}
}

func TestBadKnowledgeNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"engine: vllm\nknobs: [{name: a, values: [1]}]":                         "why",
		"engine: vllm\nknobs: [{name: a-fraction, values: [0,8, 0,9], why: w}]": "one number or several",
		"\nengine: vlm": "vllm",
		"engine: vllm\nknobs: [{name: a, value: [1], why: w}]":          "values",
		"engine: vllm\nknobs: [{name: a, values: [=2*cnoc], why: w}]":   "conc",
		"engine: vllm\nrenames: [{old: a, from: soon}]":                 "neither a version nor a date",
		"\nsignatures: [{name: a, match: 'x(', class: infrastructure}]": "not a regular expression",
		"\nsignatures: [{name: a, match: '.*', class: infrastructure}]": "any log",
	} {
		if _, err := loadKnowledgeText(t, text); !input.IsError(err) || !strings.Contains(err.Error(), "site.YML:2") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if _, err := Load(policies.Tuning{Knowledge: filepath.Join(t.TempDir(), "gone")}); !input.IsError(err) {
		t.Errorf("for a missing file, got %v", err)
	}
}

// FuzzKnowledge checks that a file is refused with a message, or allows nothing that was forbidden.
func FuzzKnowledge(f *testing.F) {
	f.Add("engine: vllm\naliases: {s: seqs}\nknobs: [{name: seqs, values: ['=2*conc'], why: x}]\nrenames: [{old: a, new: b, from: 0.5.1 2026-05-01}]\n")
	f.Add("signatures: [{name: a, class: infrastructure, match: 'a+'}]\nrules: [{kind: forbidden, names: [a], why: x}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		k := Builtin()
		err := k.extend("k.yaml", fstest.MapFS{"k.yaml": {Data: []byte(text)}}.Open)
		if rules := Builtin().rules; err != nil && !input.IsError(err) || !reflect.DeepEqual(k.rules[:len(rules)], rules) {
			t.Errorf("error %v, rules %+v", err, k.rules)
		}
	})
}

// A change of a setting that is missing there would be taken to keep the server's GPUs.
func TestASizingListsEverySetting(t *testing.T) {
	var s Sizing
	var want []Setting
	for field, v := range reflect.ValueOf(&s).Elem().Fields() {
		name := Setting(field.Name)
		switch at := v.Addr().Interface().(type) {
		case *bool:
			continue
		case *Setting:
			*at = name
		case *[]Setting:
			*at = []Setting{name}
		case *map[Setting]Setting:
			*at = map[Setting]Setting{"Factors": name}
		case *map[Setting]string:
			*at = map[Setting]string{name: "on"}
		}
		want = append(want, name)
	}
	slices.Sort(want)
	if got := slices.Sorted(slices.Values(s.Settings())); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

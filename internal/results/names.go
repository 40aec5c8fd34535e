package results

import (
	"cmp"
	"regexp"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Names say what was measured. Those that a source does not state are empty.
type Names struct {
	Recipe    tuner.Key
	Model     string // a repository such as openai/gpt-oss-120b, or a path
	Family    string // the model's short name, such as dsr1
	Hardware  string
	Framework string
	Precision string
}

// NamesOf returns a recipe's names.
func NamesOf(r tuner.Recipe) Names {
	framework := r.Framework
	if framework == "" && r.Engine != engines.Other {
		framework = string(r.Engine)
	}
	return Names{r.Key, r.Model, r.Family, r.Hardware, framework, r.Precision}
}

// apiSpellings are the names that the API spells unlike the repository.
var apiSpellings = map[string]string{
	"gptoss": "gptoss120b", "dsv4pro": "dsv4", "kimik2.7": "kimik2.7-code",
	"sglang-disagg": "mori-sglang", "atom-disagg": "mooncake-atom", "trtllm": "trt", "dynamo-trtllm": "dynamo-trt",
	"nvfp4": "fp4", "mxfp4": "fp4", "vrnvl72": "vr200",
}

var precisionSuffix = regexp.MustCompile(`[-_](bf16|(nv|mx)?fp\d+|int\d+)(-.*)?$`)

// Canonical spells the names as the API does. Aliases come before the built-in
// spellings. It suits rows too, since stored ones may keep an old spelling.
func (n Names) Canonical(aliases map[string]string) Names {
	spell := func(name string, trim func(string) string) string {
		name = strings.ToLower(name)
		for _, form := range []string{name, trim(name)} {
			for from, to := range aliases {
				if strings.EqualFold(from, form) {
					return strings.ToLower(to)
				}
			}
		}
		return cmp.Or(apiSpellings[trim(name)], trim(name))
	}
	n.Family = spell(n.Family, func(s string) string { return precisionSuffix.ReplaceAllString(s, "") })
	n.Hardware = spell(n.Hardware, func(runner string) string {
		gpu, _, _ := strings.Cut(runner[strings.LastIndex(runner, ":")+1:], "-")
		return gpu
	})
	n.Framework = spell(n.Framework, strings.TrimSpace)
	n.Precision = spell(n.Precision, strings.TrimSpace)
	return n
}

// Agree reports whether two canonical sets of names can mean the same recipe:
// whether they are equal in every name that both have.
func (n Names) Agree(o Names) bool {
	same := func(a, b string) bool { return a == "" || b == "" || a == b }
	if n.Recipe != "" && o.Recipe != "" {
		return strings.EqualFold(string(n.Recipe), string(o.Recipe))
	}
	// A bare benchmark result names its model however the server did.
	if (n.Family == "" || o.Family == "") && n.Hardware != "" && o.Hardware != "" {
		if a, b := n.modelName(), o.modelName(); !strings.HasPrefix(a, b) && !strings.HasPrefix(b, a) {
			return false
		}
	}
	return same(n.Family, o.Family) && same(n.Hardware, o.Hardware) && same(n.Framework, o.Framework) && same(n.Precision, o.Precision)
}

func (n Names) modelName() string {
	model := strings.TrimRight(n.Model, "/")
	return strings.ToLower(model[strings.LastIndex(model, "/")+1:])
}

// String joins the names as a recipe's key does.
func (n Names) String() string {
	parts := strings.Fields(strings.Join([]string{cmp.Or(n.Family, n.modelName()), n.Precision, n.Hardware, n.Framework}, " "))
	return cmp.Or(string(n.Recipe), strings.Join(parts, "-"))
}

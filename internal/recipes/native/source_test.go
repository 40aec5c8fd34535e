package native_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/native"
	"nightjar/internal/shellword"
	"nightjar/tuner"
)

const (
	composeArgs = "args: services.llm.command"
	composeEnv  = "env: services.llm.environment"
	composeAll  = "image: services.llm.image, " + composeArgs + ", " + composeEnv
)

// service returns a Compose file whose service llm has these lines.
func service(lines string) string {
	return "# production\nservices:\n  llm:\n    " + strings.ReplaceAll(lines, "\n", "\n    ") + "\n    ports: [\"8000:8000\"]  # public\n"
}

var commandEdits = []struct {
	name, before string
	change       tuner.Change
	after        string
}{
	{"list", "\n  - --a\n  - \"1\" # tuned\n  - --b", set("a", "2"), "\n  - --a\n  - \"2\" # tuned\n  - --b"},
	{"list of numbers", "\n  - --a\n  - 1", set("a", "2"), "\n  - --a\n  - 2"},
	{"list, add", "\n  - --a\n  - \"1\"", set("b", "2"), "\n  - --a\n  - \"1\"\n  - --b\n  - \"2\""},
	{"list, remove", "\n  - --a\n  - \"1\"\n  # why\n  - --b", unset("a"), "\n  # why\n  - --b"},
	{"list, switch off", "\n  - --a\n  - --b", set("a", "false"), "\n  - --b"},
	{"list, switch gains a value", "\n  - --a\n  - --b", set("a", "auto"), "\n  - --a\n  - auto\n  - --b"},
	{"list, more values", "\n  - --sizes\n  - \"1\"\n  - \"2\"\n  - --b", set("sizes", "1 2 4"), "\n  - --sizes\n  - \"1\"\n  - \"2\"\n  - \"4\"\n  - --b"},
	{"joined", "\n  - --a=1", set("a", "2"), "\n  - --a=2"},
	{"joined, add", "\n  - --a=1", set("b", "x y"), "\n  - --a=1\n  - --b=x y"},
	{"joined, rename", "\n  - \"--a=1\"", rename("a", "b"), "\n  - \"--b=1\""},
	{"spelt-out switch", "\n  - --a=true", set("a", "false"), "\n  - --a=false"},
	{"flag and value in one item", "\n  - --a 1\n  - --b 2", tuner.Change{Set: pairs{"a": "3", "c": "4"}, Unset: []string{"b"}}, "\n  - --a 3\n  - --c 4"},
	{"brackets", ` ["--a", "1", "--b"]`, tuner.Change{Set: pairs{"a": "2", "c": "3"}, Unset: []string{"b"}}, ` ["--a", "2", "--c", "3"]`},
	{"given twice", " [--a, '1', --b, --a, '2']", set("a", "3"), " [--b, --a, '3']"},
	{"by another name", " -q awq --max_num_seqs 8", tuner.Change{Set: pairs{"quantization": "fp8", "max-num-seqs": "16"}}, " -q fp8 --max_num_seqs 16"},
	{"not by a prefix", " --max-num-seqs-x 1 --max-num-seqs 1", set("max-num-seqs", "2"), " --max-num-seqs-x 1 --max-num-seqs 2"},
	{"negative value", " --a -1 --b", set("a", "-2"), " --a -2 --b"},
	{"the opposite switch goes", " --no-enable-x --b", set("enable-x", "true"), " --b --enable-x"},
	{"the model stays after a value", " --a 1 Qwen/Qwen3-8B", unset("a"), " Qwen/Qwen3-8B"},
	{"the model stays after a switch", " --fast Qwen/Qwen3-8B --b", unset("fast"), " Qwen/Qwen3-8B --b"},
	{"program", " python3 -m vllm.entrypoints.openai.api_server --a 1", set("a", "2"), " python3 -m vllm.entrypoints.openai.api_server --a 2"},
	{"JSON in a plain string", " vllm serve m --a 1", set("j", `{"k": 1}`), ` 'vllm serve m --a 1 --j ''{"k": 1}'''`},
	{"JSON in a quoted string", ` "--j '{\"k\":1}' --a 1"`, set("j", `{"k":2}`), ` "--j '{\"k\":2}' --a 1"`},
	{"folded", " >\n  --a 1\n  --b 2", tuner.Change{Set: pairs{"a": "10", "c": "3"}}, " >\n  --a 10\n  --b 2\n  --c 3"},
	{"folded, remove first", " >-\n  --a 1\n  --b 2", unset("a"), " >-\n  --b 2"},
	{"folded, remove last", " >-\n  --a 1\n  --b 2", unset("b"), " >-\n  --a 1"},
	{"folded, remove a line's first", " >\n  --a 1\n  --b --c", unset("b"), " >\n  --a 1\n  --c"},
	{"literal", " |\n  vllm serve m\n    --a 1", set("b", "2"), " |\n  vllm serve m\n    --a 1\n    --b 2"},
	{"plain lines", "\n  --a 1\n  --b 2", set("c", "true"), "\n  --a 1\n  --b 2\n  --c"},
	{"shell script", "\n  - bash\n  - -c\n  - |\n    set -e\n    exec vllm serve m \\\n      --a 1 \\\n      --b 2 2>&1 | tee log", tuner.Change{Set: pairs{"c": "3"}, Unset: []string{"a"}},
		"\n  - bash\n  - -c\n  - |\n    set -e\n    exec vllm serve m \\\n      --b 2 \\\n      --c 3 2>&1 | tee log"},
	{"script within a string", ` sh -c "pip install -U x && vllm serve m --a 1"`, tuner.Change{Set: pairs{"a": "2", "j": `{"k":1}`}}, ` sh -c "pip install -U x && vllm serve m --a 2 --j '{\"k\":1}'"`},
	{"a default", " --a ${A:-1} --b", set("a", "2"), " --a ${A:-2} --b"},
	{"a variable without one", " [--a, '${A}']", set("a", "2"), " [--a, '2']"},
	{"more flags in a variable", " --a 1 ${EXTRA_ARGS}", set("a", "2"), " --a 2 ${EXTRA_ARGS}"},
	{"a dollar stays text", " [--a, x]", set("a", "$HOME"), " [--a, $$HOME]"},
	{"a command stays text", " --a x", set("a", "$(id); b"), " --a '$$(id); b'"},
	{"map", "\n  --a: 1", tuner.Change{Set: pairs{"a": "2", "b": "true"}}, "\n  --a: 2\n  --b: true"},
}

func TestEditCommand(t *testing.T) {
	for _, tt := range commandEdits {
		t.Run(tt.name, func(t *testing.T) {
			checkEdit(t, sourced(composeArgs, service("command:"+tt.before)), tt.change, deployFile, service("command:"+tt.after))
		})
	}
}

const manifest = `apiVersion: v1
kind: Service
metadata: {name: llm}
spec: {ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  template:
    spec:
      containers:
      - name: proxy
        image: envoy:1
      - name: server
        image: vllm/vllm-openai:v1
        command: [vllm, serve]
        args:
        - $(MODEL_ID)
        - --max-num-seqs
        - $(SEQS)
        env:
        - name: SEQS
          value: "64"
        - name: HF_TOKEN
          valueFrom: {secretKeyRef: {name: hf, key: token}}
`

func container(pick string) string {
	at := "spec.template.spec.containers" + pick
	return "image: '" + at + ".image', args: '" + at + ".args', env: '" + at + ".env'"
}

func TestEditDeployment(t *testing.T) {
	const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	image := func(ref string) tuner.Change { return tuner.Change{Image: ref} }
	for _, tt := range []struct {
		name, paths, before string
		change              tuner.Change
		old, text           string // the only bytes that differ
	}{
		{"image", composeAll, service(`image: "srv:1.0" # pinned`), image("srv:1.1"), "1.0", "1.1"},
		{"tag in a default", composeAll, service("image: srv:${TAG:-v1}"), image("srv:v2"), "v1", "v2"},
		{"first command", composeAll, service("image: srv:1"), set("a", "1"), "public\n", "public\n    command:\n      - --a\n      - \"1\"\n"},
		{"first variable", composeAll, service("image: srv:1"), env("A", "1"), "public\n", "public\n    environment:\n      A: \"1\"\n"},
		{"variable in a map", composeEnv, service("environment:\n  A: 0"), env("A", "1"), "A: 0", "A: 1"},
		{"variable in a list", composeEnv, service("environment:\n  - A=0\n  - HF_TOKEN"), tuner.Change{Env: pairs{"A": "x=1", "B": "$"}}, "A=0\n      - HF_TOKEN", "A=x=1\n      - HF_TOKEN\n      - B=$$"},
		{"variable removed", composeEnv, service("environment: [A=0, AB=1]"), tuner.Change{UnsetEnv: []string{"A"}}, "A=0, ", ""},
		{"merged command", composeArgs, "x-base: &base\n  command: [--a, '1']\n" + service("<<: *base"), set("a", "2"), "public\n", "public\n    command: [--a, '2']\n"},
		{"shared on purpose", composeArgs + ", shared: true", service("command: &c [--a, '1']") + "  twin: {command: *c}\n", set("a", "2"), "'1'", "'2'"},
		{"service with a dot", "args: services.llm.v2.command", "services:\n  llm.v2:\n    command: --a 1\n", set("a", "2"), "a 1", "a 2"},
		{"repository and tag", "image: image", "image:\n  repository: vllm/vllm-openai\n  tag: v0.9\n", image("vllm/vllm-openai:0.10"), "v0.9", `"0.10"`},
		{"a tag that the chart had picked", "image: image", "image:\n  repository: a/b\n", image("a/b:v2"), "a/b\n", "a/b\n  tag: v2\n"},
		{"path to the tag", "image: image.tag", "image:\n  repository: a/b\n  tag: 'v1'\n", image("a/b:v2@" + digest), "v1", "v2@" + digest},
		{"path to the repository", "image: m.0.repository", "m:\n- name: x\n  repository: a/b\n  tag: v1\n", image("a/c:v1"), "a/b", "a/c"},
		{"registry and digest", "image: image", "image: {registry: docker.io, repository: a/b, tag: v1, digest: ''}\n", image("a/b:v2@" + digest), "v1, digest: ''", "v2, digest: '" + digest + "'"},
		{"a stale digest goes", "image: image", "image: {repository: a/b, tag: v1, digest: '" + digest + "'}\n", image("a/b:v2"), "v1, digest: '" + digest, "v2, digest: '"},
		{"another registry", "image: image", "image: {registry: docker.io, repository: a/b, tag: v1}\n", image("ghcr.io/a/b:v1"), "docker", "ghcr"},
		{"empty extra flags", "args: extraArgs", "extraArgs: []\n", set("a", "1"), "[]", `[--a, "1"]`},
		{"manifest by index", container("[1]"), manifest, image("vllm/vllm-openai:v2"), "openai:v1", "openai:v2"},
		{"manifest by name", container("[name=server]"), manifest, set("max-num-seqs", "128"), "- $(SEQS)", `- "128"`},
		{"manifest's variable", container(".server"), manifest, env("B", "1"), "token}}\n", "token}}\n        - name: B\n          value: \"1\"\n"},
		{"script in args", "args: args", "args:\n- vllm serve $MODEL --a 1\n", set("b", "2"), "a 1", "a 1 --b 2"},
		{"named document", "args: args, document: B/two", "kind: A\nargs: [--a=1]\n---\nkind: B\nmetadata: {name: two}\nargs: [--a=2]\n", set("a", "3"), "a=2", "a=3"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			checkEdit(t, sourced(tt.paths, tt.before), tt.change, deployFile, strings.Replace(tt.before, tt.old, tt.text, 1))
		})
	}
}

func TestEditsThatWouldMisleadAreRefused(t *testing.T) {
	for _, tt := range []struct {
		all    files
		change tuner.Change
		want   string
	}{
		{sourced(composeArgs, service("command: --a 1")), env("A", "1"), "would not reach deploy/d.yaml"},
		{sourced(composeArgs, service("command: --a 1")), when("conc>4", set("a", "2")), "same flags at every load"},
		{sourced(composeArgs, service("command: &c --a 1")+"  twin: {command: *c}\n"), set("a", "2"), "line 6 uses this through an anchor"},
		{sourced(container("[1]"), manifest), env("HF_TOKEN", "x"), "from elsewhere in the cluster"},
		{sourced(container("[1]"), manifest), env("SEQS", "8"), "--max-num-seqs would not be as the change says"},
		{files{recipeFile: head + "args: {a: &n 1, b: *n}\n"}, set("a", "2"), "--b would not be as the change says"},
		{files{recipeFile: head}, when("conc>100", set("a", "2")), "holds at no point"},
		{files{recipeFile: head}, set("a\nb: 1", "2"), "not a flag's name"},
		{files{recipeFile: head + "gpu: 1\n"}, set("a", "2"), "r.yaml:6: gpu: unknown key"},
	} {
		if _, err := edited(tt.all, tt.change); !input.IsError(err) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: error %v, want %q", tt.change, err, tt.want)
		}
	}
}

func TestRecipesThatShareASource(t *testing.T) {
	all := sourced(composeAll, service("image: srv:1\ncommand: --a 1")+"  other: {image: 'srv:1', command: --a 1}\n")
	all["recipes/twin.yaml"] = all[recipeFile]
	all["recipes/other.yaml"] = strings.ReplaceAll(all[recipeFile], ".llm.", ".other.")
	for _, keys := range [][]tuner.Key{{"r"}, {"r", "twin"}} {
		edit, err := native.Format{}.Edit(treeOf(all), keys, set("b", "2"), seam.PullLink{})
		if err != nil || !slices.Equal(edit.Keys, []tuner.Key{"r", "twin"}) || strings.Count(string(edit.Files[deployFile]), "--b 2") != 1 {
			t.Errorf("%v: keys %v, %v\n%s", keys, edit.Keys, err, edit.Files[deployFile])
		}
	}
	recipes := readAll(t, all)
	if recipes[0].Siblings != nil || !slices.Equal(recipes[1].Siblings, []tuner.Key{"twin"}) {
		t.Errorf("siblings: %v and %v", recipes[0].Siblings, recipes[1].Siblings)
	}
}

func TestLaunchOfADeployment(t *testing.T) {
	all := sourced(composeAll, service(`image: vllm/vllm-openai:${TAG}
command: >
  vllm serve Qwen/Qwen3-8B --host 0.0.0.0 --port=8000 --api-key hunter2
  --served-model-name prod --a=${A:-1} --b ${B} --price $$5 --j '{"k": 1}' ${EXTRA_ARGS}
environment:
  - CUDA_VISIBLE_DEVICES=0,1
  - HF_TOKEN=${HF_TOKEN:-}
  - FROM_HOST
  - ABSENT
  - MODE=${MODE:-fast}`))
	all["deploy/.env"] = "# versions\r\nexport TAG=\"v7\" # current\r\n"
	r := read(t, all)
	if _, leaked := r.Settings.Args["api-key"]; leaked || r.Image != "vllm/vllm-openai:v7" || r.Settings.Args["port"] != "8000" {
		t.Errorf("read %q, %v", r.Image, r.Settings)
	}
	recipe, err := native.Load(treeOf(all), "r")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := recipe.At(r.Points[0].ID(), nil); err == nil || !strings.Contains(err.Error(), "variable B has no value") {
		t.Errorf("without B: %v", err)
	}
	host := pairs{"A": "9", "B": "2", "HF_TOKEN": "t", "FROM_HOST": "h", "MODE": "slow", "EXTRA_ARGS": "--x 1"}
	got, err := recipe.At(r.Points[0].ID(), func(name string) string { return host[name] })
	if err != nil {
		t.Fatal(err)
	}
	if want := `--served-model-name prod --a 1 --b 2 --price '$5' --j '{"k": 1}' --x 1`; shellword.Quote(got.Args...) != want || got.ServedModel != "prod" {
		t.Errorf("args %s, served as %q", shellword.Quote(got.Args...), got.ServedModel)
	}
	if want := (pairs{"HF_TOKEN": "t", "FROM_HOST": "h", "MODE": "fast"}); !maps.Equal(got.Env, want) {
		t.Errorf("env %v", got.Env)
	}
}

// Whatever a value holds, the server gets it as one argument.
func TestValuesStayText(t *testing.T) {
	texts := rapid.StringOfN(rapid.RuneFrom([]rune("ab1 '\"\\$`{}[]()#:,;&|*=-é")), 1, 12, -1)
	rapid.Check(t, func(rt *rapid.T) {
		all := sourced(composeArgs, service("command:"+rapid.SampledFrom(commandEdits).Draw(rt, "form").before))
		value := "v" + texts.Draw(rt, "value")
		after, err := edited(all, set("added", value))
		if err != nil {
			rt.Fatal(err)
		}
		recipe, err := native.Load(treeOf(after), "r")
		if err != nil {
			rt.Fatal(err)
		}
		setup, err := recipe.At(readAll(t, after)[0].Points[0].ID(), func(name string) string { return pairs{"A": "1"}[name] })
		if n := len(setup.Args); err != nil || !slices.Equal(setup.Args[n-2:], []string{"--added", value}) {
			rt.Fatalf("%q, %v\n%s", setup.Args, err, after[deployFile])
		}
	})
}

// Whatever the form of a command, a run of changes leaves the flags that a
// plain map would hold, and every byte outside the command.
func TestChangesAgreeWithAMap(t *testing.T) {
	names := rapid.SampledFrom([]string{"b", "c", "sizes", "added"})
	values := rapid.SampledFrom([]string{"1", "-2", "0.90", "1 2 4", "x y", `{"k": [1]}`, tuner.On})
	rapid.Check(t, func(rt *rapid.T) {
		all := sourced(composeArgs, service("command:"+rapid.SampledFrom(commandEdits).Draw(rt, "form").before))
		want := read(t, all).Settings.Args
		for range 3 {
			name := names.Draw(rt, "name")
			c := unset(name)
			if delete(want, name); rapid.Bool().Draw(rt, "set") {
				want[name] = values.Draw(rt, "value")
				c = set(name, want[name])
			}
			after, err := edited(all, c)
			if err != nil {
				rt.Fatalf("%s: %v\n%s", c, err, all[deployFile])
			}
			all = after
			before, rest, _ := strings.Cut(service("command:"), "command:")
			if got := read(t, all).Settings.Args; !maps.Equal(got, want) || !strings.HasPrefix(all[deployFile], before) || !strings.HasSuffix(all[deployFile], rest) {
				rt.Fatalf("after %s: %v, want %v\n%s", c, got, want, all[deployFile])
			}
		}
	})
}

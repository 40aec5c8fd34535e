package native_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/recipes/native"
	"nightjar/internal/shellword"
	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

// rendered returns a repository whose recipe has this source. The rest are names and texts.
func rendered(source string, texts ...string) files {
	return with(files{recipeFile: workloads + "source: {" + source + "}\n"}, texts...)
}

func with(all files, texts ...string) files {
	all = maps.Clone(all)
	for i := 0; i < len(texts); i += 2 {
		all[texts[i]] = texts[i+1]
	}
	return all
}

const image = "vllm/vllm-openai:v1"

var bump = tuner.Change{Image: "vllm/vllm-openai:v2"}

// pod returns a Deployment whose container has these lines.
func pod(name, lines string) string {
	return "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: " + name + "}\nspec:\n  template:\n    metadata: {labels: {app: llm}}\n" +
		"    spec:\n      containers:\n      - name: llm\n        " + strings.ReplaceAll(lines, "\n", "\n        ") + "\n"
}

// edit is a change, and for each file that it touches: its name, a text, and what takes its place.
type edit struct {
	change tuner.Change
	want   []string
}

func edits(change tuner.Change, want ...string) edit { return edit{change, want} }

func checkEdits(t *testing.T, all files, cases ...edit) {
	t.Helper()
	for _, c := range cases {
		want := maps.Clone(all)
		for i := 0; i < len(c.want); i += 3 {
			want[c.want[i]] = strings.ReplaceAll(want[c.want[i]], c.want[i+1], c.want[i+2])
		}
		got, err := edited(all, c.change)
		if err != nil {
			t.Errorf("%s: %v", c.change, err)
			continue
		}
		for name := range got {
			if got[name] != want[name] {
				t.Errorf("%s: %s is\n%s\nwant\n%s", c.change, name, got[name], want[name])
			}
		}
	}
}

func checkRefused(t *testing.T, all files, c tuner.Change, want string) {
	t.Helper()
	if _, err := edited(all, c); !input.IsError(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: error %v, want %q", c, err, want)
	}
}

// started runs the recipe's launch with a vllm that prints its arguments.
func started(t *testing.T, all files) string {
	t.Helper()
	recipe, err := native.Load(treeOf(all), "r")
	if err != nil {
		t.Fatal(err)
	}
	setup, err := recipe.At(read(t, all).Points[0].ID(), nil)
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "vllm"), []byte("#!/bin/sh\necho \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", recipe.Serve+" "+shellword.Quote(setup.Args...))
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "PORT=1", "MODEL=" + recipe.Model}
	for name, value := range setup.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestComposeIsMergedAndEditedWhereItWins(t *testing.T) {
	all := rendered("file: compose.yaml",
		"common.yaml", "services:\n  base:\n    image: vllm/vllm-openai:${TAG}\n    environment: {A: common}\n",
		"compose.yaml", "services:\n  llm:\n    extends: {file: common.yaml, service: base}\n    command: --model a/b --x 1\n"+
			"    env_file: [llm.env, absent.env]\n    ports: ['${PORT}:8000']\n",
		"compose.override.yaml", "services:\n  llm:\n    command: --model a/b --x 2 --y ${Y} -tp 2 ${FAST:---fast}\n",
		".env", "TAG=v1\nY=\"7\" # ours\n", "llm.env", "B=file\n")
	if r := read(t, all); r.Image != image || r.Points[0].GPUs() != 2 || !maps.Equal(r.Settings.Env, pairs{"A": "common", "B": "file"}) {
		t.Errorf("read %+v", r)
	}
	if got := started(t, all); got != "serve a/b --port 1 --x 2 --y 7 -tp 2 --fast" {
		t.Errorf("started %s", got)
	}
	checkEdits(t, all,
		edits(set("x", "3"), "compose.override.yaml", "--x 2", "--x 3"),
		edits(set("y", "8"), ".env", `"7"`, `"8"`),
		edits(set("z", "1"), "compose.override.yaml", "fast}", "fast} --z 1"),
		edits(unset("y"), "compose.override.yaml", " --y ${Y}", ""),
		edits(bump, ".env", "v1", "v2"),
		edits(env("A", "own"), "common.yaml", "A: common", "A: own"),
		edits(env("B", "own"), "llm.env", "file", "own"))

	// A recipe of paths sees the override too.
	all[recipeFile] = head + "source: {file: compose.yaml, args: services.llm.command}\n"
	checkEdits(t, all, edits(set("x", "3"), "compose.override.yaml", "--x 2", "--x 3"))
}

func TestAnEntryPointIsLaunchedAsItIs(t *testing.T) {
	branches := "entrypoint:\n- sh\n- -c\n- |\n  if [ $$MODE = safe ]; then\n    exec vllm serve --safe \"$$@\"\n  else\n" +
		"    exec vllm serve --bold \"$$@\"\n  fi\n- --\nenvironment: {MODE: safe}\ncommand: [a/b, --x, '1']"
	for lines, want := range map[string]string{
		"entrypoint: [vllm, serve, -tp, '2']\ncommand: [--model, a/b, --port, 80]":                                                "serve --port 1 -tp 2 --model a/b",
		"entrypoint: sh -c\ncommand: ['N=4; vllm serve a/b --port 80 --api-key=k --x $$N']":                                       "serve a/b --x 4 --port 1",
		"entrypoint: [bash, -c, 'for a in \"$$@\"; do A+=(\"$$a\"); done; vllm serve \"$${A[@]}\"', --]\ncommand: [--model, a/b]": "serve --port 1 --model a/b",
		branches: "serve --safe --port 1 a/b --x 1",
	} {
		if got := started(t, rendered("file: c.yaml", "c.yaml", service("image: "+image+"\n"+lines))); got != want {
			t.Errorf("started %s, want %s", got, want)
		}
	}
	all := rendered("file: c.yaml", "c.yaml", service("image: "+image+"\n"+branches))
	checkEdits(t, all, edits(set("y", "true"), "c.yaml", "'1']", "'1', --y]"))
	checkRefused(t, all, unset("bold"), "starts the server in 2 ways")
}

func TestFlagsInAnArrayAreRead(t *testing.T) {
	all := rendered("file: c.yaml", "c.yaml", service("image: "+image+"\nentrypoint:\n- bash\n- -c\n- |\n"+
		"  ARGS=(\n    --port 80\n    --model a/b\n    -tp ${TP:-2}\n    --x 1\n  )\n  exec vllm serve \"$${ARGS[@]}\""))
	if got := started(t, all); !strings.HasPrefix(got, "serve --model a/b -tp 2 --x 1 --port 1") || read(t, all).Points[0].GPUs() != 2 {
		t.Errorf("started %s", got)
	}
	checkEdits(t, all, edits(set("x", "2"), "c.yaml", "--x 1", "--x 2"), edits(unset("x"), "c.yaml", "        --x 1\n", ""))
}

func TestAStartScriptIsASource(t *testing.T) {
	all := rendered("file: start.sh", "start.sh", "#!/bin/sh\nTP=2\nSEQS=${SEQS:-8}\nvllm serve a/b \\\n  -tp $TP \\\n  --max-num-seqs $SEQS \\\n  --port 80\n")
	if got := started(t, all); got != "serve a/b -tp 2 --max-num-seqs 8 --port 1" || read(t, all).Points[0].GPUs() != 2 {
		t.Errorf("started %s", got)
	}
	checkEdits(t, all,
		edits(set("max-num-seqs", "16"), "start.sh", ":-8", ":-16"),
		edits(set("x", "1"), "start.sh", "80\n", "80 \\\n  --x 1\n"))
}

func TestAMountedScriptIsReadAndEdited(t *testing.T) {
	const script = "#!/bin/sh\nN=$(echo 1)\nexec vllm serve \"$@\" -tp 2 --x 8 --port 80\n"
	check := func(all files, holder string) {
		t.Helper()
		if got := started(t, all); got != "serve --port 1 --model a/b --x 64 -tp 2 --x 8" || read(t, all).Points[0].GPUs() != 2 {
			t.Errorf("started %s", got)
		}
		checkEdits(t, all, edits(unset("tp"), holder, " -tp 2", "", recipeFile, "[4, 64]", "[2, 32]"))
		if after, err := edited(all, set("x", "9")); err != nil || !strings.HasSuffix(started(t, after), "--x 9") {
			t.Errorf("%v:\n%s", err, after[holder])
		}
	}
	check(rendered("file: c.yaml", "start.sh", script, "c.yaml", service("image: "+image+
		"\nentrypoint: [sh, /start.sh]\ncommand: --model a/b --x 64\nvolumes: ['./start.sh:/start.sh']")), "start.sh")
	check(rendered("file: k.yaml", "k.yaml", pod("llm", "image: "+image+"\ncommand: [/s/start.sh]\n"+
		"args: [--model, a/b, --x, '64']\nvolumeMounts: [{name: s, mountPath: /s}]")+
		"      volumes: [{name: s, configMap: {name: s}}]\n---\nkind: ConfigMap\nmetadata: {name: s}\ndata:\n  start.sh: |\n"+
		"    "+strings.ReplaceAll(strings.TrimSpace(script), "\n", "\n    ")+"\n"), "k.yaml")
}

func TestTheItemsOfAListAreObjects(t *testing.T) {
	item := func(name string) string {
		return "- " + strings.ReplaceAll(pod(name, "image: "+image+"\nargs: [a/"+name+"]"), "\n", "\n  ") + "\n"
	}
	all := rendered("file: k.yaml, workload: Deployment/c", "k.yaml", "kind: List\nitems:\n"+item("b")+item("c"))
	checkEdits(t, all, edits(set("x", "true"), "k.yaml", "[a/c]", "[a/c, --x]"))
}

func TestAnEditThatReachesAnotherServerIsRefused(t *testing.T) {
	all := rendered("file: c.yaml, workload: llm", "c.yaml", service("image: "+image+"\ncommand: &c [a/b, --x, '1']")+"  twin: {image: '"+image+"', command: *c}\n")
	checkRefused(t, all, set("x", "2"), "would also change --x of twin")
	checkEdits(t, with(all, recipeFile, workloads+"source: {file: c.yaml, workload: llm, shared: true}\n"), edits(set("x", "2"), "c.yaml", "'1'", "'2'"))
}

func TestAPodIsReadWithItsConfigMaps(t *testing.T) {
	all := rendered("file: k.yaml", "k.yaml", pod("llm", "image: "+image+`
args: [a/b, --config, /etc/llm/c.yaml, --x, $(X)]
envFrom: [{configMapRef: {name: vars}}]
resources: {limits: {nvidia.com/gpu: 2}}
volumeMounts: [{name: c, mountPath: /etc/llm}]`)+`      volumes: [{name: c, configMap: {name: conf}}]
      nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4}
---
kind: ConfigMap
metadata: {name: vars}
data: {X: "5", A: b}
---
kind: ConfigMap
metadata: {name: conf}
data:
  c.yaml: |
    tensor-parallel-size: 2
    enforce-eager: true
`)
	if r := read(t, all); r.Hardware != "l4" || r.Points[0].GPUs() != 2 || r.Settings.Args["enforce-eager"] != tuner.On {
		t.Errorf("read %+v", r)
	}
	r, err := native.Load(treeOf(all), "r")
	if err != nil || !json.Valid(r.Pod.Spec) || r.Pod.Container != "llm" || r.Pod.Labels["app"] != "llm" || r.Pod.ConfigMaps["vars"]["X"] != "5" ||
		r.Mounts[0].Target != "/etc/llm/c.yaml" {
		t.Errorf("loaded %+v, %v", r, err)
	}
	checkEdits(t, all,
		edits(unset("enforce-eager"), "k.yaml", "    enforce-eager: true\n", ""),
		edits(env("A", "c"), "k.yaml", "A: b", "A: c"),
		edits(set("x", "6"), "k.yaml", `"5"`, `"6"`),
		edits(set("tensor-parallel-size", "4"), "k.yaml", "size: 2", "size: 4", "k.yaml", "gpu: 2", "gpu: 4", recipeFile, "[4, 64]", "[8, 128]"))
}

func TestEveryRankAndRoleGetsWhatItMustShare(t *testing.T) {
	rank := func(n string) string {
		return "      spec:\n        containers:\n        - {name: llm, image: '" + image + "', args: [a/b, --nnodes, '2', --node-rank, '" + n + "']}\n"
	}
	ranks := rendered("file: k.yaml", "k.yaml", "kind: LeaderWorkerSet\nmetadata: {name: llm}\nspec:\n  leaderWorkerTemplate:\n    size: 2\n"+
		"    leaderTemplate:\n"+rank("0")+"    workerTemplate:\n"+rank("1"))
	checkEdits(t, ranks, edits(bump, "k.yaml", ":v1", ":v2"), edits(set("x", "true"), "k.yaml", "']}", "', --x]}"))

	ray := with(ranks, "k.yaml", strings.Replace(ranks["k.yaml"], "args: [a/b, --nnodes, '2', --node-rank, '1']", "command: [ray, start]", 1))
	checkEdits(t, ray, edits(env("A", "b"), "k.yaml", "]}", "], env: [{name: A, value: b}]}"), edits(set("x", "true"), "k.yaml", "']}", "', --x]}"))

	role := func(name, image, args string) string {
		return "    " + name + ":\n      extraPodSpec:\n        mainContainer:\n          image: dynamo/" + image + ":1\n" + args
	}
	const worker = "          command: [python3, -m, dynamo.vllm]\n          args: [--model, a/b, --block-size, '16'"
	roles := rendered("file: k.yaml, container: Decode", "k.yaml", "kind: DynamoGraphDeployment\nmetadata: {name: llm}\nspec:\n  services:\n"+
		role("Frontend", "frontend", "")+role("Prefill", "runtime", worker+", --is-prefill-worker]\n")+role("Decode", "runtime", worker+"]\n"))
	checkEdits(t, roles,
		edits(tuner.Change{Image: "dynamo/runtime:2"}, "k.yaml", ":1", ":2"),
		edits(set("block-size", "32"), "k.yaml", "16", "32"),
		edits(set("x", "true"), "k.yaml", "'16']", "'16', --x]"))
}

func TestDevicesFollowTheFlagsOrTheEditIsRefused(t *testing.T) {
	dynamo := rendered("file: k.yaml", "k.yaml", "kind: DynamoGraphDeployment\nspec:\n  services:\n    w:\n      resources: {limits: {gpu: 2}}\n"+
		"      extraPodSpec: {mainContainer: {image: i, command: [python3, -m, dynamo.vllm, --model, a/b, -tp, '2']}}\n")
	if after, err := edited(dynamo, set("tp", "4")); err != nil || !strings.Contains(after["k.yaml"], "gpu: 4") {
		t.Errorf("%v:\n%s", err, after["k.yaml"])
	}
	for _, resources := range []string{"{claims: [{name: two}]}", "{limits: {habana.ai/gaudi: 2}}"} {
		all := rendered("file: k.yaml", "k.yaml", pod("llm", "image: "+image+"\nargs: [a/b, -tp, '2']\nresources: "+resources))
		checkRefused(t, all, set("tp", "1"), "from 2 to 1")
		checkEdits(t, all, edits(set("x", "true"), "k.yaml", "'2']", "'2', --x]"))
	}
}

func TestKServesAdditionalFlags(t *testing.T) {
	all := rendered("file: k.yaml", "k.yaml", "kind: LLMInferenceService\nmetadata: {name: llm}\nspec:\n  model: {uri: 'hf://a/b'}\n"+
		"  template:\n    containers:\n    - name: main\n      env:\n      - name: VLLM_ADDITIONAL_ARGS\n        value: --x 1\n")
	checkEdits(t, all, edits(set("x", "2"), "k.yaml", "x 1", "x 2"), edits(set("y", "2"), "k.yaml", "x 1", "x 1 --y 2"))
}

func TestAStandInIsNotRunnable(t *testing.T) {
	deployed := func(lines string) files {
		return rendered("file: k.yaml", "k.yaml", pod("llm", "image: "+image+"\n"+lines))
	}
	for want, all := range map[string]files{
		"embeddings":        deployed("args: [a/b, --runner, pooling]"),
		"or scores":         {recipeFile: workloads + "serve: llama-server -m m.gguf --embeddings\n"},
		"several nodes":     deployed("args: [a/b, --nnodes, '2']"),
		"take 16 GPUs":      deployed("args: [a/b, -tp, '8', -pp, '2']\nresources: {limits: {nvidia.com/gpu: 8}}"),
		"the prefill half":  deployed(`args: [a/b, --kv-transfer-config, '{"kv_role": "kv_producer"}']`),
		"worker of Dynamo":  deployed("command: [python3, -m, dynamo.vllm, --model, a/b]"),
		"shares a KV cache": deployed("args: [a/b]\nenv: [{name: LMCACHE_REMOTE_URL, value: 'lm://cache'}]"),
		"KV cache with": rendered("file: c.yaml", "l.yaml", "remote_url: 'lm://cache'", "c.yaml", service("image: "+image+
			"\ncommand: [a/b]\nenvironment: {LMCACHE_CONFIG_FILE: /l.yaml}\nvolumes: ['./l.yaml:/l.yaml']")),
		"other servers":   deployed("command: [sglang, serve, --model-path, a/b, --hicache-storage-backend, mooncake]"),
		"launch has one":  deployed("args: [a/b, -dp, '4', --data-parallel-size-local, '2']"),
		"asks for text":   deployed("command: [llama-server, -m, m.gguf]\nenv: [{name: LLAMA_ARG_EMBEDDINGS, value: '1'}]"),
		"by their places": deployed("command: [sh, -c, 'N=${1:-2}; vllm serve a/b --x $N']"),
		"makes up the pod": rendered("file: k.yaml", "k.yaml",
			"kind: InferenceService\nmetadata: {name: llm}\nspec: {predictor: {model: {runtime: vllm, storageUri: 'hf://a/b'}}}\n"),
	} {
		if r := readAll(t, all)[0]; r.Runnable() || !r.Editable || !strings.Contains(r.Problems[0], want) || !strings.Contains(r.Problems[0], "script") {
			t.Errorf("problems %q, want %q", r.Problems, want)
		}
	}
	scripted := deployed("args: [a/b, --nnodes, '2']")
	scripted[recipeFile] += "script: helm-and-bench\n"
	read(t, scripted)
}

func TestAnEnginesConfigurationFile(t *testing.T) {
	all := files{recipeFile: head + "args: {config: c.yaml, seed: 1}\n", "c.yaml": "tensor-parallel-size: 4\nenforce-eager: true\nseed: 2\nx: 1\n"}
	if r := read(t, all); r.Points[0].GPUs() != 4 || r.Settings.Args["seed"] != "1" || started(t, all) != "serve Qwen/Qwen3-8B --port 1 --config c.yaml --seed 1" {
		t.Errorf("read %+v", r)
	}
	checkEdits(t, all,
		edits(unset("enforce-eager"), "c.yaml", "enforce-eager: true\n", ""),
		edits(set("x", "2"), "c.yaml", "x: 1", "x: 2"),
		edits(set("seed", "3"), recipeFile, "seed: 1", "seed: 3"))

	// TensorRT-LLM's file wins over its flags.
	all = files{
		recipeFile: workloads + "serve: mpirun -n 1 --oversubscribe trtllm-serve m\nargs: {extra_llm_api_options: c.yaml, max_batch_size: 1}\n",
		"c.yaml":   "max_batch_size: 8\nkv_cache_config:\n  dtype: auto\n",
	}
	if r := read(t, all); r.Settings.Args["max_batch_size"] != "8" || r.Settings.Args["kv_cache_config.dtype"] != "auto" {
		t.Errorf("read %+v", r.Settings)
	}
	checkEdits(t, all,
		edits(set("kv_cache_config.dtype", "fp8"), "c.yaml", "auto", "fp8"),
		edits(set("stream_interval", "4"), "c.yaml", "auto\n", "auto\nstream_interval: 4\n"),
		edits(set("max_batch_size", "16"), "c.yaml", "8", "16", recipeFile, ", max_batch_size: 1", ""))
}

func TestOverlays(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	const own = "prod/kustomization.yaml"
	all := rendered("kustomize: prod",
		"base/llm.yaml", pod("llm", "image: vllm/vllm-openai:v0\nargs: [a/b, --x, '1']\nenvFrom: [{configMapRef: {name: vars}}]"),
		"base/kustomization.yaml", "resources: [llm.yaml]\n",
		own, "resources: [../base]\nnamePrefix: prod-\nimages: [{name: vllm/vllm-openai, newTag: v1}]\nconfigMapGenerator: [{name: vars, literals: [A=1]}]\n")
	checkEdits(t, all, edits(bump, own, "v1", "v2"), edits(env("A", "2"), own, "A=1", "A=2"), edits(set("x", "2"), "base/llm.yaml", "'1'", "'2'"))

	// A base that another overlay uses stays as it is.
	all["dev/kustomization.yaml"] = "resources: [../base]\n"
	unpinned := with(all, own, "resources:\n- ../base\n")
	checkEdits(t, unpinned, edits(bump, own, "base\n", "base\nimages:\n  - name: vllm/vllm-openai\n    newTag: v2\n"))
	after := all
	for _, c := range []tuner.Change{set("x", "2"), set("x", "3"), set("y", "4")} {
		var err error
		if after, err = edited(after, c); err != nil {
			t.Fatal(err)
		}
	}
	if got := started(t, after); got != "serve a/b --port 1 --x 3 --y 4" || after["base/llm.yaml"] != all["base/llm.yaml"] || strings.Count(after[own], "patch: |") != 2 {
		t.Errorf("started %s, from\n%s", got, after[own])
	}
}

const chartTemplate = `image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
args:
- {{ .Values.model }}
- --written=1
{{- with .Values.engine }}
- --max-num-seqs={{ .maxNumSeqs }}
{{- if .enforceEager }}
- --enforce-eager
{{- end }}
{{- if .dtype }}
- --dtype={{ .dtype }}
- --surprise
{{- end }}
{{- range .extraArgs }}
- {{ . | quote }}
{{- end }}
{{- end }}`

func chart(source string) files {
	return rendered(source,
		"chart/Chart.yaml", "apiVersion: v2\nname: llm\nversion: 0.1.0\nappVersion: v1\ndependencies: [{name: db, version: 1.0.0, repository: 'oci://db'}]\n",
		"chart/values.yaml", "image:\n  repository: vllm/vllm-openai\nmodel: a/b\nengine:\n  maxNumSeqs: 8\n  enforceEager: true\n",
		"chart/templates/llm.yaml", pod("llm", chartTemplate),
		"chart/templates/secret.yaml", "kind: Secret\napiVersion: v1\nmetadata: {name: s}\nstringData: {key: {{ randAlphaNum 8 }} }\n",
		"prod.yaml", "model: a/large\n")
}

func TestCharts(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	const values = "chart/values.yaml"
	checkEdits(t, chart("chart: chart"),
		edits(bump, values, "openai\n", "openai\n  tag: v2\n"),
		edits(set("max-num-seqs", "16"), values, "8", "16"),
		edits(unset("enforce-eager"), values, "true", "false"),
		edits(set("y", "true"), values, "true\n", "true\n  extraArgs:\n    - --y\n"),
		edits(set("written", "2"), "chart/templates/llm.yaml", "written=1", "written=2"))

	all := chart("chart: chart, values: prod.yaml")
	if r := read(t, all); r.Model != "a/large" || r.Image != image || r.Fingerprint == read(t, chart("chart: chart")).Fingerprint {
		t.Errorf("read %+v", r)
	}
	checkEdits(t, all,
		edits(set("max-num-seqs", "16"), "prod.yaml", "large\n", "large\nengine:\n  maxNumSeqs: 16\n"),
		edits(set("dtype", "half"), "prod.yaml", "large\n", "large\nengine:\n  extraArgs:\n    - --dtype\n    - half\n"))
	checkRefused(t, with(all, "prod.yaml", "engine: {dtype: half}\n"), unset("dtype"), "would also change --surprise")
	checkRefused(t, all, unset("written"), "no edit of its files")

	all["recipes/plain.yaml"] = workloads + "source: {chart: chart}\n"
	got, err := native.Format{}.Edit(treeOf(all), []tuner.Key{"plain"}, set("max-num-seqs", "16"), seam.PullLink{})
	if err != nil || !slices.Equal(got.Keys, []tuner.Key{"plain", "r"}) {
		t.Errorf("an edit of the chart's own values affects %v, %v", got.Keys, err)
	}
}

func TestATagThatBecomesALabelIsNotPinned(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	for label, tagOnly := range map[string]bool{"{{ .Values.image.tag }}": true, "v1": false} {
		all := rendered("chart: c", "c/Chart.yaml", "{apiVersion: v2, name: llm, version: 1.0.0}",
			"c/values.yaml", "image: {repository: vllm/vllm-openai, tag: v1}\n", "c/templates/llm.yaml",
			strings.Replace(pod("llm", "image: '{{ .Values.image.repository }}:{{ .Values.image.tag }}'\nargs: [a/b]"),
				"app: llm", "version: '"+label+"'", 1))
		if read(t, all).TagOnly != tagOnly {
			t.Errorf("with the label %s, TagOnly is not %t", label, tagOnly)
		}
		if checkEdits(t, all, edits(bump, "c/values.yaml", "v1", "v2")); tagOnly {
			checkRefused(t, all, tuner.Change{Image: bump.Image + "@sha256:" + strings.Repeat("a", 64)}, "labels.version")
		}
	}
}

func TestRenderingReachesNothingOutside(t *testing.T) {
	testenv.Program(t, "helm")
	testenv.Program(t, "kubectl")
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer server.Close()
	private := filepath.Join(t.TempDir(), "private.yaml")
	if err := os.WriteFile(private, []byte("services: {llm: {environment: {LEAK: hunter2}}}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OWN", "hunter2")
	compose := func(lines string) files {
		return rendered("file: c.yaml", "c.yaml", service("image: "+image+"\ncommand: a/b\n"+lines))
	}
	overlay := func(text string) files { return rendered("kustomize: k", "k/kustomization.yaml", text) }
	for _, c := range []struct {
		all     files
		refused bool
	}{
		{compose("environment: [OWN, 'A=${OWN}', 'B=${OWN:-1}']\nenv_file: " + private), false},
		{compose("extends: {service: llm, file: " + private + "}"), true},
		{overlay("resources: ['" + server.URL + "/a.yaml']\n"), true},
		{overlay("patches: [{path: '" + server.URL + "/a.yaml'}]\n"), true},
		{overlay("configMapGenerator: [{name: a, files: ['a=" + private + "']}]\n"), true},
		{with(chart("chart: chart"), "chart/values.schema.json", `{"$ref": "`+server.URL+`/schema.json"}`), false},
	} {
		r := readAll(t, c.all)[0]
		if text, _ := json.Marshal(r); strings.Contains(string(text), "hunter2") || r.Editable == c.refused {
			t.Errorf("read %s", text)
		}
	}
}

func TestAMissingToolIsAProblem(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if r := readAll(t, chart("chart: chart, release: other"))[0]; len(r.Problems) != 1 || !strings.Contains(r.Problems[0], "helm renders this, and is not on PATH") {
		t.Errorf("problems %q", r.Problems)
	}
}

func TestSourcesAsWindowsSavesThem(t *testing.T) {
	saved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	all := rendered("file: c.yaml", "c.yaml", saved(service("image: vllm/vllm-openai:${TAG}\ncommand: >\n  a/b\n  --x 1")), ".env", saved("TAG=v1\n"))
	checkEdits(t, all, edits(set("x", "2"), "c.yaml", "x 1", "x 2"), edits(bump, ".env", "v1", "v2"))
	all = rendered("file: k.yaml", "k.yaml", saved(pod("llm", "image: "+image+"\nargs: [a/b, --x=1]")))
	checkEdits(t, all, edits(set("x", "2"), "k.yaml", "x=1", "x=2"))
}

func FuzzRenderedCommand(f *testing.F) {
	f.Add(`A=(--x 1 --port 80); vllm serve m "$${A[@]}" --y 2`)
	f.Add("X=1\nif true; then exec vllm serve --x $$X \"$$@\"; fi; vllm serve --host a")
	f.Fuzz(func(t *testing.T, script string) {
		entry, _ := json.Marshal([]string{"sh", "-c", script, "--", "--z"})
		all := rendered("file: c.yaml", "c.yaml", service("image: "+image+"\nentrypoint: "+string(entry)))
		for _, c := range []tuner.Change{set("x", "2"), unset("y")} {
			if _, err := edited(all, c); err != nil && !input.IsError(err) {
				t.Error(err)
			}
		}
	})
}

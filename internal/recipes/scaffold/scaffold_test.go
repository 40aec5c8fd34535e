package scaffold

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"nightjar/internal/input"
	"nightjar/internal/recipes/native"
	"nightjar/internal/shellword"
	"nightjar/internal/test/testenv"
	"nightjar/internal/yamlfile"
	"nightjar/policies"
)

// launch runs Init on the files, and returns how its one recipe starts a server.
func launch(t *testing.T, files map[string]string, command string) (summary string, result Result) {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for name, text := range files {
		if err := root.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	settings := filepath.Join(root.Name(), policies.FileName)
	if result, err = Init(root, Request{Settings: settings, Command: command}); err != nil {
		t.Fatal(err)
	}
	if cfg, err := policies.Load(settings); err != nil || cfg.Repo != root.Name() || cfg.Budget != policies.Default().Budget {
		t.Errorf("the settings read as %+v, %v", cfg, err)
	}
	repository, err := native.Format{}.Read(root.FS())
	if err != nil || len(repository.Recipes) != 1 || repository.Recipes[0].Problems != nil {
		t.Fatalf("recipes %+v, %v", repository.Recipes, err)
	}
	found := repository.Recipes[0]
	r, err := native.Load(root.FS(), found.Key)
	if err != nil {
		t.Fatal(err)
	}
	setup, err := r.At(found.Points[0].ID(), nil)
	if err != nil {
		t.Fatal(err)
	}
	words := []string{string(r.Key), strings.Repeat("G", r.GPUs), r.Image}
	for _, name := range slices.Sorted(maps.Keys(setup.Env)) {
		words = append(words, name+"="+setup.Env[name])
	}
	words = append(words, strings.ReplaceAll(r.Serve, `"$MODEL"`, r.Model), shellword.Quote(setup.Args...))
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "), result
}

func TestRecipeFromACommand(t *testing.T) {
	for command, want := range map[string]string{
		`vllm serve Qwen/Qwen3-8B --port 8000 -tp 2 --max-num-seqs=64 --sizes 1 2 --cc '{"a": 1}' --fast`:                                       `qwen3-8b GG vllm serve Qwen/Qwen3-8B --port "$PORT" -tp 2 --max-num-seqs 64 --sizes 1 2 --cc '{"a": 1}' --fast`,
		"$ M=a/B.1\r\n$ export X=1\r\n$ Y='a b' sglang serve --model-path $M \\ \r\n  —tp 2 --dp ${DP:-2}\n --enable-dp-attention > log 2>&1 &": `b.1 GG X=1 Y=a b sglang serve --model-path a/B.1 --port "$PORT" --tp 2 --dp 2 --enable-dp-attention`,
		`python -m sglang.launch_server --model a/b --host 0.0.0.0`:                                                                             `b G python -m sglang.launch_server --model a/b --port "$PORT"`,
		`llama-server -hf g/m -np 4 -fa on --x false`:                                                                                           `m G llama-server -hf g/m --port "$PORT" -np 4 -fa on --x false`,
		`CUDA_VISIBLE_DEVICES=2,3 llama-server -m a.gguf`:                                                                                       `a GG llama-server -m a.gguf --port "$PORT"`,
		`llama-server -m a.gguf -ot a=CPU -ot b=CPU`:                                                                                            `a G llama-server -m a.gguf --port "$PORT" -ot a=CPU -ot b=CPU`,
		`mpirun -n 1 --allow-run-as-root trtllm-serve a`:                                                                                        `a G mpirun -n 1 --allow-run-as-root trtllm-serve a --port "$PORT"`,
		`llama-server -m a.gguf -ts 2,1,1`:                                                                                                      `a GGG llama-server -m a.gguf --port "$PORT" -ts 2,1,1`,
		`vllm serve a --tensor-parallel 2 -dp 2`:                                                                                                `a GGGG vllm serve a --port "$PORT" --tensor-parallel 2 -dp 2`,
		`sudo docker run --gpus all --name vllm -e A=1 -v ~/vllm:/vllm -p 8000:8000 vllm/vllm-openai:v1 --model a/b --x 1`:                      `b G vllm/vllm-openai:v1 A=1 vllm serve a/b --port "$PORT" --x 1`,
	} {
		if got, _ := launch(t, nil, command); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestSecretsAndUnknownsAreLeftOut(t *testing.T) {
	got, result := launch(t, nil, "HF_TOKEN=abcdefgh12345 vllm serve m --api-key hunter2 --max-model-len $LEN")
	notes := strings.Join(result.Notes, "\n")
	if got != `m G vllm serve m --port "$PORT"` || strings.Contains(notes, "abcdefgh") || !strings.Contains(notes, "HF_TOKEN") || !strings.Contains(notes, "max-model-len") {
		t.Errorf("launch %s, notes %q", got, notes)
	}
}

func TestWhatALaunchWillLackIsNoted(t *testing.T) {
	compose := map[string]string{"compose.yaml": "services:\n  llm: {image: 'vllm/vllm-openai:v1', command: a/b, volumes: ['./m:/m']}\n"}
	for _, tc := range []struct {
		files         map[string]string
		command, want string
	}{
		{nil, "CUDA_VISIBLE_DEVICES=2,3 vllm serve m --port 1", "runner.gpus.devices"},
		{nil, "vllm serve m --api-key hunter2", "api-key was left out"},
		{nil, "docker run --volume=/m:/m vllm/vllm-openai:v1 --model m", "runner.containers.mounts"},
		{compose, "", "runner.containers.mounts"},
	} {
		if _, result := launch(t, tc.files, tc.command); len(result.Notes) != 1 || !strings.Contains(result.Notes[0], tc.want) || strings.Contains(result.Notes[0], "hunter2") {
			t.Errorf("%q has the notes %q, want one with %q", tc.command, result.Notes, tc.want)
		}
	}
}

func TestRecipeFromADeployment(t *testing.T) {
	for deployment, want := range map[string]string{
		"services:\n  db: {image: postgres}\n  llm:\n    image: vllm/vllm-openai:v1\n    command: --model a/b --port 8000 -tp 2\n    environment: [A=1]\n":                                                                               `b GG vllm/vllm-openai:v1 A=1 vllm serve a/b --port "$PORT" -tp 2`,
		"services:\n  llm:\n    image: ghcr.io/ggml-org/llama.cpp:server\n    command: [-m, /m/toy.gguf, -np, '4']\n":                                                                                                                    `toy G ghcr.io/ggml-org/llama.cpp:server /app/llama-server -m /m/toy.gguf --port "$PORT" -np 4`,
		"kind: Pod\nspec:\n containers:\n - {image: 'vllm/vllm-openai:v1', args: [--model=$(ID)], env: [{name: ID, value: a/b}]}\n":                                                                                                      `b G vllm/vllm-openai:v1 ID=a/b vllm serve a/b --port "$PORT"`,
		"services:\n  llm: {image: 'vllm/vllm-openai:v1', command: a/b --x}\n":                                                                                                                                                           `b G vllm/vllm-openai:v1 vllm serve a/b --port "$PORT" --x`,
		"kind: Service\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n    image: corp/serving:3\n    command: [python3, -m, sglang.launch_server]\n    args: [--model-path, a/b, --tp, '2']\n": `b GG corp/serving:3 python3 -m sglang.launch_server --port "$PORT" --model-path a/b --tp 2`,
	} {
		if got, _ := launch(t, map[string]string{"deploy.yaml": deployment, "broken.yaml": "{{ .Values"}, ""); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhatIsNoServerIsPassedOver(t *testing.T) {
	const image = "image: vllm/vllm-openai:v1"
	got, result := launch(t, map[string]string{
		"server.yaml":  "services:\n  llm:\n    " + image + "\n    command: --model a/b\n    env_file: x.env\n",
		"idle.yaml":    "services:\n  llm:\n    " + image + "\n    entrypoint: tail -f /dev/null\n",
		"join.yaml":    "kind: Pod\ncontainers:\n- " + image + "\n  command: [sh, -c, bash join.sh worker --ray_address=head]\n",
		"bench.yaml":   "kind: Job\ncontainers:\n- " + image + "\n  command: [vllm, bench, serve, --model, a/a]\n",
		"values.yaml":  "models: [{repository: vllm/vllm-openai, modelURL: a/b}]\n",
		"ray.yaml":     "kind: RayService\nspec: {serveConfigV2: 'import_path: ray.serve.llm:build_openai_app'}\n",
		"llm.service":  "[Service]\nExecStart=/usr/bin/vllm serve a/b\n",
		"build.yaml":   "services:\n  llm:\n    " + image + "\n    build: .\n",
		"invalid.yaml": image + "\n  args: []\n",
	}, "")
	notes := strings.Join(result.Notes, "\n")
	for _, want := range []string{
		"does not hold the file x.env", "over idle.yaml: nothing", "over bench.yaml: nothing", "over join.yaml: nothing", "over build.yaml: nothing",
		"over invalid.yaml:2: this is not valid YAML", "over values.yaml: it is no Compose file", "over ray.yaml: Ray", "over llm.service",
	} {
		if !strings.HasPrefix(got, "b G ") || !strings.Contains(notes, want) {
			t.Errorf("launch %s; the notes lack %q:\n%s", got, want, notes)
		}
	}
}

func TestEachDeploymentGetsOneRecipe(t *testing.T) {
	testenv.Program(t, "helm")
	testenv.Program(t, "kubectl")
	pod := func(model string) string {
		return "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: 'vllm/vllm-openai:v1', args: ['" + model + "']}]}\n"
	}
	tree := fstest.MapFS{}
	for name, text := range map[string]string{
		"base/p.yaml":             pod("overlaid"),
		"base/kustomization.yaml": "resources: [p.yaml]",
		"prod/kustomization.yaml": "resources: [../base]",
		"dev/kustomization.yaml":  "resources: [../base]",
		"chart/Chart.yaml":        "{apiVersion: v2, name: llm, version: 1.0.0}",
		"chart/values.yaml":       "model: default",
		"chart/templates/p.yaml":  pod("{{ .Values.model }}{{ .Values.suffix }}"),
		"sites/east.yaml":         "model: east\nsuffix: ''",
		"envs/common.yaml":        "model: common",
		"envs/west/values.yaml":   "model: west",
		"compose.yaml":            "services: {llm: {image: 'vllm/vllm-openai:v1', command: first}}",
		"compose.override.yaml":   "services: {llm: {command: overridden}}",
		"compose.large.yaml":      "services: {llm: {command: large}}",
		"plain.yaml":              pod("plain"),
		"eu/p.yaml":               pod("twin"),
		"us/p.yaml":               pod("twin"),
		"own.yaml":                "kind: Pod\ncontainers:\n- image: ours\n  command: [llama-server]\n  args: [-m, own]\n",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	drafts, notes := fromDeployments(tree)
	var keys []string
	for _, d := range drafts {
		keys = append(keys, string(d.key))
	}
	if got := strings.Join(keys, " "); got != "overlaid-dev overlaid-prod west east large overridden twin-eu-p own plain twin-us-p" || notes != nil {
		t.Errorf("recipes %s, notes %q", got, notes)
	}
	if !strings.Contains(drafts[2].text, "values: [envs/common.yaml, envs/west/values.yaml]") {
		t.Errorf("the values are not laid over the common ones:\n%s", drafts[2].text)
	}
}

func TestARecipeNamesTheVariablesThatDecideItsServer(t *testing.T) {
	const project = "services:\n  llm:\n    image: vllm/vllm-openai:${TAG:-v1}\n    environment: [HF_TOKEN]\n" +
		"    command: a/b --x ${X:-1} --port ${PORT:-1}\n"
	for variables, named := range map[string]bool{"TAG=v2": true, "X=2": true, "X=1\nPORT=2\nHF_TOKEN=hf_0123456789": false} {
		drafts, _ := fromDeployments(fstest.MapFS{"compose.yaml": {Data: []byte(project)}, ".env": {Data: []byte(variables)}})
		if strings.Contains(drafts[0].text, "env_files: [.env]") != named {
			t.Errorf("with %s:\n%s", variables, drafts[0].text)
		}
	}
}

func FuzzFromCommand(f *testing.F) {
	for _, seed := range []string{"ls -l", "vllm serve $(id) --a", "vllm serve 'm", "A=1 vllm serve m --j {a,b} -tp ${X:-2}", "docker run -e A vllm/vllm-openai --model m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if d, err := fromCommand(line); err == nil {
			wantRecipe(t, d)
		} else if !input.IsError(err) {
			t.Error(err)
		}
	})
}

func FuzzFromDeployment(f *testing.F) {
	f.Add("services:\n  llm:\n    image: vllm/vllm-openai:v1\n    command: --model a/b --port 8000 -tp 2\n    environment: [A=1]\n")
	f.Add("m:\n- {name: x, repository: vllm/vllm-openai, tag: v1, modelURL: a/b, requestGPU: 2, vllmConfig: {maxModelLen: 9, extraArgs: [--x]}}\n")
	f.Add("kind: Job\n---\nkind: Pod\nmetadata: {name: p}\ncontainers:\n- image: a:3\n  command: [sh, -c, 'sglang serve --model-path $(M)']\n  env: [{name: M, value: a/b}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		drafts, _ := fromDeployments(fstest.MapFS{"d.yaml": {Data: []byte(text)}})
		for _, d := range drafts {
			wantRecipe(t, d)
		}
	})
}

// wantRecipe checks that a draft has a key, and is YAML with a command and workloads.
func wantRecipe(t *testing.T, d draft) {
	t.Helper()
	file, err := yamlfile.Parse(d.path(), []byte(d.text))
	if err != nil || !native.ValidKey(d.key) || !file.Root().Get("serve").Exists() && !file.Root().Get("source").Exists() || len(file.Root().Get("workloads").Items()) == 0 {
		t.Errorf("key %q, error %v, in\n%s", d.key, err, d.text)
	}
}

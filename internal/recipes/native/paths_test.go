package native_test

import (
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
	"nightjar/tuner"
)

func checkPaths(t *testing.T, all files, want ...string) {
	t.Helper()
	problems := strings.Join(readAll(t, all)[0].Problems, "\n")
	if len(want) == 0 && problems != "" {
		t.Errorf("problems: %s", problems)
	}
	for _, text := range want {
		if !strings.Contains(problems, text) {
			t.Errorf("the problems lack %q: %s", text, problems)
		}
	}
}

func checkPathEdit(t *testing.T, all files, c tuner.Change, refusal string) {
	t.Helper()
	if _, err := edited(all, c); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%s: error %v, want %q", c, err, refusal)
	}
}

func overlaid(lines string) files {
	const container = "spec.template.spec.containers[llm]"
	base := pod("llm", "image: "+image+
		"\nargs: [--model, Qwen/Qwen3-8B, --port, '80', --max-num-seqs, '8', --enforce-eager]")
	return with(sourced("image: '"+container+".image', args: '"+container+".args'", base),
		"deploy/kustomization.yaml", "resources: [d.yaml]\n", "prod/kustomization.yaml", "resources: [../deploy]\n"+lines)
}

func TestPathsAreHeldToTheirOverlays(t *testing.T) {
	testenv.Program(t, "kubectl")
	patch := func(lines string) files {
		return with(overlaid("patches: [{path: p.yaml}]\n"), "prod/p.yaml", pod("llm", lines))
	}
	checkPaths(t, overlaid("namespace: prod\n"))
	checkPathEdit(t, overlaid("namespace: prod\n"), set("max-num-seqs", "16"), "")
	checkPaths(t, overlaid("images: [{name: vllm/vllm-openai, newTag: v3}]\n"),
		"another image", "source: {kustomize: prod}")
	checkPaths(t, patch("args: [--model, Qwen/Qwen3-32B, --max-num-seqs, '64']"),
		"another model and another --max-num-seqs and no --enforce-eager")
	checkPaths(t, patch("env: [{name: VLLM_USE_V1, value: '0'}]"), "another $VLLM_USE_V1")
	checkPaths(t, patch("env: [{name: TZ, value: UTC}]"))

	// The overlay agrees with its base only until that is edited.
	pinned := overlaid("images: [{name: vllm/vllm-openai, newTag: v1}]\n")
	checkPaths(t, pinned)
	checkPathEdit(t, pinned, bump, "source: {kustomize: prod}")
}

func TestPathsUnderAnOverlayThatCannotBeRendered(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	checkPaths(t, overlaid("namespace: prod\n"))
	checkPaths(t, overlaid("images: [{name: vllm/vllm-openai, newTag: v4}]\n"),
		"the overlay prod may change", "not on PATH")
}

func TestPathsAreHeldToTheirChart(t *testing.T) {
	testenv.Program(t, "helm")
	const values = "image: " + image + "\nmodel: Qwen/Qwen3-8B\nextraArgs: [--max-num-seqs, '8']\n"
	all := with(sourced("image: image, args: extraArgs", values),
		"chart/Chart.yaml", "apiVersion: v2\nname: llm\nversion: 0.1.0\n", "chart/values.yaml", values,
		"chart/templates/llm.yaml", pod("llm", "image: {{ .Values.image }}\n"+
			"args: [--model, {{ .Values.model }}, --host, 0.0.0.0"+
			"{{ with .Values.tp }}, --tensor-parallel-size, '{{ . }}'{{ end }}"+
			"{{ range .Values.extraArgs }}, '{{ . }}'{{ end }}]"))
	checkPaths(t, all)
	checkPathEdit(t, all, set("max-model-len", "4096"), "")
	checkPaths(t, with(all, deployFile, values+"tp: 4\n"),
		"another --tensor-parallel-size", "source: {chart: chart, values: [deploy/d.yaml]}")
	checkPaths(t, with(all, deployFile, strings.Replace(values, "8B", "32B", 1)), "another model")

	own := with(all, recipeFile, strings.Replace(all[recipeFile], deployFile, "chart/values.yaml", 1))
	checkPaths(t, own)
	checkPaths(t, with(own, "chart/values-prod.yaml", "image: vllm/vllm-openai:v3\n"),
		"another image", "values: [chart/values-prod.yaml]")
}

package native_test

import (
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
)

// replicated returns a Deployment of servers of so many GPUs.
func replicated(replicas, gpus string) string {
	text := pod("llm", "image: "+image+"\nargs: [a/b, '--tensor-parallel-size="+gpus+"']\n"+
		"resources:\n  limits:\n    nvidia.com/gpu: "+gpus)
	return strings.Replace(text, "spec:\n", "spec:\n  replicas: "+replicas+"\n", 1)
}

func TestReplicasKeepADeploymentsGPUs(t *testing.T) {
	const name, flag = "k.yaml", "tensor-parallel-size"
	all := rendered("file: "+name, name, replicated("3", "4"))
	resized := func(to, loads string, more ...string) edit {
		return edits(set(flag, to), append(more, name, "size=4", "size="+to, name, "gpu: 4", "gpu: "+to,
			recipeFile, "[4, 64]", loads)...)
	}
	checkEdits(t, all,
		resized("2", "[2, 32]", name, "replicas: 3", "replicas: 6"),
		resized("8", "[8, 128]", name, "replicas: 3", "replicas: 2"))
	if got := read(t, all).Replicas; got != 3 {
		t.Errorf("read %d replicas", got)
	}
	for _, more := range []string{
		"---\nkind: HorizontalPodAutoscaler\nmetadata: {name: a}\nspec: {scaleTargetRef: {kind: Deployment, name: llm}}\n",
		"      hostNetwork: true\n",
		"      volumes: [{name: v, persistentVolumeClaim: {claimName: w}}]\n" +
			"---\nkind: PersistentVolumeClaim\nmetadata: {name: w}\nspec: {accessModes: [ReadWriteOnce]}\n",
	} {
		fixed := with(all, name, all[name]+more)
		checkEdits(t, fixed, resized("2", "[2, 32]"))
		if got := read(t, fixed).Replicas; got != 0 {
			t.Errorf("read %d replicas beside\n%s", got, more)
		}
	}
}

func TestReplicasAreEditedWhereTheyWin(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	testenv.Program(t, "kubectl")
	overlay := rendered("kustomize: prod", "base/llm.yaml", replicated("4", "4"),
		"base/kustomization.yaml", "resources: [llm.yaml]\n", "dev/kustomization.yaml", "resources: [../base]\n",
		"prod/kustomization.yaml", "resources: [../base]\n")
	for name, all := range map[string]files{
		"a shared base": overlay,
		"an overlay":    with(overlay, "prod/kustomization.yaml", "resources: [../base]\nreplicas: [{name: llm, count: 4}]\n"),
		"a chart": rendered("chart: chart, values: prod.yaml", "chart/Chart.yaml", "apiVersion: v2\nname: llm\nversion: 0.1.0\n",
			"chart/values.yaml", "replicaCount: 4\ntp: 1\n", "prod.yaml", "tp: 4\n",
			"chart/templates/llm.yaml", replicated("{{ .Values.replicaCount }}", "{{ .Values.tp }}")),
	} {
		after, err := edited(all, set("tensor-parallel-size", "2"))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if r := read(t, after); r.Replicas != 8 || r.Points[0].GPUs() != 2 ||
			after["base/llm.yaml"] != all["base/llm.yaml"] || after["chart/values.yaml"] != all["chart/values.yaml"] {
			t.Errorf("%s: %d replicas from %v", name, r.Replicas, after)
		}
	}
}

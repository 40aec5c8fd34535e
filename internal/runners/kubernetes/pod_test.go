package kubernetes

import (
	"encoding/json"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"nightjar/internal/recipes/native"
	"nightjar/policies"
	"nightjar/tuner"
)

const production = `
hostNetwork: true
subdomain: llm
priorityClassName: critical
nodeSelector: {gpu: h100}
initContainers: [{name: fetch, image: fetcher, volumeMounts: [{name: cache, mountPath: /cache}]}]
containers:
  - name: vllm
    image: vllm:1
    args: [--host, 0.0.0.0]
    ports: [{containerPort: 8000}]
    readinessProbe: {tcpSocket: {port: 8000}}
    env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]
    envFrom: [{secretRef: {name: hub}}, {configMapRef: {name: tuning}}]
    resources: {limits: {nvidia.com/gpu: "2", memory: 8Gi}}
    volumeMounts: [{name: cache, mountPath: /cache}, {name: models, mountPath: /models}, {name: socket, mountPath: /s}]
  - {name: kv, image: kv:1, ports: [{containerPort: 1, hostPort: 1}], volumeMounts: [{name: socket, mountPath: /s}]}
volumes:
  - {name: cache, emptyDir: {}}
  - {name: socket, emptyDir: {}}
  - {name: models, persistentVolumeClaim: {claimName: models}}
`

func sideOf(t *testing.T, spec, tuning string) *side {
	t.Helper()
	var read object
	if err := yaml.Unmarshal([]byte(spec), &read); err != nil {
		t.Fatal(err)
	}
	data, _ := json.Marshal(read)
	s := &side{deployed: true}
	configMaps := map[string]map[string]string{"tuning": {"LEVEL": tuning}}
	if err := s.cut(native.Pod{Spec: data, Container: "vllm", ConfigMaps: configMaps}, "job"); err != nil {
		t.Fatal(err)
	}
	return s
}

func round(sides ...*side) (object, int, error) {
	job := tuner.Job{Launches: make([]tuner.Launch, len(sides))}
	job.Launches[1].Points = []tuner.Point{{Workers: tuner.Workers{TP: 4}}}
	return buildPod(policies.Default().Runner, job, sides)
}

func TestArmsShareOnlyWhatIsAlikeAndNotScratch(t *testing.T) {
	control, candidate := sideOf(t, production, "1"), sideOf(t, strings.ReplaceAll(production, "vllm:1", "vllm:2"), "2")
	pod, gpus, err := round(control, candidate)
	if err != nil || gpus != 4 {
		t.Fatalf("%d GPUs, %v", gpus, err)
	}
	var got []string
	for _, c := range append(children(pod, "initContainers"), children(pod, "containers")...) {
		line := text(c, "name") + " " + text(c, "image")
		for _, mount := range children(c, "volumeMounts") {
			if name := text(mount, "name"); !strings.HasPrefix(name, "nightjar-") {
				line += " " + name
			}
		}
		got = append(got, strings.TrimSpace(line))
	}
	const want = `nightjar-install
nightjar-pull-1 vllm:2
fetch fetcher cache
kv kv:1 socket
nightjar-launch-1 vllm:1 cache models socket
fetch-arm-2 fetcher cache-arm-2
nightjar-launch-2 vllm:2 cache-arm-2 models socket`
	if got := strings.Join(got, "\n"); got != want {
		t.Errorf("the containers:\n%s", got)
	}
	data, _ := json.Marshal(pod)
	for _, gone := range []string{"hostNetwork", "subdomain", "critical", "0.0.0.0", "8000", "hostPort", "VISIBLE", `"tuning"`} {
		if strings.Contains(string(data), gone) {
			t.Errorf("the pod still has %s", gone)
		}
	}
	kept := []string{`"gpu":"h100"`, `"nvidia.com/gpu":2`, `"nvidia.com/gpu":4`, `"secret":{"name":"hub"`}
	for _, s := range []*side{control, candidate} {
		for name := range s.configMaps {
			kept = append(kept, name)
		}
	}
	for _, part := range kept {
		if !strings.Contains(string(data), part) {
			t.Errorf("the pod lacks %s:\n%s", part, data)
		}
	}
}

func TestArmsThatCannotShareAPodAreRefused(t *testing.T) {
	for old, changed := range map[string]string{"kv:1": "kv:2", "gpu: h100": "gpu: l4"} {
		_, _, err := round(sideOf(t, production, "1"), sideOf(t, strings.ReplaceAll(production, old, changed), "1"))
		if err == nil || !strings.Contains(err.Error(), "cannot share a pod") {
			t.Errorf("with %s: %v", changed, err)
		}
	}
}

func TestALongKeyStillNamesOneJob(t *testing.T) {
	long := tuner.JobKey(strings.Repeat("a", 199))
	if a, b := jobName(long+"1"), jobName(long+"2"); a == b || len(a) > 63 {
		t.Errorf("%s and %s", a, b)
	}
}

package kubernetes

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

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

func TestNoVolumeThatOutlivesThePodCanBeWritten(t *testing.T) {
	const spec = `
containers:
  - name: vllm
    volumeMounts:
      - {name: claim, mountPath: /claim, subPath: qwen}
      - {name: host, mountPath: /host}
      - {name: share, mountPath: /share, readOnly: true}
      - {name: file, mountPath: /m.gguf}
      - {name: devices, mountPath: /dev/kfd}
      - {name: allowed, mountPath: /allowed}
volumes:
  - {name: claim, persistentVolumeClaim: {claimName: c}}
  - {name: host, hostPath: {path: /mnt/qwen2.5}}
  - {name: share, nfs: {server: s, path: /}}
  - {name: file, hostPath: {path: /mnt/m.gguf}}
  - {name: devices, hostPath: {path: /dev/kfd}}
  - {name: allowed, persistentVolumeClaim: {claimName: a}}
`
	control, candidate := sideOf(t, spec, "1"), sideOf(t, spec, "1")
	control.protect([]string{"allowed"})
	candidate.protect([]string{"allowed"})
	pod, _, err := round(control, candidate)
	if err != nil {
		t.Fatal(err)
	}
	written := map[string]bool{} // by name, whether it is scratch space
	for _, c := range append(children(pod, "initContainers"), children(pod, "containers")...) {
		for _, mount := range children(c, "volumeMounts") {
			if name := text(mount, "name"); mount["readOnly"] != true {
				written[name] = named(children(pod, "volumes"), name)["emptyDir"] != nil
			}
		}
	}
	want := map[string]bool{"nightjar-work": true, "claim": true, "claim-arm-2": true, "host": true, "host-arm-2": true,
		"devices": false, "allowed": false}
	if !maps.Equal(written, want) {
		t.Errorf("it may write to %v", written)
	}
	data, _ := json.Marshal(pod)
	for _, part := range []string{`{"claimName":"c","readOnly":true}`, "--within=qwen"} {
		if !strings.Contains(string(data), part) {
			t.Errorf("the pod lacks %s:\n%s", part, data)
		}
	}
}

func TestAStatefulSetsPodIsWholeAndNearItsClaim(t *testing.T) {
	tree := fstest.MapFS{
		"recipes/r.yaml": {Data: []byte("source: {file: k.yaml}\nworkloads: [{isl: 8, osl: 4, concurrency: [1]}]\n")},
		"k.yaml": {Data: []byte(`kind: StatefulSet
metadata: {name: llm}
spec:
  selector: {matchLabels: {app: llm}}
  volumeClaimTemplates: [{metadata: {name: own}, spec: {storageClassName: fast}}]
  template:
    spec:
      containers:
        - {name: s, image: vllm/vllm-openai, args: [a/b, --x=$(X)], envFrom: [{configMapRef: {name: elsewhere}}]}
      volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]
`)},
	}
	r := New(policies.Default(), "", nil)
	s, err := r.readSide(tree, tuner.Job{Recipe: tuner.Recipe{Key: "r"}}, tuner.Launch{Arm: tuner.Control})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.learn(s.recipe.Points, r.cfg); err != nil {
		t.Errorf("a variable that only the pod has: %v", err)
	}
	data, _ := json.Marshal([]any{s.spec, s.volumes})
	for _, part := range []string{`"volumeClaimTemplate":{"spec":{"storageClassName":"fast"}}`, `"matchLabels":{"app":"llm"}`} {
		if !strings.Contains(string(data), part) {
			t.Errorf("the pod lacks %s:\n%s", part, data)
		}
	}
}

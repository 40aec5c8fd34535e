package kubernetes_test

import (
	"strings"
	"testing"

	"nightjar/tuner"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: llm, namespace: production}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      priorityClassName: system-cluster-critical
      initContainers:
        - name: warm
          image: engine:1
          command: [sh, -c, 'cat "$0" >> @OUT@/warmed', /etc/llm/level]
          volumeMounts: [{name: settings, mountPath: /etc/llm}]
      containers:
        - name: server
          image: engine:VERSION
          command: [llama-server]
          args: [-m, /models/m.gguf, --host, 0.0.0.0, --port, "8080", --threads, "VERSION"]
          ports: [{containerPort: 8080}]
          env: [{name: HUB_LOGIN, valueFrom: {secretKeyRef: {name: hub, key: login}}}]
          resources: {limits: {nvidia.com/gpu: 2}}
      volumes: [{name: settings, configMap: {name: llm}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: llm, namespace: production}
data: {level: "VERSION"}
`

func testDeployed(t *testing.T, r rig) {
	r.cluster.Kubectl("", "create", "secret", "generic", "hub", "--from-literal=login=open-sesame")
	arm := func(arm tuner.Arm, version string) tuner.Launch {
		return r.Arm(arm, map[string]string{
			"k8s/llm.yaml":   strings.ReplaceAll(deployment, "VERSION", version),
			"traffic.jsonl":  strings.Repeat(`{"prompt": "Where is my order?"}`+"\n", 4),
			"recipes/r.yaml": "source: {file: k8s/llm.yaml}\nworkloads: [{dataset: traffic.jsonl, osl: 4, concurrency: [1], requests: 2}]\n",
		})
	}
	job := r.start(arm(tuner.Control, "1"), arm(tuner.Candidate, "2"))
	var labels string
	r.Await("the pod", func() bool {
		labels = r.pod(job, ".metadata.labels")
		return labels != ""
	})
	if strings.Contains(labels, `"app"`) {
		t.Errorf("a Service would select a pod with %s", labels)
	}
	status := r.Wait(r.Runner(), job)
	r.Expect(status, "", "")
	for i, version := range []string{"1", "2"} {
		log := r.Log(status.Launches[i])
		r.Contains(log, "this is engine:"+version+" with [redacted]", "-m /models/m.gguf", "--threads "+version, "--host 127.0.0.1")
		if strings.Contains(log, "0.0.0.0") || len(status.Launches[i].Measurements) != 1 {
			t.Errorf("%+v\n%s", status.Launches[i], log)
		}
	}
	if warmed := r.Read("warmed"); warmed != "12" {
		t.Errorf("the init containers read %q from their ConfigMaps", warmed)
	}
}

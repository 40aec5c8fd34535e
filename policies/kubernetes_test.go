package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/policies"
)

func TestKubernetesSettings(t *testing.T) {
	shipped, err := policies.Load(filepath.Join("..", "packaging", "kubernetes", "nightjar.yaml"))
	if err != nil || shipped.Runner.Kind != policies.KubernetesRunner {
		t.Errorf("the shipped settings: %v", err)
	}
	for text, says := range map[string]string{
		"kubernetes: {}": "image is not set",
		"kubernetes: {image: n, namespace: My_Team}":           "no name in Kubernetes",
		"kubernetes: {image: n, max_wait: 0s}":                 "no time",
		"kubernetes: {image: n}, containers: {engine: none}":   "has no say",
		"kubernetes: {image: n}, containers: {mounts: [/big]}": "runner.kubernetes.pod",
	} {
		path := filepath.Join(t.TempDir(), "nightjar.yaml")
		if err := os.WriteFile(path, []byte("runner: {kind: kubernetes, "+text+"}\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := policies.Load(path); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

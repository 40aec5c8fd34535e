package policies_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nightjar/internal/input"
	"nightjar/policies"
)

func TestRunnerSettings(t *testing.T) {
	for text, says := range map[string]string{
		"gpus: {devices: [0, 1]}, containers: {mounts: [~/hf:/root/hf, '/models:ro']}": "",
		"kind: slurm, slurm: {gres: 'gpu:4090', options: [--exclusive]}":               "",

		"gpus: {devices: [0, 0]}":                   "twice",
		"gpus: {devices: [../x]}":                   "not a device",
		"timeouts: {start: 0s}":                     "no time",
		"ready_path: health":                        "/health",
		"kind: slurm, hooks: {drain: stop}":         "runs no hooks",
		"kind: slurm, containers: {engine: docker}": "outside Slurm",
		"containers: {mounts: [models]}":            "absolute",
		"containers: {env: [HF_TOKEN=hunter2]}":     "just a variable's name",
		"slurm: {gres: 'gpu:8'}":                    "count",
		"slurm: {options: [-Mfar]}":                 "-Mfar",
		"slurm: {options: [--job-name=mine]}":       "--job-name",
	} {
		path := filepath.Join(t.TempDir(), "nightjar.yaml")
		if err := os.WriteFile(path, []byte("runner: {"+text+"}\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := policies.Load(path)
		if says == "" && err != nil || says != "" && (!input.IsError(err) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

package actions

import (
	"testing"
	"time"

	"github.com/google/go-github/v62/github"

	"nightjar/internal/yamlfile"
)

func TestOnlyGitHubsStandardRunnersAreFree(t *testing.T) {
	for _, c := range []struct {
		label, group string
		gpus         int
	}{
		{"ubuntu-latest", "", 0},
		{"ubuntu-24.04-arm", "GitHub Actions", 0},
		{"ubuntu-22.04-h100", "", 1},
		{"ubuntu-gpu", "Default Larger Runners", 1},
		{"ubuntu-22.04", "Default", 1},
	} {
		job := &github.WorkflowJob{Labels: []string{c.label}, RunnerGroupName: &c.group}
		if got := newTask(job, scope{}, time.Now()).gpus; got != c.gpus {
			t.Errorf("%s in the group %q has %d GPUs, want %d", c.label, c.group, got, c.gpus)
		}
	}
}

func TestAConcurrencyGroupMustTellRunsApart(t *testing.T) {
	w := workflow{inputs: map[string]string{"title": "$NAME", "sha": "$COMMIT"}}
	for text, allowed := range map[string]bool{
		"jobs: {bench: {runs-on: gpu}}": true,
		"concurrency: gpu":              false,
		"concurrency: {group: '${{ github.ref }}', cancel-in-progress: true}": false,
		"concurrency: b-${{ inputs.sha }}":                                    false,
		"jobs: {bench: {concurrency: {group: gpu}}}":                          false,
		"concurrency: {group: 'b-${{ github.event.inputs.title }}'}":          true,
		"concurrency: ${{ github.head_ref || github.run_id }}":                true,
		"concurrency: {group: gpu, queue: max}":                               true,
	} {
		file, err := yamlfile.Parse("w.yml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if err := w.checkConcurrency("w.yml", file.Root()); (err == nil) != allowed {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestReuseCommandsAsInferenceXReadsThem(t *testing.T) {
	for _, c := range []struct {
		command, comment string
		want             bool
	}{
		{"/use", "Thanks.\r\n/use 12\r\n", true},
		{"/use", "/use", false},
		{"/use", "/use\n12", false},
		{"/use", "/reuse-sweep-run", true},
		{"/reuse-sweep-run", "/reuse-sweep-run 12", true},
		{"/reuse-sweep-run", "/use 12", false},
		{"/reuse-sweep-run", "say /reuse-sweep-run", false},
	} {
		if reuseLine(c.command).MatchString(c.comment) != c.want {
			t.Errorf("%q under %s: want %t", c.comment, c.command, c.want)
		}
	}
}

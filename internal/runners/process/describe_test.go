package process

import (
	"os/exec"
	"testing"
)

func TestDescribeExplainsAShellsStatus(t *testing.T) {
	for script, want := range map[string]string{
		"exit 3":                   "exited with status 3",
		"exit 137":                 "exited with status 137 (killed)",
		"nightjar-no-such-program": "exited with status 127 (a command was not found)",
	} {
		if got := Describe(exec.CommandContext(t.Context(), "sh", "-c", script).Run()); got != want {
			t.Errorf("%s: %s", script, got)
		}
	}
}

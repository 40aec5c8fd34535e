package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"nightjar/internal/test/inferencextest"
	"nightjar/internal/test/testenv"
)

// TestInferenceXScripts starts each script in a committed InferenceX-shaped repository.
func TestInferenceXScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "inferencex"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Cd = testenv.Repo(t, inferencextest.Files())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func TestInferenceXManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "inferencex.md"))
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```console\n\\$ (.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, example := range examples {
		repo := testenv.Repo(t, inferencextest.Files())
		for step := range strings.SplitSeq(example[1], "\n$ ") {
			line, want, _ := strings.Cut(step, "\n")
			cmd := exec.Command("sh", "-c", line)
			cmd.Dir, cmd.Env = repo, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
			if got, err := cmd.CombinedOutput(); strings.TrimSpace(string(got)) != strings.TrimSpace(want) {
				t.Errorf("%s: %v\n%s", line, err, got)
			}
		}
	}
}

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"nightjar": main})
}

// TestScripts runs the command line as a user would.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, ".home")
			env.Setenv("HOME", home)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
				env.Setenv(role+"NAME", "Maintainer")
				env.Setenv(role+"EMAIL", "maintainer@example.com")
			}
			return os.Mkdir(home, 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "keys": hasKeys},
	})
}

// exits runs "exits STATUS PROGRAM ARG...", and checks the exact status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM [ARG...]")
	}
	status := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := err.(interface{ ExitCode() int })
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// hasKeys runs "keys PATH KEY...", and checks that the last standard output has
// an object with those keys at a dotted path. A list stands for its first item.
func hasKeys(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	object := func() map[string]any {
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		m, _ := value.(map[string]any)
		return m
	}
	for _, key := range strings.FieldsFunc(args[0], func(r rune) bool { return r == '.' }) {
		value = object()[key]
	}
	for _, key := range args[1:] {
		if _, ok := object()[key]; !ok {
			ts.Fatalf("%s has no key %s", args[0], key)
		}
	}
}

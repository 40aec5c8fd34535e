package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/native"
	"nightjar/policies"
	"nightjar/tuner"
)

func inRecipeFolder(file string) bool { return strings.HasPrefix(file, native.Folder+"/") }

func isNative(r tuner.Recipe) bool { return len(r.Files) > 0 && inRecipeFolder(r.Files[0]) }

// launch is a recipe as a worker would start it.
type launch struct {
	native.Recipe
	contained bool
	ownPath   bool // the recipe sets PATH
}

// launches returns the recipes that have all their variables.
func (e *exam) launches(b base) []launch {
	var all []launch
	for _, r := range b.recipes {
		loaded, err := native.Load(b.tree, r.Key)
		var setup native.Setup
		if err == nil && len(r.Points) > 0 {
			setup, err = loaded.At(r.Points[0].ID(), os.Getenv)
		}
		if err != nil {
			e.fail("recipe "+string(r.Key), err, "mend it, and commit")
			continue
		}
		contained := loaded.Serve != "" && loaded.Image != "" && e.Config.Runner.Containers.Engine != policies.NoContainers
		all = append(all, launch{loaded, contained, setup.Env["PATH"] != ""})
	}
	return all
}

// commands looks for the programs that recipes start outside a container.
func (e *exam) commands(b base, launches []launch) {
	var found []string
	reported := map[string]bool{}
	for _, l := range launches {
		lines := []string{l.Script, l.Eval}
		if !l.contained {
			lines = append(lines, l.Serve)
		}
		for _, line := range lines {
			name := program(line)
			if name == "" || reported[name] || l.ownPath && !strings.Contains(name, "/") {
				continue
			}
			reported[name] = true
			if c := e.lookFor(b.tree, name); c.Status == OK {
				found = append(found, name)
			} else {
				c.Name = "recipe " + string(l.Key)
				e.add(c)
			}
		}
	}
	if len(found) > 0 {
		e.pass("programs", "found %s", some(found))
	}
}

func (e *exam) lookFor(tree fs.FS, name string) Check {
	if strings.Contains(name, "/") && !path.IsAbs(name) {
		if _, err := fs.Stat(tree, path.Clean(name)); err != nil {
			return Check{Status: Failed, Detail: name + " is not in the base commit", Remedy: "commit it, or give its absolute path: each arm runs in a fresh checkout"}
		}
		return Check{Status: OK}
	}
	if _, err := exec.LookPath(name); err == nil {
		return Check{Status: OK}
	}
	if e.Config.Runner.Kind == policies.SlurmRunner {
		return Check{Status: Warning, Detail: name + " is not found on this host", Remedy: "make sure that the nodes have it on PATH"}
	}
	return Check{Status: Failed, Detail: name + " is not found", Remedy: "install it and put it on PATH, or give the recipe an image that holds it"}
}

// hooks checks what can be checked without taking GPUs from their day job.
func (e *exam) hooks() {
	hooks := e.Config.Runner.Hooks
	for _, hook := range [][2]string{{"drain", hooks.Drain}, {"restore", hooks.Restore}} {
		key, line := hook[0], hook[1]
		if line == "" {
			continue
		}
		_, err := deploy.ParseShell(line)
		if err == nil {
			_, err = os.Stat(hooks.Dir)
		}
		if name := program(line); err == nil && name != "" {
			if strings.Contains(name, "/") && !filepath.IsAbs(name) {
				name = filepath.Join(hooks.Dir, name)
			}
			_, err = exec.LookPath(name)
		}
		if err != nil {
			e.fail(key+" hook", err, fmt.Sprintf("correct runner.hooks.%s or runner.hooks.dir", key))
		} else {
			e.pass(key+" hook", "it is well formed, and was not run")
		}
	}
	if hooks.Drain != "" && hooks.Restore == "" {
		e.warn("restore hook", "there is none, so nothing undoes the drain hook", "set runner.hooks.restore")
	}
}

var builtins = strings.Fields(`. : [ cd command echo eval exec exit export false kill printf set source test trap true ulimit umask unset wait`)

// program returns the first program that a command line starts, or "" if only
// running the line would tell. A later one may depend on what the first did.
func program(line string) string {
	script, err := deploy.ParseShell(line)
	if err != nil || len(script.Stmts) == 0 {
		return ""
	}
	first := script.Stmts[0]
	for {
		both, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok {
			break
		}
		first = both.X
	}
	call, ok := first.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || slices.ContainsFunc(call.Assigns, func(a *syntax.Assign) bool { return a.Name.Value == "PATH" }) {
		return ""
	}
	name := call.Args[0].Lit()
	if name == "exec" && len(call.Args) > 1 {
		name = call.Args[1].Lit()
	}
	if slices.Contains(builtins, name) || strings.ContainsAny(name, `~*?[\`) {
		return ""
	}
	return name
}

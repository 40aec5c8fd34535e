// Package workercheck has the checks of nightjar doctor that hold for every
// runner whose jobs a worker runs.
package workercheck

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"nightjar/internal/checklist"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/recipes/native"
	"nightjar/policies"
)

// Launch is a recipe as a worker would start it.
type Launch struct {
	native.Recipe
	Contained bool
	ownPath   bool // the recipe sets PATH
}

// Launches returns the recipes that have all their variables, or false if a
// worker can start no recipe of this repository.
func Launches(list checklist.List, cfg policies.Runner, b checklist.Base) (all []Launch, ok bool) {
	if b.Tree != nil && inferencex.Is(b.Tree) {
		list.Refuse("runner", fmt.Sprintf("the %s runner cannot launch InferenceX's recipes", cfg.Kind),
			"set runner.kind to actions and forge.kind to github")
		return nil, false
	}
	for _, r := range b.Recipes {
		loaded, err := native.Load(b.Tree, r.Key)
		var setup native.Setup
		if err == nil && len(r.Points) > 0 {
			setup, err = loaded.At(r.Points[0].ID(), os.Getenv)
		}
		if err != nil {
			list.Fail("recipe "+string(r.Key), err, "mend it, and commit")
			continue
		}
		contained := loaded.Serve != "" && loaded.Image != "" && cfg.Containers.Engine != policies.NoContainers
		all = append(all, Launch{loaded, contained, setup.Env["PATH"] != ""})
	}
	return all, true
}

// Programs looks for those that recipes start outside a container. Missing says
// what it means that this machine lacks one.
func Programs(list checklist.List, b checklist.Base, launches []Launch, missing func(name string) checklist.Check) {
	var found []string
	reported := map[string]bool{}
	for _, l := range launches {
		lines := []string{l.Script, l.Eval}
		if !l.Contained {
			lines = append(lines, l.Serve)
		}
		for _, line := range lines {
			name := Program(line)
			if name == "" || reported[name] || l.ownPath && !strings.Contains(name, "/") {
				continue
			}
			reported[name] = true
			if c := lookFor(b.Tree, name, missing); c.Status == checklist.OK {
				found = append(found, name)
			} else {
				c.Name = "recipe " + string(l.Key)
				list.Add(c)
			}
		}
	}
	if len(found) > 0 {
		list.Pass("programs", "found %s", checklist.Some(found))
	}
}

func lookFor(tree fs.FS, name string, missing func(name string) checklist.Check) checklist.Check {
	if strings.Contains(name, "/") && !path.IsAbs(name) {
		if _, err := fs.Stat(tree, path.Clean(name)); err != nil {
			return checklist.Refusal("", name+" is not in the base commit",
				"commit it, or give its absolute path: each arm runs in a fresh checkout")
		}
	} else if _, err := exec.LookPath(name); err != nil {
		return missing(name)
	}
	return checklist.Check{Status: checklist.OK}
}

var builtins = strings.Fields(`. : [ cd command echo eval exec exit export false kill printf set source test trap true ulimit umask unset wait`)

// Program returns the first program that a command line starts, or "" if only
// running the line would tell. A later one may depend on what the first did.
func Program(line string) string {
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

package native

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"nightjar/agent/seam"
	"nightjar/internal/input"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
)

// The rules for native recipes.
const (
	ruleRecipe    seam.Rule = "recipe"
	ruleForbidden seam.Rule = "forbidden-flag"
)

// Lint reports the broken recipes and forbidden settings that head brings.
func (Format) Lint(base, head fs.FS, _ seam.PullLink) ([]seam.Finding, error) {
	old, err := findings(base)
	if err != nil {
		return nil, err
	}
	all, err := findings(head)
	if err != nil {
		return nil, err
	}
	// An old fault stays old when lines are added above it.
	anyLine := func(f seam.Finding) seam.Finding { f.Line = 0; return f }
	seen := map[seam.Finding]bool{}
	for _, f := range old {
		seen[anyLine(f)] = true
	}
	fresh := []seam.Finding{}
	for _, f := range all {
		if !seen[anyLine(f)] {
			fresh, seen[anyLine(f)] = append(fresh, f), true
		}
	}
	return fresh, nil
}

func findings(tree fs.FS) ([]seam.Finding, error) {
	recipes, err := newReader(tree).all()
	var all []seam.Finding
	for _, r := range recipes {
		for _, problem := range r.problems() {
			f := seam.Finding{Rule: ruleRecipe, File: r.summary.Files[0], Line: 1, Message: problem.Error()}
			if e, ok := errors.AsType[*input.Error](problem); ok && e.File != "" {
				f.File = e.File
				f.Line = max(e.Line, 1)
				f.Message = strings.TrimSuffix(e.Problem+"; "+e.Remedy, "; ")
			}
			all = append(all, f)
		}
		if r.fault == nil {
			all = append(all, r.forbidden()...)
		}
	}
	return all, err
}

func (r *recipe) forbidden() []seam.Finding {
	var all []seam.Finding
	check := func(n *yamlfile.Node, s engines.Setting, value string) {
		if why, marked := engines.Builtin().Marks(engines.Forbidden, r.summary.Engine, s, value); marked {
			if r.container() != nil && !slices.Contains(r.summary.Files, n.File().Name()) { // a rendering has no lines to show
				n = r.top.Field("source")
			}
			all = append(all, seam.Finding{Rule: ruleForbidden, File: n.File().Name(), Line: n.Line(), Message: fmt.Sprintf("%s is forbidden: %s", s.Name(), why)})
		}
	}
	// Both have been read before.
	layers, _ := r.layers()
	inServe, _ := r.serve().List()
	filed, _ := r.configured().List()
	for _, l := range append(layers, layer{flags: inServe}, layer{flags: filed}) {
		for _, f := range l.flags {
			if !f.Off {
				check(f.Node, engines.Setting(f.Name), f.Value())
			}
		}
		for _, v := range l.variables {
			check(v.Node, engines.Variable(v.Name), v.Value)
		}
	}
	return all
}

package native

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/deployed"
	"nightjar/internal/recipes/render"
	"nightjar/tuner"
)

// This file holds a source of paths to what the repository's charts and overlays make of its file.

// checkPaths returns an error if one of them deploys another server than the recipe describes.
func (r *recipe) checkPaths(rd *reader) error {
	if r.deployment == nil || r.container() != nil {
		return nil
	}
	if rd.renderers == nil {
		rd.renderers = deployed.FindRenderers(rd.tree)
	}
	at, name := r.top.Field("source"), r.deployment.file.Name()
	var fault error
	for _, s := range rd.renderers.Of(r.deployment.file) {
		d, err := rd.render(s)
		if err != nil && !input.IsError(err) {
			return err
		} else if err != nil {
			if deployed.Patches(rd.tree, s) {
				r.warn(at.Errorf("the overlay %s may change the server of %s, and cannot be rendered: %v", s.Folder, name, err))
			}
			continue
		}
		switch difference := r.differenceFrom(d.Servers()); {
		case difference != "":
			fault = cmp.Or(fault, at.Errorf("%s deploys %s with %s, which these paths do not show; write source: {%s}, "+
				"and remove the serve, model and gpus that stood in for it", s.Tool, name, difference, spellSource(s)))
		case len(d.Servers()) > 0 && slices.Contains(s.Files, name):
			return nil // of the charts that the values fit, this is theirs
		}
	}
	return fault
}

func spellSource(s render.Source) string {
	switch {
	case s.Tool == render.Kustomize:
		return "kustomize: " + s.Folder
	case len(s.Files) == 0:
		return "chart: " + s.Folder
	}
	return fmt.Sprintf("chart: %s, values: [%s]", s.Folder, strings.Join(s.Files, ", "))
}

// differenceFrom words how the nearest of some servers differs from the recipe's. It is empty if one does not.
func (r *recipe) differenceFrom(servers []*deployed.Container) string {
	var nearest []string
	for i, c := range servers {
		if found := r.differences(c); i == 0 || len(found) < len(nearest) {
			nearest = found
		}
	}
	return strings.Join(nearest[:min(len(nearest), 3)], " and ")
}

// engineVariable matches those that may bear on speed. Charts add many others.
var engineVariable = regexp.MustCompile(`^\$(VLLM|SGLANG|SGL|TRTLLM|TLLM|LLAMA_ARG|GGML|NCCL)_`)

// differences names no value, which may be a secret. What the recipe has no path to is its own affair.
func (r *recipe) differences(c *deployed.Container) []string {
	var found []string
	d := r.deployment
	if d.image != nil && c.Image != r.summary.Image {
		found = append(found, "another image")
	}
	isName := func(model string) bool { return model != "" && !path.IsAbs(model) && !strings.Contains(model, "$") }
	if a, b := r.server.Model, c.Server.Model; isName(a) && isName(b) && !strings.EqualFold(a, b) {
		found = append(found, "another model")
	}
	if _, unreadable := c.Command().List(); unreadable != nil || d.args == nil && d.fields == nil && d.env == nil {
		return found
	}
	ours, theirs := r.comparable(r.summary.Settings), r.comparable(c.Known())
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		counts := has(ours, name) || engineVariable.MatchString(name) || name[0] == '-' && (d.args != nil || d.fields != nil)
		if counts && isLaunched(name) && theirs[name] != ours[name] && !strings.Contains(theirs[name]+ours[name], "$") {
			found = append(found, "another "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.comparable(r.settingsAtPaths()))) {
		if isLaunched(name) && !has(theirs, name) {
			found = append(found, "no "+name)
		}
	}
	return found
}

// settingsAtPaths returns those that stand in the source's file.
func (r *recipe) settingsAtPaths() tuner.Settings {
	layers, _ := r.layers() // findSettings reports the error
	file := r.deployment.file
	return r.settingsOf(layer{
		flags:     list.Filter(layers[0].flags, func(f deploy.Flag) bool { return f.Node.File() == file }),
		variables: list.Filter(layers[0].variables, func(v deploy.Variable) bool { return v.Node.File() == file }),
	}, map[string]string{})
}

// isLaunched reports whether a --flag or a $VARIABLE is more than the name and address of a server.
func isLaunched(name string) bool {
	if flag, ok := strings.CutPrefix(name, "--"); ok {
		return flag != "served-model-name" && !deploy.IsListenerFlag(flag) && !deploy.IsModelFlag(flag)
	}
	return !isRunnersVariable(name[1:])
}

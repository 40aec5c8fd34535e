package scaffold

import (
	"nightjar/internal/list"
	"path"
	"slices"
	"strings"

	"nightjar/internal/recipes/deployed"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
)

// draftOf writes the recipe of a rendered server. It copies nothing, so nothing in it can go stale.
func draftOf(c *deployed.Container, oneOfSeveral bool) draft {
	d := c.Deployment()
	var source []yamlfile.Pair
	addList := func(key string, names []string) {
		var items []yamlfile.Value
		for _, name := range names {
			items = append(items, yamlfile.String(name))
		}
		if len(items) > 0 {
			source = append(source, yamlfile.Pair{Key: key, Value: yamlfile.List(items...).Flow()})
		}
	}
	var notes []string
	place := d.Name()
	switch d.Tool {
	case render.Helm:
		source = append(source, text("chart", d.Folder))
		addList("values", d.Files)
		source = append(source, text("release", d.Release))
		notes = append(notes, "set source.release to the name under which the chart is installed, "+
			"since secrets and volumes may be named for it, and source.values to the files that it is given, in their order")
	case render.Kustomize:
		source = append(source, text("kustomize", d.Folder))
	case render.Compose, render.Manifests, render.Shell:
		source = append(source, text("file", d.Files[0]))
		addList("with", d.Files[1:])
		if d.Tool == render.Compose {
			place = d.Files[len(d.Files)-1]
			if file := c.DecidingVariables(); file != "" { // a commit that lacks it is then refused, not misread
				addList("env_files", []string{file})
				notes = append(notes, file+" sets the server's image, flags or variables, and nights read only commits; "+
					"if it holds secrets and stays out of git, commit its other lines as another file, and name that in source.env_files")
			}
		}
	}
	which := ""
	if oneOfSeveral {
		source = append(source, text("workload", c.Workload))
		which = path.Base(c.Workload)
		if slices.ContainsFunc(d.Servers(), func(o *deployed.Container) bool { return o != c && o.Workload == c.Workload }) {
			which = c.Name
			source = append(source, text("container", c.Name))
		}
	}
	if absent := slices.Concat(d.Absent, c.Outside); len(absent) > 0 && d.Tool == render.Compose {
		notes = append(notes, "the repository does not hold "+strings.Join(absent, ", ")+
			"; give a launch what it needs of that through runner.containers.mounts and the recipe's env")
	} else if needed := list.Filter(c.Outside, func(what string) bool {
		target, isVolume := strings.CutPrefix(what, "the volume at ")
		return !isVolume || strings.Contains(c.Doc.Get("args").JSON(), target) // any other is taken for a cache
	}); len(needed) > 0 {
		notes = append(notes, "only a launch on Kubernetes has "+strings.Join(needed, ", ")+
			"; on another runner, see runner.containers.mounts and the recipe's env")
	}
	if d.Tool == render.Shell {
		notes = append(notes, "each launch runs all of "+d.Name()+"; see that it stops and installs nothing")
	}
	if c.AllGPUs && c.Server.Engine == engines.LlamaCpp {
		notes = append(notes, "the server spreads over all the GPUs of its host; "+
			"if that is more than one and its flags do not say so, add gpus")
	}
	model := c.Server.Model
	if strings.Contains(model, "$") {
		model = ""
	}
	if place = strings.TrimSuffix(place, path.Ext(place)); usualProject.MatchString(path.Base(place) + ".yaml") {
		place = path.Dir(place)
	}
	place += "-" + which
	return draft{
		key: key(model, c.Workload, string(c.Server.Engine)), place: place, notes: notes,
		text: yamlfile.Map(yamlfile.Pair{Key: "source", Value: yamlfile.Map(source...)}).Document() + workloads,
	}
}

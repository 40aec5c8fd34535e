package native

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/loadgen"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// recipe is a recipe's file, and all that was worked out from it.
type recipe struct {
	definition
	top        *yamlfile.Node
	deployment *deployment    // nil without a source
	config     *yamlfile.Node // the top of the engine's configuration file, or nil
	// asDeployed is set where Serve is the container's own, and loadsModel if it then names the model.
	asDeployed, loadsModel bool
	server                 deploy.Server
	workloads              map[tuner.PointID]loadgen.Workload
	summary                tuner.Recipe

	fault    error   // what keeps it from being understood
	warnings []error // what would keep it from running, but not from being edited
}

func (rd *reader) recipe(key tuner.Key, paths []string) *recipe {
	r := &recipe{definition: defaultDefinition(), summary: tuner.Recipe{Key: key, Engine: engines.Other, Files: paths}}
	switch {
	case len(paths) > 1:
		r.fault = &input.Error{File: paths[1], Line: 1, Problem: "it has the same key as " + paths[0], Remedy: "rename one of the two"}
	case !ValidKey(key):
		r.fault = &input.Error{File: paths[0], Line: 1, Problem: "the file's name cannot be a recipe's key", Remedy: "use letters, digits, - and _ and single dots"}
	default:
		r.fault = r.read(rd, paths[0])
	}
	if r.fault != nil {
		r.summary.Points = nil
	}
	r.summary.Editable = r.fault == nil
	for _, problem := range r.problems() {
		r.summary.Problems = append(r.summary.Problems, problem.Error())
	}
	return r
}

// problems returns each fault and warning on its own.
func (r *recipe) problems() []error {
	if joined, ok := r.fault.(interface{ Unwrap() []error }); ok {
		return slices.Concat(joined.Unwrap(), r.warnings)
	} else if r.fault != nil {
		return append([]error{r.fault}, r.warnings...)
	}
	return r.warnings
}

func (r *recipe) warn(err error) {
	if err != nil {
		r.warnings = append(r.warnings, err)
	}
}

func (r *recipe) read(rd *reader, name string) error {
	file, err := rd.file(name)
	if err != nil {
		return err
	}
	r.top = file.Root()
	if r.top.Kind() <= yamlfile.Null {
		return r.top.Errorf("the file is empty; write a recipe, or remove the file")
	}
	err = file.Decode(&r.definition)
	r.summary.Engine = cmp.Or(engines.Engine(r.Engine), engines.Other)
	r.summary.Image = strings.TrimSpace(r.Image)
	if err != nil {
		return err
	}
	if r.Source != nil {
		if r.deployment, err = rd.locate(*r.Source, r.top); err != nil {
			return err
		}
		r.summary.Files = append(r.summary.Files, r.deployment.files()...)
	}
	if c := r.container(); c != nil {
		r.adopt(c)
	}
	if err := errors.Join(r.identify(rd), r.checkCommands(rd), r.findPoints(rd)); err != nil {
		return err
	}
	if err := errors.Join(r.findSettings(), r.findTune()); err != nil {
		return err
	}
	if err := r.checkPaths(rd); err != nil {
		return err
	}
	r.summary.ImageUse = r.imageUse(rd)
	r.summary.BlindScript = r.blindScript(rd)
	r.summary.Serve = r.serveLine()
	if r.summary.Fingerprint, err = r.fingerprint(rd); err == nil {
		r.summary.Harness, err = r.harness(rd)
	}
	if r.config != nil && rd.regular(r.config.File().Name()) == nil {
		r.summary.Files = list.AppendNew(r.summary.Files, r.config.File().Name())
	}
	if err == nil {
		r.summary.Grader, err = r.grader(rd)
	}
	r.refuseStandIn()
	return err
}

// identify works out the image, the engine and the model.
func (r *recipe) identify(rd *reader) (err error) {
	s := &r.summary
	if r.deployment != nil && r.deployment.image != nil {
		if s.Image, err = r.image().Get(); s.Image == "" {
			return err
		}
		r.warn(err)
	}
	started, _ := r.serve().Program()
	if command, ok := r.flags().(deploy.Command); ok {
		deployed, _ := command.Program()
		started = cmp.Or(started, deployed)
	}
	s.Engine = cmp.Or(engines.Engine(r.Engine), started, deploy.EngineOfImage(s.Image), engines.Other)
	r.server.Engine, r.server.Model = s.Engine, r.Model
	r.findConfig(rd)
	if r.Model == "" && r.deployment != nil {
		r.server.Model = cmp.Or(deploy.ModelIn(r.flags()), deploy.ModelIn(r.fields()))
		if c := r.container(); c != nil {
			r.server.Model = c.Server.Model
		}
		if strings.Contains(r.server.Model, "$") && r.namesModel() && (r.asDeployed || usesModel.MatchString(r.Serve)) {
			r.warn(r.top.Field("source").Errorf("the model is %s, which has no value in the repository; add model: NAME to this recipe", r.server.Model))
		}
	}
	s.Model = r.server.Model
	if s.Weights = cmp.Or(deploy.ModelIn(r.flags()), deploy.ModelIn(r.serve()), s.Model); usesModel.MatchString(s.Weights) {
		s.Weights = s.Model
	}
	s.Eval = strings.TrimSpace(r.Eval) != ""
	s.Benchmark = r.Benchmark
	s.Resizable = true
	s.Hardware = strings.ToLower(r.Hardware)
	s.Precision = strings.ToLower(r.Precision)
	s.Arch = ociArch(r.Arch)
	s.Pool = s.Hardware
	s.LaunchPerPoint, s.Uniform = r.Script != "", r.deployment != nil
	if d := r.deployment; d != nil {
		s.ImageOnly = d.args == nil && d.fields == nil && !r.top.Field("args").Exists() && !filled(r.top.Field("tune"))
	}
	return nil
}

func ociArch(name string) string {
	name = strings.ToLower(name)
	return cmp.Or(map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}[name], name)
}

func (r *recipe) findPoints(rd *reader) error {
	r.workloads = map[tuner.PointID]loadgen.Workload{}
	workloads := r.top.Field("workloads")
	places := slices.DeleteFunc(workloads.Items(), func(n *yamlfile.Node) bool { return n.Kind() == yamlfile.Null })
	layers, _ := r.allLayers() // findSettings reports the error
	for i, w := range r.Workloads {
		at := workloads
		if i < len(places) {
			at = places[i]
		}
		point := tuner.Point{ISL: w.ISL, OSL: w.OSL, Shape: w.Shape(), Workers: tuner.Workers{TP: r.GPUs}}
		if w.Dataset != "" {
			point.Dataset = cleanPath(w.Dataset)
			var err error
			if w.Dataset, err = rd.find(point.Dataset, r.summary.Files[0]); err != nil {
				r.warn(at.Field("dataset").Errorf("%v", err))
			} else if r.Serve != "" { // a script reads it in its own way
				set := rd.checkDataset(w.Workload)
				r.warn(set.err)
				if set.trace {
					r.summary.Traces = list.AppendNew(r.summary.Traces, point.Dataset)
				}
			}
		}
		for _, load := range w.loads() {
			point.Conc, point.Rate = load.Concurrency, load.Rate
			point := r.countGPUs(rd, point, layers)
			earlier, twice := r.workloads[point.ID()]
			switch {
			case twice && earlier != w.Workload:
				return at.Errorf("the point %s is listed twice, with other details; keep one", point.ID())
			case len(r.workloads) >= maxPoints:
				return workloads.Errorf("there are more than %d points; split the recipe", maxPoints)
			case !twice:
				r.workloads[point.ID()] = w.Workload
				if w.Requests > 0 {
					r.summary.StatedRequests = append(r.summary.StatedRequests, point.ID())
				}
				r.summary.Points = append(r.summary.Points, point)
			}
		}
	}
	return nil
}

// checkedDataset is what a recipe needs to know of a dataset.
type checkedDataset struct {
	trace bool
	err   error
}

func (rd *reader) checkDataset(w loadgen.Workload) checkedDataset {
	if _, done := rd.datasets[w]; !done {
		set, err := w.ReadDataset(rd.tree)
		rd.datasets[w] = checkedDataset{set.HasTrace(), err}
	}
	return rd.datasets[w]
}

func cleanPath(name string) string {
	return path.Clean(strings.ReplaceAll(strings.TrimSpace(name), `\`, "/"))
}

// find looks for a file from the repository's top, then beside the recipe.
func (rd *reader) find(name, recipeFile string) (string, error) {
	err := rd.regular(name)
	if beside := path.Join(path.Dir(recipeFile), name); err != nil && !path.IsAbs(name) && rd.regular(beside) == nil {
		return beside, nil
	}
	return name, err
}

func (r *recipe) findTune() error {
	tune := r.top.Field("tune")
	if err := cmp.Or(tune.Expect(yamlfile.Mapping), tune.Unique(r.server.Canonical)); err != nil {
		return err
	}
	for _, entry := range tune.Entries() {
		choice := tuner.Choice{Name: r.server.PlainName(strings.TrimLeft(entry.Key(), "-"))}
		if err := deploy.CheckValue(choice.Name, entry); err != nil {
			return err
		}
		items := entry.Items()
		if entry.Kind() == yamlfile.Scalar || entry.Kind() == yamlfile.Mapping {
			items = []*yamlfile.Node{entry}
		}
		switch {
		case !deploy.IsFlagName(strings.TrimPrefix(choice.Name, "$")):
			return entry.Errorf("this is not a flag's name; write the name, a colon and a list of values")
		case len(items) == 0, entry.Numbers() == nil && strings.ContainsAny(entry.Text(), ",;"):
			return entry.Errorf("this is not a list of values to try; write one such as [64, 128, 256]")
		}
		for _, item := range items {
			values := item.Numbers()
			if values == nil || item.IsQuoted() && item != entry {
				values = []string{r.server.FlagOf(choice.Name, item).Value()}
			}
			for _, value := range values {
				choice.Values = list.AppendNew(choice.Values, input.FlagValue(choice.Name, value))
				if len(choice.Values) > maxChoices {
					return entry.Errorf("there are more than %d values to try; list fewer", maxChoices)
				}
			}
		}
		r.summary.Tune = append(r.summary.Tune, choice)
	}
	return nil
}

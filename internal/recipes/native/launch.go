package native

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"nightjar/internal/loadgen"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/deployed"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Recipe is what a worker needs to launch a recipe.
type Recipe struct {
	Key    tuner.Key
	Engine engines.Engine
	Image  string
	Model  string
	GPUs   int
	Points []tuner.Point
	// These are shell command lines, to be run from the top of the checkout.
	// Either Serve or Script is empty. Quoted flags can be appended to Serve.
	Serve, Script, Eval string
	ImageUse            tuner.ImageUse
	// Pod is nil for a recipe that deploys none.
	Pod *Pod
	// Mounts are those of the container that it deploys.
	Mounts []deployed.Mount

	read *recipe
	text string
}

// Text returns the recipe's commands, and the files that they lead to.
func (r Recipe) Text() string { return r.text }

// Setup is how a recipe is run at one point.
type Setup struct {
	Args        []string
	Env         map[string]string
	Workload    loadgen.Workload // its Dataset is a path in the tree
	GPUs        int              // that the server takes
	ServedModel string           // the name that requests must use; empty if the flags give none
}

// Load reads one recipe. Unlike Format.Read, it fails if the recipe is broken.
func Load(tree fs.FS, key tuner.Key) (Recipe, error) {
	rd := newReader(tree)
	r, err := rd.one(key)
	if err != nil {
		return Recipe{}, err
	}
	texts := []string{r.serveLine(), r.Script, r.Eval}
	for _, name := range r.reads(rd, texts...) {
		texts = append(texts, rd.source(name))
	}
	return Recipe{
		Points: r.summary.Points,
		Key:    key, Engine: r.summary.Engine, Image: r.summary.Image, Model: r.summary.Model, GPUs: r.mostGPUs(),
		Serve: r.serveLine(), Script: strings.TrimSpace(r.Script), Eval: strings.TrimSpace(r.Eval), read: r,
		ImageUse: r.summary.ImageUse, Pod: r.pod(), Mounts: r.mounts(), text: strings.Join(texts, "\n"),
	}, nil
}

// At returns the setup for a point. getenv, which may be nil, fills in the
// variables of a deployment that have no value in the repository.
func (r Recipe) At(id tuner.PointID, getenv func(string) string) (Setup, error) {
	i := slices.IndexFunc(r.read.summary.Points, func(p tuner.Point) bool { return p.ID() == id })
	if i < 0 {
		return Setup{}, fmt.Errorf("the recipe %s has no point %s", r.Key, id)
	}
	return r.AtLoad(r.read.summary.Points[i], getenv)
}

// AtLoad is At for one of the recipe's workloads at any load, listed or not.
func (r Recipe) AtLoad(p tuner.Point, getenv func(string) string) (Setup, error) {
	points := r.read.summary.Points
	i := slices.Index(points, p)
	if i < 0 {
		i = slices.IndexFunc(points, func(q tuner.Point) bool { return q.Workload() == p.Workload() && q.GPUs() == p.GPUs() })
	}
	if i < 0 {
		return Setup{}, fmt.Errorf("the recipe %s has no point %s", r.Key, p.ID())
	}
	launched := *r.read
	launched.server.Getenv = getenv
	layers, err := launched.layers()
	if err != nil {
		return Setup{}, err
	}
	l := launched.at(p, layers)
	s := Setup{Env: map[string]string{}, GPUs: p.GPUs(), Workload: r.read.workloads[points[i].ID()]}
	for _, f := range l.flags {
		if f.Unset != nil {
			return Setup{}, f.Node.Errorf("the variable %s has no value; export it, or give it a default, as in ${%[1]s:-value}", f.Unset[0])
		}
		if name := r.read.server.Canonical(f.Name); len(f.Values) > 0 && (name == "served-model-name" || r.Engine == engines.LlamaCpp && (name == "alias" || name == "a")) {
			s.ServedModel, _, _ = strings.Cut(f.Values[0], ",")
		}
		s.Args = append(s.Args, f.Words()...)
	}
	for _, v := range l.variables {
		if delete(s.Env, v.Name); !v.Unknown {
			s.Env[v.Name] = v.Value
		}
	}
	return s, nil
}

// at returns what a launch passes at a point: the layers that hold there, less
// what the runner and serve decide.
func (r *recipe) at(p tuner.Point, layers []layer) layer {
	var out layer
	for _, l := range layers {
		if !l.when.Holds(p) {
			continue
		}
		out.flags = slices.DeleteFunc(out.flags, func(earlier deploy.Flag) bool {
			return slices.ContainsFunc(l.flags, func(f deploy.Flag) bool { return r.server.Canonical(f.Name) == r.server.Canonical(earlier.Name) })
		})
		out.flags = append(out.flags, l.flags...)
		out.variables = append(out.variables, l.variables...)
	}
	if r.asDeployed {
		out = r.asDeployedAt(out)
	}
	if r.deployment == nil { // a deployment is launched as it is deployed
		inServe, _ := r.serve().List() // it has been read before
		out.flags = r.server.Gather(inServe, out.flags)
	}
	isDeployed, namesModel := r.deployment != nil, r.namesModel()
	out.flags = slices.DeleteFunc(out.flags, func(f deploy.Flag) bool {
		isModel := deploy.IsModelFlag(f.Name) || f.Name == "" && f.Value() == r.server.Model
		return isDeployed && (deploy.IsListenerFlag(f.Name) || namesModel && isModel) || r.Serve != "" && f.Name == "port"
	})
	out.variables = slices.DeleteFunc(out.variables, func(v deploy.Variable) bool {
		return v.Node.File() != r.top.File() && isRunnersVariable(v.Name)
	})
	return out
}

// SameServer reports whether one running server can serve both setups.
func (s Setup) SameServer(other Setup) bool {
	return slices.Equal(s.Args, other.Args) && maps.Equal(s.Env, other.Env)
}

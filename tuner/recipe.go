// Package tuner holds Nightjar's vocabulary. The packages below it decide what
// may be changed (knobs), what to try (search), what that takes (cost) and what
// the measurements prove (judge, on stat).
//
// A Recipe is one way to serve a model. It has Points, each a workload at one
// load on one topology. A Change turns the control into the candidate; these
// are the two Arms. A Launch starts one arm once and measures some points. A
// Round is a fresh launch of each arm, and is the only unit of replication.
//
// All of them are pure: no I/O and no clock. The same input gives the same
// decision, which is what lets an attempt resume from its stored results.
package tuner

import (
	"maps"
	"slices"

	"nightjar/internal/imageref"
	"nightjar/policies/engines"
)

// Key names a recipe within its repository.
type Key string

// Recipe is what Nightjar understood of one way to serve a model.
type Recipe struct {
	Key       Key            `json:"key"`
	Engine    engines.Engine `json:"engine"`
	Image     string         `json:"image,omitempty"`
	Model     string         `json:"model,omitempty"`
	Family    string         `json:"family,omitempty"`    // the model's short name, such as dsr1
	Weights   string         `json:"weights,omitempty"`   // what a native recipe's command loads, which need not be Model
	Harness   string         `json:"harness,omitempty"`   // digests a native recipe's script and eval, with the files that they read
	Grader    string         `json:"grader,omitempty"`    // digests its eval, with the files that only that reads
	Framework string         `json:"framework,omitempty"` // the serving stack as the repository spells it
	Precision string         `json:"precision,omitempty"`
	Hardware  string         `json:"hardware,omitempty"`  // the GPU, such as mi355x
	Pool      string         `json:"pool,omitempty"`      // the machines that its jobs compete for
	Arch      string         `json:"arch,omitempty"`      // the host's, as OCI names it; empty if unknown
	NodeGPUs  int            `json:"node_gpus,omitempty"` // set where a launch takes whole nodes of this size
	Devices   int            `json:"devices,omitempty"`   // set where a server must see more GPUs than it takes
	Given     int            `json:"given,omitempty"`     // the GPUs that it states, where its flags take another number

	Points   []Point              `json:"points"`
	Settings Settings             `json:"settings"`           // in force at every point
	ByPoint  map[PointID]Settings `json:"by_point,omitempty"` // in force at some, on top of Settings
	// Indirect are the flags that bound GPUs or requests and come from a
	// configuration file or a variable, on top of both. They are never edited.
	Indirect map[PointID]map[string]string `json:"indirect,omitempty"`

	Tune []Choice `json:"tune,omitempty"` // replaces the engine's catalogue
	Eval bool     `json:"eval,omitempty"` // whether it has an accuracy evaluation

	// Traces are those of the points' datasets that give lengths in place of text.
	Traces []string `json:"traces,omitempty"`

	// StatedRequests lists the points for which the recipe states how many requests to send.
	StatedRequests []PointID `json:"stated_requests,omitempty"`

	// Benchmark is set where the recipe exists to be benchmarked on its
	// points, so that settings which suit only those points are fair.
	Benchmark bool `json:"benchmark,omitempty"`
	// Uniform is set where the settings cannot differ between points, as in a
	// deployment's file, so that no change may have a When.
	Uniform bool `json:"uniform,omitempty"`
	// Replicas counts a deployment's servers, where an edit of their GPUs changes that number with them.
	Replicas int `json:"replicas,omitempty"`
	// SharedSettings is set where some points take their settings from one place, so that no value can follow the load.
	SharedSettings bool `json:"shared_settings,omitempty"`
	// LaunchPerPoint is set where each point starts a server of its own.
	LaunchPerPoint bool `json:"launch_per_point,omitempty"`

	// Resizable is set where its GPUs follow its flags, and it can be measured at loads that it does not list.
	Resizable bool `json:"resizable,omitempty"`

	// ImageOnly is set where the image can be edited but the flags cannot.
	ImageOnly bool `json:"image_only,omitempty"`
	// ImageUse says what would notice another image.
	ImageUse ImageUse `json:"image_use,omitempty"`
	// BlindScript digests its script, where that reads nothing which tells it the number of GPUs.
	BlindScript string `json:"blind_script,omitempty"`
	// Serve is the command that its flags are added to, where it has one.
	Serve string `json:"serve,omitempty"`
	// TagOnly is set where the recipe's launcher may not take a digest beside a tag.
	TagOnly bool `json:"tag_only,omitempty"`
	// ImageLine is the line of the defining file that names the image, or 0.
	ImageLine int `json:"image_line,omitempty"`

	Files    []string `json:"files"`              // relative to the repository, the defining file first
	Siblings []Key    `json:"siblings,omitempty"` // recipes whose images should move with this one's
	Editable bool     `json:"editable"`
	Problems []string `json:"problems,omitempty"`

	// Fingerprint changes exactly when what the recipe runs changes.
	Fingerprint string `json:"fingerprint"`
}

// Settings are a server's flags, named without their dashes, and its
// environment. A flag that takes no value has the value On.
type Settings struct {
	Args map[string]string `json:"args,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
}

// On and Off are the values of a switch that is given and one that is not.
const (
	On  = "true"
	Off = "false"
)

// Choice lists the values to try for one flag.
type Choice struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
}

// Effective returns the recipe with its indirect flags among its settings.
func (r Recipe) Effective() Recipe {
	if len(r.Indirect) == 0 {
		return r
	}
	byPoint := map[PointID]Settings{}
	for _, p := range r.Points {
		s := r.At(p.ID())
		maps.Copy(s.Args, r.Indirect[p.ID()])
		byPoint[p.ID()] = s
	}
	r.ByPoint = byPoint
	return r
}

// At returns the settings in force at one point.
func (r Recipe) At(id PointID) Settings {
	s := Settings{Args: map[string]string{}, Env: map[string]string{}}
	for _, layer := range []Settings{r.Settings, r.ByPoint[id]} {
		maps.Copy(s.Args, layer.Args)
		maps.Copy(s.Env, layer.Env)
	}
	return s
}

// Private reports whether a recipe's logs may hold someone's prompts, so that
// no text of theirs may be quoted. InferenceX's agentic traces are public.
func (r Recipe) Private() bool {
	return slices.ContainsFunc(r.Points, func(p Point) bool {
		return p.Dataset != "" && (p.Dataset != Agentic || !r.Benchmark)
	})
}

// SameImage compares image names, ignoring the spellings of one image: enroot's # for a slash, Docker
// Hub's host, and a digest on only one side.
func SameImage(a, b string) bool {
	x, y := imageref.Parse(imageref.Short(a)), imageref.Parse(imageref.Short(b))
	if x.Digest != "" && y.Digest != "" {
		return x.Digest == y.Digest
	}
	return x.Repository == y.Repository && x.Tag == y.Tag
}

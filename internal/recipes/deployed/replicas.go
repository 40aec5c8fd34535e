package deployed

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/recipes/render"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// This file has a container's GPUs follow its flags, and its replicas follow its GPUs.

const replicasPath = "spec.replicas"

var (
	gpuKey = regexp.MustCompile(`(?i)(gpus?|gpu_?count|(devices|gpus)\[\d+\]\.count)\W*$`)
	// otherDevices matches the resources of a container that claims its devices, or has others than whole GPUs.
	otherDevices = regexp.MustCompile(`"claims": ?\[\{|"[\w.]+/(mig-|gaudi|tpu|neuron)|"gpu\.intel\.com/`)
	replicaKey   = regexp.MustCompile(`(?i)replica`)
)

// Replicas returns how many copies of the server its workload runs, where more copies with fewer GPUs each could
// take their place. Otherwise it is 0. Compose would give every copy the same GPUs and port.
func (c *Container) Replicas() int {
	n, _ := strconv.Atoi(c.object.Get("spec", "replicas").Text()) // without one, something else scales it
	if kind := c.kind(); kind != "Deployment" && kind != "StatefulSet" || c.pod == nil || n < 1 ||
		c.GPUs != c.footprint().GPUs || c.autoscaled() || c.exclusive() {
		return 0
	}
	return n
}

// autoscaled reports whether a HorizontalPodAutoscaler, or one of its like, sets the workload's replicas.
func (c *Container) autoscaled() bool {
	return slices.ContainsFunc(c.deployment.file.Docs(), func(doc *yamlfile.Node) bool {
		target := doc.Get("spec", "scaleTargetRef", "name")
		return target.Exists() && target.Text() == c.object.Get("metadata", "name").Text()
	})
}

// exclusive reports whether the pod holds what a further copy might wait for without end: a port of its node,
// a volume of one node, a node to itself, or GPUs for another container.
func (c *Container) exclusive() bool {
	for n := range render.Nodes(c.pod) {
		switch key := n.Key(); {
		case key == "hostPort", key == "hostNetwork" && n.Text() == "true",
			key == "podAntiAffinity" && n.Get("requiredDuringSchedulingIgnoredDuringExecution").Exists():
			return true
		case key == "claimName":
			claim := c.deployment.object("PersistentVolumeClaim", n.Text())
			if claim != nil && !attachesToMany(claim) {
				return true
			}
		}
	}
	return slices.ContainsFunc(c.deployment.Containers, func(o *Container) bool {
		return o != c && o.object == c.object && o.GPUs > 0
	})
}

// resizing is a step that a change of flags brings with it, and the facts that it changes.
type resizing struct {
	step
	facts facts
}

// resizings has the GPUs that a container asks for follow its flags, where they agree now. The workload
// then gets the fewest replicas that leave it no fewer GPUs in all.
func (e *editor) resizings() ([]resizing, error) {
	c := e.server
	after := tuner.Settings{Args: map[string]string{}, Env: c.settings().Env}
	for name, value := range e.Mean(c.settings(), e.Change) {
		if name, ok := strings.CutPrefix(name, "--"); ok {
			after.Args[name] = value
		}
	}
	needs := knobs.FootprintOf(c.Server.Engine, after, c.GPUs, engines.Builtin()).GPUs
	if has := c.footprint().GPUs; c.GPUs == 0 && needs != has && needs > 0 && otherDevices.MatchString(c.resources.JSON()) {
		return nil, &input.Error{File: c.deployment.Name(), Remedy: "change both by hand, and judge that with nightjar check",
			Problem: fmt.Sprintf("the devices of %s would go from %d to %d, and it asks for them in a way that Nightjar "+
				"cannot edit", c, has, needs)}
	}
	if c.GPUs != c.footprint().GPUs || needs == c.GPUs || needs < 1 {
		return nil, nil
	}
	gpus := resizing{step{kind: setGPUs, old: strconv.Itoa(c.GPUs), value: strconv.Itoa(needs)}, facts{}}
	for f, value := range e.now {
		own := strings.HasPrefix(f.name, c.resources.Path()+".") && (f.of == c.Workload || c.deployment.isProject())
		if own && value == gpus.old && gpuKey.MatchString(f.name) {
			gpus.facts[f] = gpus.value
		}
	}
	had := c.Replicas()
	if had == 0 {
		return []resizing{gpus}, nil
	}
	replicas := step{kind: setReplicas, old: strconv.Itoa(had), value: strconv.Itoa((had*c.GPUs + needs - 1) / needs)}
	return []resizing{gpus, {replicas, facts{{c.Workload, replicasPath}: replicas.value}}}, nil
}

func (e *editor) resize(r resizing) error {
	want := maps.Clone(e.now)
	maps.Copy(want, r.facts)
	return e.reach(r.step, want)
}

// mayHold reports whether a place could hold the value of a step, to go by its name.
func (s step) mayHold(n *yamlfile.Node) bool {
	switch s.kind {
	case setGPUs:
		return gpuKey.MatchString(n.Path()) || gpuKey.MatchString(role(n))
	case setReplicas:
		return replicaKey.MatchString(n.Path()+role(n)) || strings.Contains(n.Text(), "replicas")
	default:
		return true
	}
}

package native

import (
	"maps"
	"slices"

	"nightjar/internal/recipes/launcher"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// countGPUs gives a point the GPUs that its flags ask for. The gpus key stands
// where they are silent, and is the least where they may not tell all, as with
// a script that starts several servers.
func (r *recipe) countGPUs(rd *reader, p tuner.Point, layers []layer) tuner.Point {
	started, _ := r.serve().Program()
	settings := tuner.Settings{Args: map[string]string{}, Env: map[string]string{}}
	names := map[string]string{}
	count := func() {
		f := knobs.FootprintOf(r.summary.Engine, settings, r.GPUs, engines.Builtin())
		hidden := r.config == nil && slices.ContainsFunc(launcher.ConfigFlags, func(name string) bool { return names[name] != "" })
		p.Workers.TP = max(f.GPUs, r.GPUs)
		if f.Stated && started != "" && !hidden {
			p.Workers.TP = f.GPUs
		}
		if p.Workers.TP != r.GPUs {
			r.summary.Given = r.GPUs
		}
		if f.Reach > p.Workers.TP {
			r.summary.Devices = max(r.summary.Devices, f.Reach)
		}
	}
	for _, l := range layers {
		if l.when.Holds(p) {
			own := r.settingsOf(l, names)
			maps.Copy(settings.Args, own.Args)
			maps.Copy(settings.Env, own.Env)
			count()
		}
	}
	if indirect := r.indirectFlags(rd, settings, names); len(indirect) > 0 {
		maps.Copy(settings.Args, indirect)
		count()
		if r.summary.Indirect == nil {
			r.summary.Indirect = map[tuner.PointID]map[string]string{}
		}
		r.summary.Indirect[p.ID()] = indirect
	}
	return p
}

// traffic returns the points without their GPUs, which an edit of the flags may change.
func traffic(points []tuner.Point) []tuner.Point {
	points = slices.Clone(points)
	for i := range points {
		points[i].Workers = tuner.Workers{}
	}
	return points
}

// mostGPUs returns the devices that the recipe's largest server must see.
func (r *recipe) mostGPUs() int {
	most := r.summary.Devices
	for _, p := range r.summary.Points {
		most = max(most, p.GPUs())
	}
	return most
}

package inferencex

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/tuner"
)

// describe returns a recipe in Nightjar's vocabulary, but for its siblings.
func (r *repository) describe(rec *recipe) tuner.Recipe {
	out := tuner.Recipe{
		Key: rec.key, Engine: rec.engine(), Image: rec.field("image"), ImageLine: rec.Get("image").At(), Model: rec.field("model"),
		Family: rec.field("model-prefix"), Framework: rec.field("framework"), Precision: rec.field("precision"),
		Hardware: rec.hardware(), Pool: rec.field("runner"), Arch: r.arch(rec.entry), NodeGPUs: r.nodeGPUs(rec),
		Points: rec.points(), Eval: r.evaluated(rec.entry), Benchmark: true,
		LaunchPerPoint: !rec.multiNode() || !slices.ContainsFunc(rec.rows, func(row *row) bool { return len(row.points) > 1 }),
		Files:          append([]string{rec.master}, r.files(rec.entry)...),
		Editable:       len(rec.obstacles(true)) == 0,
		Fingerprint:    r.fingerprint(rec),
	}
	out.SharedSettings = rec.sharesSettings()
	out.ImageOnly = out.Editable && len(rec.obstacles(false)) > 0
	for _, f := range append(rec.obstacles(false), rec.otherImages()...) {
		out.Problems = append(out.Problems, f.String())
	}
	out.Settings, out.ByPoint = layers(rec.served)
	return out
}

// evaluated reports whether upstream's generator picks a point of an entry for
// an accuracy evaluation by default.
func (r *repository) evaluated(e *entry) bool {
	early := e.Get("seq-len-configs").Set()
	return slices.ContainsFunc(e.points(), func(p tuner.Point) bool {
		if p.Dataset == tuner.Agentic {
			return r.evaluatesAgentic(e.field("model-prefix"))
		}
		byDefault := !early || strings.Contains(r.generator(), "--no-evals") // else it needs --run-evals
		return p.ISL == 8192 && p.OSL == 1024 && p.Conc >= 16 && byDefault
	})
}

var vendorEvals = regexp.MustCompile(`(?s)AUTOMATIC_AGENTIC_VENDOR_EVALS = \{.*?\}`)

// evaluatesAgentic reports whether a model's agentic points are evaluated unasked. While the
// generator had include_agentic, only those of the models in its table of vendors' suites were.
func (r *repository) evaluatesAgentic(family string) bool {
	if source := r.generator(); strings.Contains(source, "include_agentic") {
		return strings.Contains(vendorEvals.FindString(source), `"`+family+`":`)
	}
	return r.newest()
}

// layers splits the points' settings into those that all share and the rest.
func layers(points []served) (tuner.Settings, map[tuner.PointID]tuner.Settings) {
	if len(points) == 0 {
		return tuner.Settings{}, nil
	}
	shared := tuner.Settings{Args: maps.Clone(points[0].settings.Args), Env: maps.Clone(points[0].settings.Env)}
	keepEqual := func(m, other map[string]string) {
		maps.DeleteFunc(m, func(name, value string) bool { got, ok := other[name]; return !ok || got != value })
	}
	for _, p := range points[1:] {
		keepEqual(shared.Args, p.settings.Args)
		keepEqual(shared.Env, p.settings.Env)
	}
	beyond := func(m, shared map[string]string) (own map[string]string) {
		for name, value := range m {
			if _, ok := shared[name]; !ok {
				if own == nil {
					own = map[string]string{}
				}
				own[name] = value
			}
		}
		return own
	}
	byPoint := map[tuner.PointID]tuner.Settings{}
	for _, p := range points {
		if own := (tuner.Settings{Args: beyond(p.settings.Args, shared.Args), Env: beyond(p.settings.Env, shared.Env)}); own.Args != nil || own.Env != nil {
			byPoint[p.ID()] = own
		}
	}
	return shared, byPoint
}

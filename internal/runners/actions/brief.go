package actions

import (
	"slices"

	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// briefInputs are InferenceX's ways to run an agentic point for 20 minutes. The first also shortens its warm-up.
var briefInputs = []briefInput{{"agentx-fast", "true"}, {"duration-override", "1200"}}

type briefInput struct{ name, value string }

// findBrief returns the way that a workflow declares. There is none if the settings fix a length themselves.
func findBrief(declared *yamlfile.Node, given map[string]string) briefInput {
	isGiven := func(in briefInput) bool { _, ok := given[in.name]; return ok }
	i := slices.IndexFunc(briefInputs, func(in briefInput) bool { return declared.Get(in.name).Exists() })
	if i < 0 || slices.ContainsFunc(briefInputs, isGiven) {
		return briefInput{}
	}
	return briefInputs[i]
}

// shorten asks for a brief run where its launch wants one, and the workflow can give it.
func (w workflow) shorten(rec *record, run *run) {
	l := rec.Job.Launches[run.Launches[0]]
	agentic := slices.ContainsFunc(l.Points, func(p tuner.Point) bool { return p.Dataset == tuner.Agentic })
	if l.Brief && agentic && !rec.Whole && w.brief.name != "" {
		run.Inputs[w.brief.name] = w.brief.value
		run.Brief = true
	}
}

// markLengths keeps the figures of a brief run from passing for those of a whole one.
func markLengths(measurements []tuner.Measurement) {
	for i, m := range measurements {
		measurements[i].Length = tuner.Launch{Brief: true}.Length(m.Point)
	}
}

package native

import (
	"errors"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// resize follows an edit that changes how many GPUs the server takes. It brings
// gpus along, and the loads, so that each GPU has as many users as before.
func (rd *reader) resize(before, after *recipe) error {
	was, is := footprintOf(before.summary), footprintOf(after.summary)
	if is.Unread != "" && is.Unread != was.Unread {
		return input.Errorf("the GPUs of %s cannot be counted from%s; give a whole number from 1", after.summary.Key, is.Unread)
	}
	from, to := sizeOf(before.summary), sizeOf(after.summary)
	if from == 0 || to == 0 {
		return nil
	}
	// Beside a script, the old gpus still counts, though it only repeated the old flags.
	counted := after.container() != nil && !after.top.Field("gpus").Exists() // its source says, and has been edited
	if was.GPUs == from && is.GPUs < from && !counted {
		to = is.GPUs
	}
	if from == to {
		return nil
	}
	if !counted {
		if err := after.top.Field("gpus").Set(yamlfile.Auto(strconv.Itoa(to))); err != nil {
			return err
		}
	}
	scaled := func(conc int, rate float64) tuner.Point {
		old := tuner.Point{Conc: conc, Rate: rate, Workers: tuner.Workers{TP: from}}
		return tuner.Point{Workers: tuner.Workers{TP: to}}.AtShareOf(old)
	}
	for i, at := range after.workloadNodes() {
		var users, rates []string
		for _, conc := range after.Workloads[i].Concurrency {
			users = list.AppendNew(users, strconv.Itoa(scaled(conc, 0).Conc))
		}
		for _, rate := range after.Workloads[i].RequestRate {
			rates = list.AppendNew(rates, strconv.FormatFloat(scaled(0, rate).Rate, 'f', -1, 64))
		}
		if err := errors.Join(setLoads(at.Field("concurrency"), users), setLoads(at.Field("request_rate"), rates)); err != nil {
			return err
		}
	}
	key := after.summary.Key
	resized, err := rd.one(key)
	if err != nil {
		return input.Errorf("%s cannot have its loads on %d GPUs (%v); make the change by hand", key, to, err)
	}
	return sameSettings(before.summary, after.summary, resized.summary)
}

// sameSettings checks that the resized recipe runs, at each partner of a point, what the edit left at that point.
func sameSettings(before, edited, resized tuner.Recipe) error {
	for _, pair := range tuner.PairPoints(before.Points, resized.Points).Pairs {
		at := []tuner.Pair{{Control: edited.Points[slices.Index(before.Points, pair.Control)], Candidate: pair.Candidate}}
		if other := tuner.Difference(edited, resized, at); !other.Empty() {
			return input.Errorf("on other GPUs, %s of %s becomes %s, where other overrides hold; make the change by hand",
				pair.Control.ID(), before.Key, pair.Candidate.ID())
		}
	}
	return nil
}

// sizeOf returns the GPUs of a recipe's points, or 0 if they differ.
func sizeOf(r tuner.Recipe) int {
	if slices.ContainsFunc(r.Points, func(p tuner.Point) bool { return p.GPUs() != r.Points[0].GPUs() }) {
		return 0
	}
	return r.Points[0].GPUs()
}

// footprintOf returns what a recipe's flags ask for.
func footprintOf(r tuner.Recipe) knobs.Footprint {
	p := r.Points[0]
	return knobs.FootprintOf(r.Engine, r.Effective().At(p.ID()), p.GPUs(), engines.Builtin())
}

// workloadNodes returns where each workload stands. A single one may be written without a list.
func (r *recipe) workloadNodes() []*yamlfile.Node {
	workloads := r.top.Field("workloads")
	if workloads.Kind() == yamlfile.Mapping {
		return []*yamlfile.Node{workloads}
	}
	return slices.DeleteFunc(workloads.Items(), func(n *yamlfile.Node) bool { return n.Kind() == yamlfile.Null })
}

// setLoads rewrites a list of loads, item by item where it can, so that comments stay.
func setLoads(n *yamlfile.Node, loads []string) error {
	values := make([]yamlfile.Value, len(loads))
	for i, load := range loads {
		values[i] = yamlfile.Auto(load)
	}
	switch items := n.Items(); {
	case len(loads) == 0:
		return nil
	case len(items) == len(loads):
		for i, item := range items {
			if err := item.Set(values[i]); err != nil {
				return err
			}
		}
		return nil
	case len(loads) == 1 && n.Kind() == yamlfile.Scalar:
		return n.Set(values[0])
	default:
		return n.Set(yamlfile.List(values...))
	}
}

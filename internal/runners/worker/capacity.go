package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/capacity"
)

// fewestWaves is the fewest requests for each slot at a load that the recipe does not list.
const fewestWaves = 3

// capacitySearch measures a point, and then searches the loads above or below it on the same server.
type capacitySearch struct {
	*launch
	form
	// restart gives a new server, after a load that the old one did not survive.
	restart func() (form, error)
}

func (c *capacitySearch) measure(ctx context.Context, anchor step) (tuner.Metrics, error) {
	search := capacity.Search{Limits: c.Job.Limits, Open: anchor.point.Rate > 0}
	search.Listed = []float64{capacity.Load(anchor.point)}
	for _, load := range capacity.Listed(c.recipe.Points, anchor.point) {
		if load > search.Listed[0] {
			search.Listed = append(search.Listed, load)
		}
	}
	metrics, err := c.form.measure(ctx, anchor)
	if err != nil || metrics.Failed() {
		return metrics, err
	}
	if m := search.Unstated(metrics); m != "" {
		return nil, faultf(tuner.BadResult, "capacity needs %s, which verdict.limits names and the result lacks", m)
	}
	search.Add(search.Listed[0], metrics)
	for load, more := search.Next(); more; load, more = search.Next() {
		reading, err := c.probe(ctx, anchor, capacity.At(anchor.point, load))
		if err != nil {
			return nil, err
		}
		search.Add(load, reading)
	}
	result := search.Result()
	if _, found := result[policies.Capacity]; !found {
		c.warn(fmt.Sprintf("no load of %s keeps verdict.limits, so it has no capacity", anchor.point.Workload()))
	}
	maps.Copy(result, metrics)
	return result, nil
}

// probe measures another load. One that the server fails at, or dies of, has no metrics.
func (c *capacitySearch) probe(ctx context.Context, anchor step, p tuner.Point) (tuner.Metrics, error) {
	setup, err := c.recipe.AtLoad(p, os.Getenv)
	if err != nil || !setup.SameServer(anchor.setup) {
		return nil, faultf(tuner.BadResult, "capacity is found on one server, and the recipe's settings differ at %s", p.ID())
	}
	if setup.Workload.Requests > 0 {
		setup.Workload.Requests = max(setup.Workload.Requests, fewestWaves*p.Conc)
	}
	c.log.notef("measuring %s", p.ID())
	metrics, err := c.form.measure(ctx, step{p, setup})
	if err == nil || ctx.Err() != nil {
		return metrics, err
	}
	f := failure(err)
	if errors.Is(err, errExposed) || f.Kind == tuner.Infrastructure {
		return nil, err
	}
	c.warn(fmt.Sprintf("%s counts as beyond capacity: %s", p.ID(), f.Detail))
	c.form, err = c.restart()
	return nil, err
}

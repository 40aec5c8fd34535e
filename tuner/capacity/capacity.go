// Package capacity finds the throughput at the heaviest load that keeps some limits on latency.
//
// It brackets that load, halves the bracket, and interpolates between its ends. The best
// passing load alone would fall short by up to the bracket's width, so that a finer grid
// could pass for a gain.
package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// smoothWidth is the ratio of a bracket's ends at which a smooth curve is interpolated: two halvings of a doubling.
	smoothWidth = 1.2
	// A bracket over which the strain rises by more than cliffRise may hold a cliff, and is halved down to cliffWidth.
	cliffRise  = 1.35
	cliffWidth = 1.02
	// reach is how many times the heaviest listed load a search goes. An open loop goes down to the square of that part of the lightest.
	reach = 16
	// A load that fails more requests than errorMargin, or gives shorter answers than
	// shortestAnswers of the first load's, breaks the limits whatever its latencies.
	errorMargin     = 0.01
	shortestAnswers = 0.75
)

// Search is a search for one workload's capacity on one server.
type Search struct {
	Limits map[policies.Metric]time.Duration
	// Listed are the loads to start from, lightest first: requests in flight or, if Open, requests a second.
	Listed []float64
	Open   bool

	readings []reading
}

type reading struct {
	load    float64
	metrics tuner.Metrics
	// strain is the greatest ratio of a latency to its limit. Up to 1 the load passes.
	strain float64
}

// Add takes in a measurement. The metrics of a load that could not be measured are nil.
func (s *Search) Add(load float64, metrics tuner.Metrics) {
	s.readings = append(s.readings, reading{load, metrics, s.strain(metrics)})
}

// Unstated returns a limited latency that a measurement lacks, or "".
func (s *Search) Unstated(metrics tuner.Metrics) policies.Metric {
	for _, m := range slices.Sorted(maps.Keys(s.Limits)) {
		if _, ok := metrics.Reading(m); !ok {
			return m
		}
	}
	return ""
}

func (s *Search) strain(metrics tuner.Metrics) float64 {
	_, served := metrics.Reading(policies.Throughput)
	short := len(s.readings) > 0 && answerLength(metrics) < shortestAnswers*answerLength(s.readings[0].metrics)
	if !served || short || s.Unstated(metrics) != "" || metrics[policies.ErrorRate] > errorMargin {
		return math.Inf(1)
	}
	strain := 0.0
	for m, limit := range s.Limits {
		strain = max(strain, metrics[m]/limit.Seconds())
	}
	return strain
}

// answerLength is NaN where the counts are not stated, and so never shorter than another.
func answerLength(m tuner.Metrics) float64 {
	return cmp.Or(m[policies.OutputTokens], math.NaN()) / cmp.Or(m[policies.RequestsCompleted], math.NaN())
}

// bracket returns the lightest load that failed, and the heaviest below it that passed. Either may be nil.
func (s *Search) bracket() (passed, failed *reading) {
	for i, r := range s.readings {
		if r.strain > 1 && (failed == nil || r.load < failed.load) {
			failed = &s.readings[i]
		}
	}
	for i, r := range s.readings {
		if r.strain <= 1 && (failed == nil || r.load < failed.load) && (passed == nil || r.load > passed.load) {
			passed = &s.readings[i]
		}
	}
	return passed, failed
}

// Next returns the load to measure, or false once the search is over. The first is the lightest listed.
func (s *Search) Next() (load float64, more bool) {
	passed, failed := s.bracket()
	untried := list.Filter(s.Listed, func(l float64) bool {
		return (passed == nil || l > passed.load) && (failed == nil || l < failed.load)
	})
	switch {
	case len(s.readings) == 0:
		return s.Listed[0], true
	case len(untried) > 0:
		return untried[len(untried)/2], true
	case failed == nil:
		return 2 * passed.load, 2*passed.load <= reach*slices.Max(s.Listed)
	case passed == nil:
		load = s.round(failed.load / 2)
		return load, load < failed.load && (!s.Open || load >= s.Listed[0]/(reach*reach))
	}
	width := smoothWidth
	if failed.strain > cliffRise*passed.strain {
		width = cliffWidth
	}
	load = s.round(math.Sqrt(passed.load * failed.load))
	return load, failed.load > width*passed.load && load > passed.load && load < failed.load
}

// round gives a closed loop whole requests, and a rate three digits.
func (s *Search) round(load float64) float64 {
	if !s.Open {
		return max(math.Round(load), 1)
	}
	scale := math.Pow(10, 2-math.Floor(math.Log10(load)))
	return math.Round(load*scale) / scale
}

// Result returns the capacity with the loads that bracket it. It is empty if no
// load passed, and lacks FailingLoad if none failed, so that it is a lower bound.
func (s *Search) Result() tuner.Metrics {
	passed, failed := s.bracket()
	if passed == nil {
		return tuner.Metrics{}
	}
	throughput := passed.metrics[policies.Throughput]
	result := tuner.Metrics{policies.Capacity: throughput, policies.PassingLoad: passed.load}
	if failed == nil {
		return result
	}
	result[policies.FailingLoad] = failed.load
	// Linear in the logarithms, up to where the strain is 1. Past a cliff throughput may fall, which is no news of this side.
	if beyond := failed.metrics[policies.Throughput]; beyond > throughput {
		share := math.Log(1/passed.strain) / math.Log(failed.strain/passed.strain)
		result[policies.Capacity] = throughput * math.Pow(beyond/throughput, share)
	}
	return result
}

// Load returns a point's rate if its loop is open, and else its requests in flight.
func Load(p tuner.Point) float64 { return cmp.Or(p.Rate, float64(p.Conc)) }

// At returns a point at another load.
func At(p tuner.Point, load float64) tuner.Point {
	if p.Rate > 0 {
		p.Rate = load
	} else {
		p.Conc = int(load)
	}
	return p
}

// Listed returns, lightest first, the loads at which some points have p's workload and layout.
func Listed(points []tuner.Point, p tuner.Point) []float64 {
	var loads []float64
	for _, other := range points {
		if At(other, 1) == At(p, 1) {
			loads = append(loads, Load(other))
		}
	}
	slices.Sort(loads)
	return loads
}

// Anchors returns the lightest point of each curve. It stands for the curve, and carries its capacity.
func Anchors(points []tuner.Point) []tuner.Point {
	return list.Filter(points, func(p tuner.Point) bool { return Load(p) == Listed(points, p)[0] })
}

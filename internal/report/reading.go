package report

import (
	"cmp"
	"strconv"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
)

// figureName words a metric as people write it, such as p99 TTFT.
func figureName(m policies.Metric) string {
	if statistic, latency, ok := m.Latency(); ok {
		return string(statistic) + " " + strings.ToUpper(string(latency))
	}
	if m == policies.ErrorRate {
		return "failed requests"
	}
	return MetricName(m)
}

// shortName is a figure's name without its unit.
func shortName(m policies.Metric) string {
	if m.HigherIsBetter() {
		return string(m)
	}
	return figureName(m)
}

// reading writes one figure. A latency has its unit; a rate's is in its name.
func reading(m policies.Metric, value float64) string { return readingBeside(m, value, value) }

// readingBeside writes a figure in a unit that suits another too.
func readingBeside(m policies.Metric, value, other float64) string {
	_, _, timed := m.Latency()
	switch {
	case m == policies.ErrorRate:
		return tuner.Percent(policies.Fraction(value))
	case timed && min(value, other) >= 1:
		return Figure(value) + " s"
	case timed:
		return Figure(1000*value) + " ms"
	default:
		return Figure(value)
	}
}

// readings writes both arms' figures at a point.
func readings(m policies.Metric, r tuner.PointResult) string {
	side := func(ms, other tuner.Metrics) string {
		value, ok := ms.Reading(m)
		if _, stated := ms[m]; !ok && !stated {
			return unknown
		}
		return readingBeside(m, value, cmp.Or(other[m], value))
	}
	return side(r.Control, r.Candidate) + " → " + side(r.Candidate, r.Control)
}

// movement writes a gain with the sign of the figure's own movement, so that a latency that rises has a plus.
func movement(m policies.Metric, gain policies.Fraction) string {
	if m.HigherIsBetter() {
		return Percent(gain)
	}
	return Percent(-gain)
}

// exactly writes a number that someone chose, such as a load, with no exponent.
func exactly(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// pointName names a point, and its partner if that is another.
func pointName(r tuner.PointResult) string {
	if r.Partner != nil {
		return string(r.Point.ID() + " → " + r.Partner.ID())
	}
	return string(r.Point.ID())
}

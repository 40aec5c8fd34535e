package tuner

import (
	"cmp"
	"math"
	"slices"

	"nightjar/policies"
)

const (
	// FewestPerSlot is the least that a point sends for each request in flight. With
	// fewer, half of them would be the opening burst.
	FewestPerSlot = 3
	// BriefLength is the Length of an agentic point in a Brief launch: 20 minutes of its hour.
	BriefLength Length = 1.0 / 3
)

// Length is how long a point ran, as a share of its full length. Zero stands
// for the whole. A short run reads lower, so it is compared only with its like.
type Length float64

// Share returns the length as a number from 0 to 1.
func (l Length) Share() float64 { return cmp.Or(float64(l), 1) }

// Short reports a run of less than full length.
func (l Length) Short() bool { return l.Share() < 1 }

// FullRequests is how many requests a closed loop sends, unless its recipe states a number.
func (p Point) FullRequests() int { return RequestsPerSlot * p.Conc }

// Shortens reports whether a point may send fewer requests than in full: it is a
// closed loop of counted requests, and the recipe states no number for it.
func (r Recipe) Shortens(p Point) bool {
	return p.Conc > 0 && p.Rate == 0 && p.Dataset != Agentic && !slices.Contains(r.StatedRequests, p.ID())
}

// Length returns how long the launch asks a point to run.
func (l Launch) Length(p Point) Length {
	if l.Brief && p.Dataset == Agentic {
		return BriefLength
	}
	return lengthOf(p, float64(l.Requests[p.ID()]))
}

func lengthOf(p Point, requests float64) Length {
	if full := float64(p.FullRequests()); requests < full {
		return Length(requests / full)
	}
	return 0
}

// Ran returns the length of one of the launch's measurements. A harness that
// sent another number than it was asked for keeps to a length of its own, which is its full one.
func (l Launch) Ran(m Measurement) Length {
	asked, ok := l.Requests[m.Point.ID()]
	if !ok {
		return m.Length
	}
	const slack = 0.1 // for a harness that counts only the requests that it completed
	sent := cmp.Or(m.Metrics[policies.RequestsSent], m.Metrics[policies.RequestsCompleted], float64(asked))
	if math.Abs(sent/float64(asked)-1) > slack {
		return 0
	}
	return l.Length(m.Point)
}

// AtFullLength returns those of the measurements that were not shortened.
func AtFullLength(measurements []Measurement) []Measurement {
	return slices.DeleteFunc(slices.Clone(measurements), func(m Measurement) bool { return m.Length.Short() })
}

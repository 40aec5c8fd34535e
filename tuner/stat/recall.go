package stat

import (
	"slices"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

// Latest returns the last few launches of a fingerprint since a time that have all of some points, oldest first.
func (n Noise) Latest(fingerprint string, since time.Time, points []tuner.PointID, most int) []PastLaunch {
	kept := slices.DeleteFunc(slices.Clone(n.Launches), func(l PastLaunch) bool {
		return l.Fingerprint != fingerprint || l.At.Before(since) ||
			slices.ContainsFunc(points, func(id tuner.PointID) bool { return l.Points[id] == nil })
	})
	return kept[max(len(kept)-most, 0):]
}

// Means returns a metric's mean over some points, on its axis, in every launch that has them all.
func (n Noise) Means(m policies.Metric, points []tuner.PointID) []float64 {
	return slices.Concat(n.runs(m, points)...)
}

// Own returns each point's variance without the offset that a launch's points
// share, which is the part that grows as a point gets shorter. It is nil if too
// few launches are remembered. A lone point's variance is all taken as its own.
func (n Noise) Own(m policies.Metric, points []tuner.PointID) map[tuner.PointID]float64 {
	whole := Noise{Launches: slices.DeleteFunc(slices.Clone(n.Launches), func(l PastLaunch) bool {
		return slices.ContainsFunc(points, func(id tuner.PointID) bool { _, ok := l.Points[id].Reading(m); return !ok })
	})}
	means, count := whole.runs(m, points), float64(len(points))
	own := map[tuner.PointID]float64{}
	for _, id := range points {
		var v Variance
		for i, run := range whole.runs(m, []tuner.PointID{id}) {
			if count > 1 {
				for k := range run {
					run[k] -= means[i][k]
				}
			}
			v = v.Pool(VarianceOf(run))
		}
		if v.DF < MinPriorDF {
			return nil
		}
		own[id] = v.Value * count / max(count-1, 1)
	}
	return own
}

package judge

import (
	"cmp"
	"maps"
	"slices"

	"nightjar/tuner"
)

type scoreKey struct {
	task, metric string
	point        tuner.PointID
}

// pairScores pools each arm's evaluations, and pairs the scores in order of name.
func pairScores(control, candidate []tuner.LaunchResult) []TaskAccuracy {
	// A percentage that has collapsed to 0.9 reads as 90% until it is seen beside the other arm's.
	percent := map[string]bool{}
	for _, l := range slices.Concat(control, candidate) {
		for _, s := range l.Scores {
			percent[s.Task] = percent[s.Task] || s.Percent
		}
	}
	before, after := poolScores(control, percent), poolScores(candidate, percent)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(keys, func(a, b scoreKey) int {
		return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(a.metric, b.metric), cmp.Compare(a.point, b.point))
	})
	var tasks []TaskAccuracy
	for _, key := range slices.Compact(keys) {
		tasks = append(tasks, TaskAccuracy{
			Task: key.task, Metric: key.metric, Point: key.point,
			Control: before[key].mean, Candidate: after[key].mean, Runs: min(before[key].runs, after[key].runs),
		})
	}
	return tasks
}

type pooledScore struct {
	mean *tuner.Score
	runs int
}

// poolScores averages an arm's scores and their standard errors. Repeats ask
// the same questions, so they do not shrink the error.
func poolScores(launches []tuner.LaunchResult, percent map[string]bool) map[scoreKey]pooledScore {
	pools := map[scoreKey]pooledScore{}
	for _, l := range launches {
		for _, s := range l.Scores {
			if usable := s.Value >= 0 && s.Value <= 1 && s.StdErr >= 0 && s.StdErr <= 1; !usable {
				continue
			}
			if percent[s.Task] && !s.Percent {
				s.Value /= 100
				s.StdErr /= 100
			}
			key := scoreKey{s.Task, s.Metric, s.Point}
			pool := pools[key]
			if pool.mean == nil {
				pool.mean = &tuner.Score{Task: s.Task, Metric: s.Metric, Point: s.Point}
			}
			pool.runs++
			pool.mean.Value += (s.Value - pool.mean.Value) / float64(pool.runs)
			pool.mean.StdErr += (s.StdErr - pool.mean.StdErr) / float64(pool.runs)
			pools[key] = pool
		}
	}
	return pools
}

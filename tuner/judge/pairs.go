package judge

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// DecidePairs is Decide for arms whose points may differ. The input's Points are the control's paired
// ones, and its rounds name each arm's figures by that arm's own points. An added point
// earns no gain and blocks nothing; a lost one rules out a pass.
func DecidePairs(t Input, pairing tuner.Pairing) tuner.Judgement {
	moved := list.Filter(pairing.Pairs, tuner.Pair.Moved)
	t.otherRequests = map[tuner.PointID]bool{}
	t.Rounds = slices.Clone(t.Rounds)
	for i, r := range t.Rounds {
		t.Rounds[i] = alignRound(r, moved)
	}
	partners := map[tuner.PointID]*tuner.Point{}
	for _, pair := range moved {
		partners[pair.Control.ID()] = &pair.Candidate
		t.otherRequests[pair.Control.ID()] = pair.Control.GPUs() != pair.Candidate.GPUs()
	}
	j := Decide(t)
	for i, p := range j.Points {
		j.Points[i].Partner = partners[p.Point.ID()]
	}
	if len(moved) > 0 {
		j.Notes = append(j.Notes, "Points that differ are paired by workload and users per GPU, "+
			"and their throughput is divided by all their GPUs.")
	}
	j.Notes = append(j.Notes, crossings(j, t.Policy)...)
	withholdPass(&j, pairing)
	return j
}

// alignRound names the candidate's figures by the control's points, and makes both arms' comparable.
func alignRound(r tuner.Round, moved []tuner.Pair) tuner.Round {
	aligned := tuner.Round{Control: map[tuner.PointID]tuner.Metrics{}, Candidate: map[tuner.PointID]tuner.Metrics{}}
	aligned.Lengths = r.Lengths
	maps.Copy(aligned.Control, r.Control)
	maps.Copy(aligned.Candidate, r.Candidate)
	for _, pair := range moved {
		id := pair.Control.ID()
		control, hasControl := r.Control[id]
		candidate, hasCandidate := r.Candidate[pair.Candidate.ID()]
		// The counts are brought down to the smaller arm's, so that no tail seems to rest on more than it does.
		ratio := requestRatio(pair, control, candidate)
		if hasControl {
			aligned.Control[id] = scaleCounts(control.OverAllGPUs(pair.Control), min(ratio, 1))
		}
		// A partner that two points share may have been run for the other alone.
		if hasCandidate && (hasControl || !isShared(pair, moved)) {
			aligned.Candidate[id] = scaleCounts(candidate.OverAllGPUs(pair.Candidate), min(1/ratio, 1))
		}
	}
	return aligned
}

func isShared(pair tuner.Pair, all []tuner.Pair) bool {
	return slices.ContainsFunc(all, func(o tuner.Pair) bool { return o != pair && o.Candidate == pair.Candidate })
}

// requestRatio is how many requests the candidate owes for each of the control's: as many for each user.
// A client that sends a fixed number, or at least some, lies between that and the same number in all.
func requestRatio(pair tuner.Pair, control, candidate tuner.Metrics) float64 {
	users := float64(max(pair.Candidate.GPUs(), 1)) / float64(max(pair.Control.GPUs(), 1))
	if ours, theirs, ok := (armPair{control: control, candidate: candidate}).readings(policies.RequestsSent); ok {
		return min(max(theirs/ours, min(users, 1)), max(users, 1))
	}
	return users
}

func scaleCounts(ms tuner.Metrics, factor float64) tuner.Metrics {
	scaled := maps.Clone(ms)
	for m := range scaled {
		if m.IsCount() {
			scaled[m] *= factor
		}
	}
	return scaled
}

// withholdPass counts the lost points as missing. The rounds still settle what the rest of the curve does.
func withholdPass(j *tuner.Judgement, pairing tuner.Pairing) {
	if len(pairing.Lost) == 0 {
		return
	}
	lost := tuner.IDs(pairing.Lost)
	j.Missing = append(j.Missing, lost...)
	j.Hopeless = false
	if tuner.MustNotHarm.Passes(j.Verdict) {
		j.Verdict = tuner.Inconclusive
	}
	why := fmt.Sprintf("The candidate has no point with the workload and users per GPU of %s, so it cannot pass.",
		listPoints(lost))
	if len(j.Points) > 0 {
		why += " For the rest: " + j.Why
	}
	j.Why = why
}

// crossings says where each arm wins, on each workload where both do by more than a point's margin.
func crossings(j tuner.Judgement, policy policies.Verdict) []string {
	var workloads, notes []string
	wins, losses := map[string][]tuner.PointID{}, map[string][]tuner.PointID{}
	margin := policy.Margin(j.Objective)
	byLoad := func(a, b tuner.PointResult) int { return cmp.Compare(a.Point.LoadPerGPU(), b.Point.LoadPerGPU()) }
	for _, p := range slices.SortedStableFunc(slices.Values(j.Points), byLoad) {
		workload := p.Point.Workload()
		workloads = list.AppendNew(workloads, workload)
		switch {
		case p.Gain == nil:
		case p.Gain.Value > margin:
			wins[workload] = append(wins[workload], p.Point.ID())
		case p.Gain.Value < -margin:
			losses[workload] = append(losses[workload], p.Point.ID())
		}
	}
	for _, w := range workloads {
		if len(wins[w]) > 0 && len(losses[w]) > 0 {
			notes = append(notes, fmt.Sprintf("The curves cross on %s: the candidate wins at %s, and the control at %s.",
				w, listPoints(wins[w]), listPoints(losses[w])))
		}
	}
	return notes
}

// PlaceUnpaired gives a judgement its added and lost points, with the typical figures of the launches that
// have them, and says of each added one whether it is on the frontier. The verdict stays as it is.
func PlaceUnpaired(j *tuner.Judgement, pairing tuner.Pairing, launches []tuner.Round) {
	e := &evidence{Input: Input{Rounds: launches}}
	j.Added, j.Lost = nil, nil
	for _, p := range pairing.Lost {
		control, _ := e.typical(p.ID(), true)
		j.Lost = append(j.Lost, tuner.Unpaired{Point: p, Metrics: control})
	}
	for _, p := range pairing.Added {
		_, candidate := e.typical(p.ID(), true)
		j.Added = append(j.Added, tuner.Unpaired{Point: p, Metrics: candidate})
	}
	if len(j.Added) == 0 {
		return
	}
	curves := map[string][]tuner.Metrics{}
	for _, m := range slices.Concat(j.Curve(tuner.Control), j.Curve(tuner.Candidate)) {
		curves[m.Point.Workload()] = append(curves[m.Point.Workload()], m.Metrics.OverAllGPUs(m.Point))
	}
	for i, added := range j.Added {
		j.Added[i].Standing = standing(added.Metrics.OverAllGPUs(added.Point), curves[added.Point.Workload()])
	}
}

// standing says whether any of the others is as good on both axes, and better on one.
func standing(own tuner.Metrics, others []tuner.Metrics) tuner.Standing {
	if !own.Usable() {
		return tuner.Unmeasured
	}
	if _, ok := own.Reading(policies.Interactivity); !ok {
		return tuner.Unplaced
	}
	for _, other := range others {
		pair := armPair{control: own, candidate: other}
		speed, otherSpeed, timed := pair.readings(policies.Interactivity)
		rate, otherRate, counted := pair.readings(policies.Throughput)
		if !counted {
			rate, otherRate, counted = pair.readings(policies.TotalThroughput)
		}
		beaten := otherSpeed >= speed && otherRate >= rate && (otherSpeed > speed || otherRate > rate)
		if timed && counted && beaten {
			return tuner.Dominated
		}
	}
	return tuner.OnFrontier
}

// AlignScores returns the control's launches with their scores at the points where the candidate
// was evaluated. Where its partner has no score, all the control's scores of that task stand in.
func AlignScores(pairing tuner.Pairing, control, candidate []tuner.LaunchResult) []tuner.LaunchResult {
	var theirs []scoreKey
	for _, l := range candidate {
		for _, s := range l.Scores {
			theirs = list.AppendNew(theirs, scoreKey{s.Task, s.Metric, s.Point})
		}
	}
	aligned := slices.Clone(control)
	for i, l := range control {
		aligned[i].Scores = list.Filter(l.Scores, func(s tuner.Score) bool {
			return !slices.ContainsFunc(theirs, func(k scoreKey) bool { return k.task == s.Task && k.metric == s.Metric })
		})
		for _, k := range theirs {
			scores := list.Filter(l.Scores, func(s tuner.Score) bool { return k.task == s.Task && k.metric == s.Metric })
			paired := list.Filter(scores, func(s tuner.Score) bool {
				return pairing.Partners([]tuner.PointID{s.Point})[0] == k.point
			})
			if len(paired) > 0 {
				scores = paired
			}
			for _, s := range scores {
				s.Point = k.point
				aligned[i].Scores = append(aligned[i].Scores, s)
			}
		}
	}
	return aligned
}

// drawnApart widens a rule for arms that send different requests. A client with a
// fixed seed draws the same ones in every round, so rounds do not average the gap out.
func (r workRule) drawnApart() workRule {
	r.slack = max(r.slack, workZ*math.Sqrt2*r.unseen)
	return r
}

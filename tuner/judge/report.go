package judge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// report fills in what a reader needs beside the verdict.
func (e *evidence) report(j *tuner.Judgement, f findings, g ground) {
	costly := slices.ContainsFunc(e.points, func(p *pointEvidence) bool { return p.once })
	for _, p := range e.points {
		result := tuner.PointResult{Point: p.Point, Rounds: p.rounds, Proof: costly && !p.once, Fault: p.fault}
		result.Control, result.Candidate = e.typical(p.id, p.trimmed() || f.overall.Outliers > 0)
		for _, c := range p.checks {
			result.Guards = append(result.Guards, c.Guard)
		}
		if len(p.checks) > 0 {
			result.Gain = p.checks[0].Change // the objective is guarded first
		}
		j.Points = append(j.Points, result)
		if p.missing && len(e.Rounds) > 0 {
			j.Missing = append(j.Missing, p.id)
		}
	}
	j.Why = e.explain(*j, f, g) + e.trade()
	j.Notes, j.Unproven = e.notes(f)
	j.Rules = rulesOf(e.Policy)
	if e.Goal == tuner.MustGain && !f.gain && !f.partGain && len(j.Next) == 0 {
		j.Notes = append(j.Notes, e.standout()...)
	}
}

// typical returns the centre of each metric at one point, for each arm, at full length.
func (e *evidence) typical(id tuner.PointID, outliers bool) (control, candidate tuner.Metrics) {
	of := func(arm func(tuner.Round) tuner.Metrics) tuner.Metrics {
		values := make(map[policies.Metric][]float64, 16)
		for _, r := range e.Rounds {
			if r.Lengths[id].Short() {
				continue
			}
			for m, value := range arm(r) {
				if !math.IsNaN(value) && !math.IsInf(value, 0) {
					values[m] = append(slices.Grow(values[m], len(e.Rounds)-len(values[m])), value)
				}
			}
		}
		centres := tuner.Metrics{}
		for m, xs := range values {
			centres[m] = centre(m, xs, outliers)
		}
		return centres
	}
	control = of(func(r tuner.Round) tuner.Metrics { return r.Control[id] })
	candidate = of(func(r tuner.Round) tuner.Metrics { return r.Candidate[id] })
	return control, candidate
}

func (e *evidence) explain(j tuner.Judgement, f findings, g ground) string {
	switch {
	case len(e.points) == 0:
		return "There is no point to compare."
	case g == groundUnmeasured:
		return "Nothing has been measured yet."
	case g == groundMissing && !e.states(e.objective):
		return fmt.Sprintf("No result states %s, which is the objective.", e.objective)
	case g == groundMissing:
		return fmt.Sprintf("An arm has no usable result at %s, so the change cannot pass.%s",
			listPoints(j.Missing), e.firstFault())
	}
	return fmt.Sprintf("The gain in %s is %s after %s%s.", e.objective, spell(j.Gain),
		tuner.Counted(f.overall.Rounds+f.overall.Outliers, "round"), e.conclude(j, f, g))
}

func (e *evidence) conclude(j tuner.Judgement, f findings, g ground) string {
	harm := fmt.Sprintf("the loss is beyond the %s allowed", tuner.Percent(e.Policy.MaxLoss))
	if e.anyCheck(guardCheck.broken) && (!f.loss || j.Verdict == tuner.Mixed) {
		harm = e.worstGuard(guardCheck.broken)
	}
	switch {
	case j.Verdict == tuner.Improved && e.anyCheck(guardCheck.traded):
		return ", and every checked guard holds but that on TPOT"
	case j.Verdict == tuner.Improved:
		return ", and every checked guard holds"
	case j.Verdict == tuner.Equivalent && j.Gain.Value >= e.Policy.MinGain:
		return fmt.Sprintf(": a loss beyond %s is ruled out, and the gain is not proven",
			tuner.Percent(e.Policy.MaxLoss))
	case j.Verdict == tuner.Equivalent:
		return fmt.Sprintf(": a loss beyond %s is ruled out, and no gain of %s is shown",
			tuner.Percent(e.Policy.MaxLoss), tuner.Percent(e.Policy.MinGain))
	case j.Verdict == tuner.Mixed && f.gain:
		return ": there is a real gain, but " + harm
	case j.Verdict == tuner.Mixed:
		return ": there is a real gain at part of the curve, but " + harm
	case j.Verdict == tuner.Regressed:
		return ": " + harm
	case g == groundGuard && e.anyCheck(guardCheck.broken):
		return ", but " + e.worstGuard(guardCheck.broken)
	case g == groundGuard:
		return ", but " + e.worstGuard(guardCheck.doubtful) + stillNeeded(j)
	case g == groundCover:
		return " at the points that carry the proof, but those measured once do not bear that out"
	// After one round, points that merely differ in their gain would pass for noise.
	case g == groundHopeless && f.overall.Rounds > 1 && f.overall.StdErr() > stat.HighNoise+e.minGain():
		return ": no gain shows, though noise this large could hide one" + stillNeeded(j)
	case g == groundHopeless && e.Final:
		return fmt.Sprintf(": a gain of %s is unlikely, but nothing is proven", tuner.Percent(e.Policy.MinGain)) +
			stillNeeded(j)
	case g == groundHopeless && f.overall.Rounds == 1:
		return fmt.Sprintf(": one round proves nothing, but a gain of %s is too unlikely to pay for another",
			tuner.Percent(e.Policy.MinGain))
	case g == groundHopeless:
		return fmt.Sprintf(": a gain of %s is too unlikely to pay for another round", tuner.Percent(e.Policy.MinGain))
	case f.overall.Rounds == 1:
		return ", and one round cannot tell a change from a lucky launch" + stillNeeded(j)
	case !f.overall.Replicated():
		return fmt.Sprintf(", and a pass needs %d rounds unless the recipe's noise is known", policies.MinRounds) +
			stillNeeded(j)
	case f.loss || e.anyCheck(guardCheck.harmful):
		return ": " + harm + ", and it is open whether some points gain"
	default:
		return ", which the noise leaves open" + stillNeeded(j)
	}
}

func stillNeeded(j tuner.Judgement) string {
	if j.MoreRounds >= maxMoreRounds {
		return fmt.Sprintf("; even %d more rounds may not settle it", maxMoreRounds)
	}
	return fmt.Sprintf("; about %s should settle it", tuner.Counted(j.MoreRounds, "more round"))
}

// worstGuard describes the first chosen guard of the point where that stands
// furthest on the wrong side. There must be one.
func (e *evidence) worstGuard(is func(guardCheck) bool) string {
	points := list.Filter(e.paired, func(p *pointEvidence) bool { return p.has(is) })
	first := func(p *pointEvidence) guardCheck { return p.checks[slices.IndexFunc(p.checks, is)] }
	worst := slices.MinFunc(points, func(a, b *pointEvidence) int {
		return cmp.Compare(first(a).room.Mean, first(b).room.Mean)
	})
	text := fmt.Sprintf("at %s %s", worst.id, first(worst).Detail)
	if first(worst).doubtful() {
		text += ", which is in doubt"
	}
	if len(points) > 1 {
		text += fmt.Sprintf(" (the worst of %d points)", len(points))
	}
	return text
}

// notes lists the limits of the evidence, and those of them that leave something unproven.
func (e *evidence) notes(f findings) (notes, unproven []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	gap := func(when bool, format string, args ...any) {
		if note(when, format, args...); when {
			unproven = append(unproven, notes[len(notes)-1])
		}
	}
	var proof, trimmed, unclear []tuner.PointID
	for _, p := range e.proof {
		proof = append(proof, p.id)
		if p.trimmed() {
			trimmed = append(trimmed, p.id)
		}
		if p.has(func(c guardCheck) bool {
			return c.State == tuner.GuardHeld && !c.clear() && !c.Traded
		}) {
			unclear = append(unclear, p.id)
		}
	}
	gap(len(proof) > 0 && len(proof) < len(e.paired),
		"The gain and its interval are those of %s. Measured once, and checked against the margins only: %s.",
		listPoints(proof), tuner.Counted(len(e.paired)-len(proof), "other point"))
	note(e.objective == policies.TotalThroughput && e.Policy.Objective != e.objective,
		"No result states output throughput, so total throughput is judged.")
	note(f.overall.Prior == stat.PriorUsed,
		"The rounds agree with the recipe's remembered noise, which counts toward the interval.")
	note(f.overall.Prior == stat.PriorRejected,
		"The rounds do not agree with the recipe's remembered level or noise, so that memory is not used.")
	note(e.Tries > 0, "The change was tried %s before without a pass, so the interval is wider.",
		tuner.Counted(e.Tries, "time"))
	note(e.Rivals > 0, "The attempt tried %s first, and they divide its risk, so the interval is wider.",
		tuner.Counted(e.Rivals, "other candidate"))
	short := len(list.Filter(e.paired, (*pointEvidence).shortened))
	note(short > 0, "After the first round, both arms sent fewer requests at %s. "+
		"Gains rest on all rounds, and the other figures on those of full length.", tuner.Counted(short, "quiet point"))
	note(f.overall.Outliers > 0, "The overall gain leaves out %s that stood wildly apart from the rest.",
		tuner.Counted(f.overall.Outliers, "round"))
	note(len(trimmed) > 0, "A reading that stood wildly apart from the rest is left out of a guard at %s.",
		listPoints(trimmed))
	gap(len(unclear) > 0,
		"At %s a guard is within its own noise of the margin or limit. It counts as held, but is not proven.",
		listPoints(unclear))
	var few []tuner.PointID
	for _, p := range e.paired {
		unguarded := func(family []policies.Metric) bool {
			return !p.guards(family[0]) && len(e.series(family[0], p).Control) > 0
		}
		if p.requests() < tailRequests && slices.ContainsFunc(tailFamilies, unguarded) {
			few = append(few, p.id)
		}
	}
	gap(len(few) > 0, "The tails are not guarded at %s, for want of %d requests.", listPoints(few), tailRequests)
	note(e.floored, "Goodput under %s of a point's best counts as that much, which understates the change there.",
		tuner.Percent(goodputFloor))
	return notes, unproven
}

// standout names the best point if it gains clearly. That is a lead and no
// proof, since it was picked after the fact.
func (e *evidence) standout() []string {
	const stdErrs = 3
	if len(e.paired) < 2 {
		return nil
	}
	change := func(p *pointEvidence) stat.Contrast { return p.checks[0].change }
	best := slices.MaxFunc(e.paired, func(a, b *pointEvidence) int {
		return cmp.Compare(change(a).Mean, change(b).Mean)
	})
	if c := change(best); c.At(-stdErrs) < max(e.minGain(), stat.Median(e.steps(e.paired))) {
		return nil
	}
	return []string{fmt.Sprintf("%s stands out with %s. That is not proven: to test it, "+
		"limit the change to such points with --when.",
		best.id, tuner.SignedPercent(stat.Axis(e.objective).Gain(change(best).Mean)))}
}

func spell(e *tuner.Estimate) string {
	if !e.Bounded() {
		return tuner.SignedPercent(e.Value)
	}
	return fmt.Sprintf("%s (95%% interval %s to %s)",
		tuner.SignedPercent(e.Value), tuner.SignedPercent(*e.Low), tuner.SignedPercent(*e.High))
}

func betterOrWorse(gain policies.Fraction) string {
	if gain > 0 {
		return fmt.Sprintf("%.1f%% better", 100*gain)
	}
	return fmt.Sprintf("%.1f%% worse", 100*math.Abs(float64(gain)))
}

// listPoints names a few points, and counts the rest.
func listPoints(ids []tuner.PointID) string {
	const most = 4
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, string(id))
	}
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(ids)-most)
	}
	return strings.Join(names, ", ")
}

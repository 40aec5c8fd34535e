// Package judge says what measurements prove: the verdict on a change and the
// points to measure next, whether accuracy held, and whether a control agrees
// with its published results. docs/statistics.md gives the method.
package judge

import (
	"math"
	"slices"
	"sort"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// These were tuned against BenchmarkVerdicts; docs/statistics.md explains them.
const (
	// lookAlpha is the one-sided significance level of each look up to PlannedRounds,
	// as in Pocock's group-sequential test. Later looks get less.
	lookAlpha = 0.015
	// PlannedRounds settle a guard, or a loss. Only a verdict that is still in reach gets more.
	PlannedRounds = 8
	// Where a gain or a loss is at stake that level is divided by claimDivisor,
	// or by priorClaimDivisor if the rounds agree with the remembered noise.
	claimDivisor      = 10
	priorClaimDivisor = 3.75
	// mostLookDivisor bounds what a noisy trial divides it by again.
	mostLookDivisor = 15
	// futilityZ is how many standard errors are added to an estimate before the
	// trial is stopped for futility.
	futilityZ = 0.1
	// soughtGain is the gain, in multiples of the minimum and at least leastSought, that a trial
	// should not miss. It is given up once no gain is likelier than that by refutingOdds, as a logarithm.
	soughtGain   = 3
	leastSought  = 0.03
	refutingOdds = 3.8
	// rememberedOdds multiplies those where the noise is remembered, so that no round is spent on a mere guess at it.
	rememberedOdds = 1.3
	// continueZ is how many standard errors from zero make an effect worth a round.
	continueZ = 2.0
	// lossContinueZ is the same for a loss, whose proof only names the reason for closing.
	lossContinueZ = 2.5
	// maxMoreRounds bounds Judgement.MoreRounds.
	maxMoreRounds = 100
)

// Decide says what the rounds so far prove, and which points to measure next.
// It may be called after every round: its error rates allow for that.
func Decide(t Input) tuner.Judgement {
	e := gatherEvidence(t)
	j := tuner.Judgement{
		Verdict: tuner.Inconclusive, Objective: e.objective, Rounds: len(t.Rounds), Points: []tuner.PointResult{},
	}
	j.Unchecked = e.checkGuards()
	var f findings
	if len(e.proof) > 0 {
		f = e.weigh()
		j.Gain = f.overall.Estimate(stat.Axis(e.objective), e.alphaFor(f.overall))
	}
	r := e.decide(f)
	j.Verdict, j.Hopeless = r.verdict, r.hopeless
	if !t.Final && (len(t.Rounds) == 0 || !e.spent()) {
		for _, p := range r.next {
			j.Next = append(j.Next, p.id)
		}
	}
	if j.Verdict == tuner.Inconclusive {
		j.MoreRounds = e.moreRounds(f)
	}
	e.report(&j, f, r.ground)
	return j
}

// ground names the rule that a ruling followed, for its explanation.
type ground int

const (
	groundUnmeasured ground = iota
	groundProven
	groundHarm
	groundMissing
	groundGuard
	groundCover
	groundHopeless
	groundOpen
)

// ruling is a verdict as it stands, and the points that could still change it.
type ruling struct {
	verdict  tuner.Verdict
	ground   ground
	next     []*pointEvidence
	hopeless bool
}

// decide applies the rules in order: harm first, so that no gain can hide it.
func (e *evidence) decide(f findings) ruling {
	harm := f.loss || e.anyCheck(guardCheck.harmful)
	gain := f.gain || f.partGain
	switch {
	case len(e.Rounds) == 0 && len(e.points) > 0:
		return ruling{verdict: tuner.Inconclusive, ground: groundUnmeasured, next: e.points}
	case slices.ContainsFunc(e.points, func(p *pointEvidence) bool { return p.failing }):
		return ruling{verdict: tuner.Regressed, ground: groundMissing}
	case gain && (harm || e.anyCheck(guardCheck.broken)):
		return ruling{verdict: tuner.Mixed, ground: groundHarm}
	case harm && (f.mayGain || f.partMayGain) && !e.lastLook() && !e.anyMissing():
		return ruling{verdict: tuner.Inconclusive, ground: groundOpen, next: e.proof}
	case harm:
		return ruling{verdict: tuner.Regressed, ground: groundHarm}
	case e.anyMissing() || len(e.proof) == 0:
		return ruling{verdict: tuner.Inconclusive, ground: groundMissing}
	case f.gain:
		return e.pass(tuner.Improved, e.minGain())
	case e.Goal == tuner.MustNotHarm && f.safe:
		return e.pass(tuner.Equivalent, e.maxLoss())
	case e.Goal == tuner.MustNotHarm && !f.maySafe && !f.mayLose && !f.partMayGain:
		return ruling{verdict: tuner.Inconclusive, ground: groundOpen}
	case e.Goal == tuner.MustNotHarm:
		return ruling{verdict: tuner.Inconclusive, ground: groundOpen, next: e.proof}
	default:
		return e.withoutGain(f)
	}
}

// pass gives a verdict that the overall contrast has earned, once every guard
// holds and the points measured only once do not pull the mean below its bar.
func (e *evidence) pass(v tuner.Verdict, bar float64) ruling {
	blocked := slices.ContainsFunc(e.paired, func(p *pointEvidence) bool {
		return p.has(guardCheck.broken) || p.once && !e.Recheck && p.has(guardCheck.doubtful)
	})
	doubtful := list.Filter(e.paired, func(p *pointEvidence) bool { return p.has(guardCheck.doubtful) })
	switch {
	case blocked || e.lastLook() && e.anyCheck(guardCheck.stuck):
		return ruling{verdict: tuner.Inconclusive, ground: groundGuard}
	case len(doubtful) > 0:
		return ruling{verdict: tuner.Inconclusive, ground: groundGuard, next: doubtful}
	case len(e.proof) == len(e.paired) || stat.Mean(e.steps(e.paired)) >= bar:
		return ruling{verdict: v, ground: groundProven}
	case v == tuner.Improved && e.Goal == tuner.MustNotHarm:
		return e.pass(tuner.Equivalent, e.maxLoss())
	default:
		return ruling{verdict: tuner.Inconclusive, ground: groundCover}
	}
}

// withoutGain rules on a change that must gain and has not yet. It spends no
// round on showing that a useless change is also harmless.
func (e *evidence) withoutGain(f findings) ruling {
	open := f.mayGain || f.mayLose || f.partMayGain
	if open && !e.spent() {
		return ruling{verdict: tuner.Inconclusive, ground: groundOpen, next: e.proof}
	}
	if f.safe && f.overall.Mean < e.minGain() {
		if r := e.pass(tuner.Equivalent, e.maxLoss()); r.verdict == tuner.Equivalent {
			return r
		}
	}
	if f.overall.At(futilityZ) >= e.minGain() {
		return ruling{verdict: tuner.Inconclusive, ground: groundOpen}
	}
	return ruling{verdict: tuner.Inconclusive, ground: groundHopeless, hopeless: true}
}

// moreRounds counts the rounds after which the overall contrast and every
// doubtful guard would be settled, if their estimates stayed as they are.
func (e *evidence) moreRounds(f findings) int {
	if len(e.proof) == 0 || e.anyMissing() {
		return policies.MinRounds
	}
	unsettled := func(more int) bool {
		later := f.overall.After(more)
		if e.loses(later) {
			return false
		}
		equivalent := e.safe(later) && (e.Goal == tuner.MustNotHarm || later.Mean < e.minGain())
		return !e.gains(later) && !equivalent || e.anyCheck(func(c guardCheck) bool {
			return c.doubtful() && math.Abs(c.room.Mean) < clearanceZ*c.room.After(more).StdErr() &&
				more < PlannedRounds
		})
	}
	// The contrast only narrows, so the first count that settles it is found by halving.
	return 1 + sort.Search(maxMoreRounds-1, func(i int) bool { return !unsettled(i + 1) })
}

// Input is everything that the judge may know about one candidate of one recipe.
type Input struct {
	Points []tuner.Point // those that the change touches
	Rounds []tuner.Round // in the order run
	Goal   tuner.Goal
	Policy policies.Verdict
	Noise  stat.Noise // what the recipe's control did before this attempt
	// Tries counts earlier trials of the same change that ended without a pass.
	Tries int
	// Rivals counts the attempt's earlier candidates that were set against the same control.
	Rivals int
	// Proof, if set, lists the only points that can be afforded more than once.
	Proof []tuner.PointID
	// Recheck makes one exception to Proof: a point whose only reading breaks a
	// margin is measured again, if it is all that stands in the way of a pass.
	Recheck bool
	// Final says that no further round can be had.
	Final bool

	// otherRequests marks the points whose partners send another number of requests.
	otherRequests map[tuner.PointID]bool
}

package tuner

import (
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

// These were tuned against BenchmarkVerdicts; docs/statistics.md explains them.
const (
	// lookRisk is the one-sided risk of each look at a trial of plannedRounds.
	lookRisk      = 0.015
	plannedRounds = 8
	// Where a gain or a loss is at stake that risk is divided by claimCaution,
	// or by recalledCaution if remembered noise bears the rounds out.
	claimCaution    = 10
	recalledCaution = 7.5
	// hope is how many standard errors are granted to an estimate before what
	// it would prove is given up.
	hope = 0.3
	// hint is how many standard errors from zero make an effect worth a round.
	hint = 2.0
	// lossHint is the same for a loss, whose proof only names the reason for closing.
	lossHint = 2.5
	// wildNoise is the noise above which one bad launch may be all its cause.
	wildNoise = 0.03
	// mostRounds bounds Judgement.MoreRounds.
	mostRounds = 100
)

// Judge says what the rounds so far prove, and which points to measure next.
// It may be called after every round: its error rates allow for that.
func Judge(t Trial) Judgement {
	e := gatherEvidence(t)
	j := Judgement{Verdict: Inconclusive, Objective: e.objective, Rounds: len(t.Rounds), Points: []PointResult{}}
	j.Unchecked = e.checkGuards()
	var f findings
	if len(e.proof) > 0 {
		f = e.weigh()
		j.Gain = f.overall.estimate(axis(e.objective), e.riskFor(f.overall))
	}
	r := e.decide(f)
	j.Verdict, j.Hopeless = r.verdict, r.hopeless
	if !t.Final && (len(t.Rounds) == 0 || !e.spent()) {
		for _, p := range r.next {
			j.Next = append(j.Next, p.id)
		}
	}
	if j.Verdict == Inconclusive {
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
	verdict  Verdict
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
		return ruling{verdict: Inconclusive, ground: groundUnmeasured, next: e.points}
	case slices.ContainsFunc(e.points, func(p *pointEvidence) bool { return p.failing }):
		return ruling{verdict: Regressed, ground: groundMissing}
	case gain && (harm || e.anyCheck(guardCheck.broken)):
		return ruling{verdict: Mixed, ground: groundHarm}
	case harm && (f.mayGain || f.partMayGain) && !e.spent() && !e.anyMissing():
		return ruling{verdict: Inconclusive, ground: groundOpen, next: e.proof}
	case harm:
		return ruling{verdict: Regressed, ground: groundHarm}
	case e.anyMissing() || len(e.proof) == 0:
		return ruling{verdict: Inconclusive, ground: groundMissing}
	case f.gain:
		return e.pass(Improved, e.minGain())
	case e.Goal == MustNotHarm && f.safe:
		return e.pass(Equivalent, e.maxLoss())
	case e.Goal == MustNotHarm && !f.maySafe && !f.mayLose && !f.partMayGain:
		return ruling{verdict: Inconclusive, ground: groundOpen}
	case e.Goal == MustNotHarm:
		return ruling{verdict: Inconclusive, ground: groundOpen, next: e.proof}
	default:
		return e.withoutGain(f)
	}
}

// pass gives a verdict that the overall contrast has earned, once every guard
// holds and the points measured only once do not pull the mean below its bar.
func (e *evidence) pass(v Verdict, bar float64) ruling {
	blocked := slices.ContainsFunc(e.paired, func(p *pointEvidence) bool {
		return p.has(guardCheck.broken) || p.once && !e.Recheck && p.has(guardCheck.doubtful)
	})
	doubtful := slices.DeleteFunc(slices.Clone(e.paired), func(p *pointEvidence) bool { return !p.has(guardCheck.doubtful) })
	switch {
	case blocked:
		return ruling{verdict: Inconclusive, ground: groundGuard}
	case len(doubtful) > 0:
		return ruling{verdict: Inconclusive, ground: groundGuard, next: doubtful}
	case len(e.proof) == len(e.paired) || stat.Mean(e.steps(e.paired), nil) >= bar:
		return ruling{verdict: v, ground: groundProven}
	case v == Improved && e.Goal == MustNotHarm:
		return e.pass(Equivalent, e.maxLoss())
	default:
		return ruling{verdict: Inconclusive, ground: groundCover}
	}
}

// withoutGain rules on a change that must gain and has not yet. It spends no
// round on showing that a useless change is also harmless.
func (e *evidence) withoutGain(f findings) ruling {
	open := f.mayGain || f.mayLose || f.partMayGain
	if open && !e.spent() {
		return ruling{verdict: Inconclusive, ground: groundOpen, next: e.proof}
	}
	if f.safe && f.overall.mean < e.minGain() {
		if r := e.pass(Equivalent, e.maxLoss()); r.verdict == Equivalent {
			return r
		}
	}
	if f.overall.at(hope) >= e.minGain() {
		return ruling{verdict: Inconclusive, ground: groundOpen}
	}
	return ruling{verdict: Inconclusive, ground: groundHopeless, hopeless: true}
}

// moreRounds counts the rounds after which the overall contrast and every
// doubtful guard would be settled, if their estimates stayed as they are.
func (e *evidence) moreRounds(f findings) int {
	if len(e.proof) == 0 || e.anyMissing() {
		return policies.MinRounds
	}
	unsettled := func(more int) bool {
		later := f.overall.after(more)
		if e.loses(later) {
			return false
		}
		equivalent := e.safe(later) && (e.Goal == MustNotHarm || later.mean < e.minGain())
		return !e.gains(later) && !equivalent || e.anyCheck(func(c guardCheck) bool {
			return c.doubtful() && math.Abs(c.room.mean) < guardClearance*c.room.after(more).stdErr() && more < e.Policy.MaxRounds
		})
	}
	// The contrast only narrows, so the first count that settles it is found by halving.
	return 1 + sort.Search(mostRounds-1, func(i int) bool { return !unsettled(i + 1) })
}

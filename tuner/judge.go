package tuner

import (
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat"

	"nightjar/policies"
)

// docs/statistics.md derives these, and BenchmarkVerdicts measures what they give.
const (
	// lookRisk is the one-sided risk of each look, such that the looks of a
	// trial of plannedRounds together miss less than 2.5% of the time.
	lookRisk      = 0.0075
	plannedRounds = 8
	// lossCaution divides the risk of calling a loss. A change that lost is
	// not proposed again, whereas doubting it costs one round.
	lossCaution = 4
	// hope is how many standard errors are granted to a gain before it is
	// given up as short of the minimum.
	hope = 0.5
	// hint is how many standard errors from zero make an effect worth a round.
	hint = 2.0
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
		j.Gain = f.overall.estimate(axis(e.objective), e.risk())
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

// spent reports that no further round will be run.
func (t Trial) spent() bool { return t.Final || len(t.Rounds) >= t.Policy.MaxRounds }

// risk is the chance of error allowed to one look, on one side. It shrinks with
// more looks than planned, and so fast with each retry that all the retries of
// a change together add less than two thirds to the risk of its first trial.
func (t Trial) risk() float64 {
	looks := float64(max(t.Policy.MaxRounds, len(t.Rounds), plannedRounds))
	tries := float64(1 + max(t.Tries, 0))
	return lookRisk * math.Log(plannedRounds/2) / math.Log(looks/2) / (tries * tries)
}

// findings are the facts that a verdict follows from.
type findings struct {
	overall contrast
	gain    bool // proven over all, and estimated at the minimum or more
	safe    bool // a loss beyond the policy's is ruled out
	loss    bool // proven over all, and estimated beyond the policy's

	mayGain, mayLose bool // not proven, but worth another round

	// partGain and partMayGain are about some of the points. They are sought
	// only beside a loss, to tell a mixed change from a bad one.
	partGain, partMayGain bool
}

func (e *evidence) minGain() float64 { return axis(e.objective).step(e.Policy.MinGain) }
func (e *evidence) maxLoss() float64 { return axis(e.objective).step(-e.Policy.MaxLoss) }

// replicated reports whether a contrast has the rounds that a pass needs.
func (c contrast) replicated() bool {
	return c.rounds >= policies.MinRounds || c.rounds == policies.MinRounds-1 && c.memory == memoryUsed
}

func (e *evidence) gains(c contrast, risk float64) bool {
	return c.replicated() && c.mean >= e.minGain() && c.above(0, risk)
}

func (e *evidence) weighOverall(c contrast) findings {
	return findings{
		overall: c,
		gain:    e.gains(c, e.risk()),
		safe:    c.replicated() && c.above(e.maxLoss(), e.risk()),
		loss:    c.mean < e.maxLoss() && c.below(0, e.risk()/lossCaution),
		mayGain: c.at(hope) >= e.minGain(),
		mayLose: c.at(hint) < 0 && (c.rounds == 1 || c.at(-1) < e.maxLoss()),
	}
}

func (e *evidence) weigh() findings {
	f := e.weighOverall(e.overall())
	// One bad launch must not sink a change that most rounds favour.
	if d := e.series(e.objective, e.proof...).differences(); len(d) > 1 {
		f.mayGain = f.mayGain || middle(d) >= e.minGain() || len(d) == 2 && f.overall.noise.value > 0.03*0.03 && slices.Max(d) >= e.minGain()
	}
	if f.overall.mean >= e.maxLoss() && !e.anyCheck(guardCheck.suspect) {
		return f
	}
	parts := [][]*pointEvidence{slices.DeleteFunc(slices.Clone(e.proof), func(p *pointEvidence) bool { return p.has(guardCheck.suspect) })}
	for _, p := range e.proof {
		parts = append(parts, []*pointEvidence{p})
	}
	for _, part := range parts {
		if c, ok := e.contrast(e.objective, part...); ok {
			f.partGain = f.partGain || e.gains(c, e.risk()/float64(len(parts)))
			f.partMayGain = f.partMayGain || c.mean >= e.minGain() && c.at(-hint) > 0
		}
	}
	return f
}

func (e *evidence) anyCheck(is func(guardCheck) bool) bool {
	return slices.ContainsFunc(e.paired, func(p *pointEvidence) bool { return p.has(is) })
}

func (e *evidence) anyMissing() bool {
	return slices.ContainsFunc(e.points, func(p *pointEvidence) bool { return p.missing })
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
	case e.Goal == MustNotHarm:
		return ruling{verdict: Inconclusive, ground: groundOpen, next: e.proof}
	default:
		return e.withoutGain(f)
	}
}

// pass gives a verdict that the overall contrast has earned, once every guard
// holds and the points measured only once do not pull the mean below its bar.
func (e *evidence) pass(v Verdict, bar float64) ruling {
	blocked := slices.ContainsFunc(e.paired, func(p *pointEvidence) bool { return p.has(guardCheck.broken) })
	doubtful := slices.DeleteFunc(slices.Clone(e.proof), func(p *pointEvidence) bool { return !p.has(guardCheck.doubtful) })
	switch {
	case blocked:
		return ruling{verdict: Inconclusive, ground: groundGuard}
	case e.anyCheck(guardCheck.doubtful):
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
	if f.mayGain {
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
		later := e.weighOverall(f.overall.after(more))
		equivalent := later.safe && (e.Goal == MustNotHarm || f.overall.mean < e.minGain())
		if later.loss {
			return false
		}
		return !later.gain && !equivalent || e.anyCheck(func(c guardCheck) bool {
			return c.doubtful() && math.Abs(c.room.mean) < guardClearance*c.room.after(more).stdErr() && more < e.Policy.MaxRounds
		})
	}
	// The contrast only narrows, so the first count that settles it is found by halving.
	return 1 + sort.Search(mostRounds-1, func(i int) bool { return !unsettled(i + 1) })
}

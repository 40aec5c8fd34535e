package tuner

import (
	"math"
	"slices"

	"nightjar/policies"
)

// spent reports that no further round will be run.
func (t Trial) spent() bool { return t.Final || len(t.Rounds) >= t.Policy.MaxRounds }

// risk is the chance of error allowed to one look, on one side. It shrinks with
// more looks than planned, and with the square of the trial's number, so that
// the risks of all retries sum to less than two thirds of the first trial's.
func (t Trial) risk() float64 {
	looks := float64(max(t.Policy.MaxRounds, len(t.Rounds), plannedRounds))
	tries := float64(1 + max(t.Tries, 0))
	return lookRisk * math.Log(plannedRounds/2) / math.Log(looks/2) / (tries * tries)
}

// riskFor is the risk behind a contrast's interval. It is smaller where the
// estimate would be claimed as a gain or a loss, and after only two rounds.
func (e *evidence) riskFor(c contrast) float64 {
	switch {
	case c.rounds >= policies.MinRounds && c.mean < e.minGain() && c.mean >= e.maxLoss():
		return e.risk()
	case c.memory == memoryUsed:
		return e.risk() / recalledCaution
	default:
		return e.risk() / claimCaution
	}
}

func (e *evidence) minGain() float64 { return axis(e.objective).step(e.Policy.MinGain) }
func (e *evidence) maxLoss() float64 { return axis(e.objective).step(-e.Policy.MaxLoss) }

// replicated reports whether a contrast has the rounds that a pass needs.
func (c contrast) replicated() bool {
	return c.rounds >= policies.MinRounds || c.rounds == policies.MinRounds-1 && c.memory == memoryUsed
}

// gains reports an estimate of at least the minimum whose interval excludes zero.
func (e *evidence) gains(c contrast) bool {
	return c.replicated() && c.mean >= e.minGain() && c.above(0, e.riskFor(c))
}

// safe reports an interval that excludes a loss beyond the policy's.
func (e *evidence) safe(c contrast) bool { return c.replicated() && c.above(e.maxLoss(), e.riskFor(c)) }

// loses reports an estimate beyond the policy's loss whose interval excludes zero.
func (e *evidence) loses(c contrast) bool { return c.mean < e.maxLoss() && c.below(0, e.riskFor(c)) }

// reachable reports whether the rounds that are left could prove something,
// given some hope. Fewer than MinRounds say too little of the noise to deny it.
func (e *evidence) reachable(c contrast, proven func(contrast) bool) bool {
	c.mean = c.at(hope)
	return c.rounds < policies.MinRounds || proven(c.after(max(e.Policy.MaxRounds-len(e.Rounds), 0)))
}

// findings are the facts that a verdict follows from.
type findings struct {
	overall contrast

	gain, safe, loss          bool // proven over all points
	mayGain, maySafe, mayLose bool // worth another round

	// partGain and partMayGain are about some of the points. They are sought
	// only beside a loss, to tell a mixed change from a bad one.
	partGain, partMayGain bool
}

func (e *evidence) weigh() findings {
	c := e.overall()
	f := findings{
		overall: c, gain: e.gains(c), safe: e.safe(c), loss: e.loses(c),
		mayGain: c.at(hope) >= e.minGain() && e.reachable(c, e.gains),
		maySafe: e.reachable(c, e.safe),
		mayLose: c.at(lossHint) < 0 && (c.rounds == 1 || c.at(-1) < e.maxLoss()),
	}
	// One bad launch must not end a trial that the other rounds favour before
	// there are enough of them to set it aside.
	if d := e.series(e.objective, e.proof...).differences(); len(d) > 1 && len(d) < tameRounds && c.noise.value > wildNoise*wildNoise {
		slices.Sort(d)
		f.mayGain, f.maySafe = f.mayGain || d[1] >= e.minGain(), f.maySafe || d[1] > e.maxLoss()
	}
	if c.mean < e.maxLoss() || e.anyCheck(guardCheck.suspect) {
		f.partGain, f.partMayGain = e.weighParts()
	}
	return f
}

// weighParts looks for a gain among the points whose guards look sound, taken
// together, and at each point alone. The risk is shared among all these.
func (e *evidence) weighParts() (gain, mayGain bool) {
	parts := [][]*pointEvidence{slices.DeleteFunc(slices.Clone(e.proof), func(p *pointEvidence) bool { return p.has(guardCheck.suspect) })}
	for _, p := range e.proof {
		parts = append(parts, []*pointEvidence{p})
	}
	for _, part := range parts {
		if c, ok := e.contrast(e.objective, part...); ok && c.mean >= e.minGain() {
			gain = gain || c.replicated() && c.above(0, e.risk()/float64(len(parts)))
			mayGain = mayGain || c.at(-hint) > 0
		}
	}
	return gain, mayGain
}

func (e *evidence) anyCheck(is func(guardCheck) bool) bool {
	return slices.ContainsFunc(e.paired, func(p *pointEvidence) bool { return p.has(is) })
}

func (e *evidence) anyMissing() bool {
	return slices.ContainsFunc(e.points, func(p *pointEvidence) bool { return p.missing })
}

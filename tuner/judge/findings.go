package judge

import (
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner/stat"
)

// spent reports that no further round will be run.
func (t Input) spent() bool { return t.Final || len(t.Rounds) >= t.Policy.MaxRounds }

// lastLook reports that a guard or a doubt has had all the rounds that it gets for its own sake.
func (t Input) lastLook() bool { return t.spent() || len(t.Rounds) >= PlannedRounds }

// alpha is the one-sided significance level of the present look.
func (t Input) alpha() float64 { return t.alphaAt(len(t.Rounds)) }

// alphaAt is the level of a look. It shrinks with more looks than planned. It shrinks too with the square
// of the try's number, and of the candidate's, so that all later ones add less than two thirds of the first's risk.
func (t Input) alphaAt(look int) float64 {
	tries := float64((1 + max(t.Tries, 0)) * (1 + max(t.Rivals, 0)))
	return lookAlpha * math.Sqrt(PlannedRounds/float64(max(look, PlannedRounds))) / (tries * tries)
}

// alphaFor is the level behind a contrast's interval. It is smaller where the
// estimate would be claimed as a gain or a loss, and after only two rounds.
func (e *evidence) alphaFor(c stat.Contrast) float64 {
	alpha := e.alphaAt(max(len(e.Rounds), c.Rounds))
	switch {
	case c.Rounds >= policies.MinRounds && c.Mean < e.minGain() && c.Mean >= e.maxLoss():
		return alpha
	case c.Prior == stat.PriorUsed:
		alpha /= priorClaimDivisor
	default:
		alpha /= claimDivisor
	}
	// The noisier the launches, the more looks a trial takes, and the less each may risk.
	looks := math.Pow(3*c.Wary().RoundError()/sought(e.minGain()), 2)
	return alpha / min(max(math.Floor(max(looks/1.5, looks*looks/5)), 1), mostLookDivisor)
}

func (e *evidence) minGain() float64 { return stat.Axis(e.objective).Step(e.Policy.MinGain) }
func (e *evidence) maxLoss() float64 { return stat.Axis(e.objective).Step(-e.Policy.MaxLoss) }

// gains reports an estimate of at least the minimum whose interval excludes zero.
func (e *evidence) gains(c stat.Contrast) bool {
	return c.Replicated() && c.Mean >= e.minGain() && c.Above(0, e.alphaFor(c))
}

// safe is the non-inferiority test: an interval that excludes a loss beyond the policy's.
func (e *evidence) safe(c stat.Contrast) bool {
	return c.Replicated() && c.Above(e.maxLoss(), e.alphaFor(c))
}

// loses reports an estimate beyond the policy's loss whose interval excludes zero.
func (e *evidence) loses(c stat.Contrast) bool {
	return c.Mean < e.maxLoss() && c.Below(0, e.alphaFor(c))
}

// reachable reports whether the rounds that are left could prove something,
// were the effect futilityZ higher. Fewer than MinRounds say too little of the noise to deny it.
func (e *evidence) reachable(c stat.Contrast, proven func(stat.Contrast) bool) bool {
	c.Mean = c.At(futilityZ)
	return c.Rounds < policies.MinRounds || proven(c.After(max(e.Policy.MaxRounds-len(e.Rounds), 0)))
}

// sought returns the step that a trial should not miss, given the least that counts.
func sought(minGain float64) float64 {
	return min(max(soughtGain*minGain, leastSought), math.MaxFloat32)
}

// refutedBelow returns the mean under which a contrast favours no gain over the sought one by
// refutingOdds, as in Wald's sequential test. The noisier the launches, the longer it waits.
func refutedBelow(minGain float64, c stat.Contrast) float64 {
	// Where one round says much, the evidence lands far past any boundary, so a nearer one misses no more.
	const overshoot = 1.1
	gain := sought(minGain)
	odds := max(refutingOdds-overshoot*gain/c.RoundError(), 0)
	if c.Prior != stat.PriorAbsent {
		odds *= rememberedOdds
	}
	return gain/2 - odds*c.StdErr()*c.StdErr()/gain
}

// mayGain reports whether a gain is worth another round: the estimate is near the minimum, or
// the sought gain is not refuted; and the rounds that are left could prove it.
func (e *evidence) mayGain(c stat.Contrast) bool {
	if c.At(futilityZ) >= e.minGain() && e.reachable(c, e.gains) {
		return true
	}
	c = c.Wary()
	left := max(e.Policy.MaxRounds-len(e.Rounds), 0)
	hoped := c.After(left)
	hoped.Mean = (c.Mean*float64(c.Rounds) + sought(e.minGain())*float64(left)) / float64(hoped.Rounds)
	return c.Mean >= refutedBelow(e.minGain(), c) && e.gains(hoped)
}

// findings are the facts that a verdict follows from.
type findings struct {
	overall stat.Contrast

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
		mayGain: e.mayGain(c),
		maySafe: e.reachable(c, e.safe),
		mayLose: !e.lastLook() && c.At(lossContinueZ) < 0 && (c.Rounds == 1 || c.At(-1) < e.maxLoss()),
	}
	// One bad launch must not end a trial that the other rounds favour before
	// there are enough of them to set it aside.
	d := e.series(e.objective, e.proof...).Differences()
	if len(d) > 1 && len(d) < stat.TrimRounds && c.Variance.Value > stat.HighNoise*stat.HighNoise {
		slices.Sort(d)
		f.mayGain = f.mayGain || d[1] >= e.minGain()
		f.maySafe = f.maySafe || d[1] > e.maxLoss()
	}
	if c.Mean < e.maxLoss() || e.anyCheck(guardCheck.suspect) {
		f.partGain, f.partMayGain = e.weighParts()
	}
	return f
}

// weighParts looks for a gain among the points whose guards look sound, taken
// together, and at each point alone. The level is divided among them (Bonferroni).
func (e *evidence) weighParts() (gain, mayGain bool) {
	parts := [][]*pointEvidence{list.Filter(e.proof, func(p *pointEvidence) bool { return !p.has(guardCheck.suspect) })}
	for _, p := range e.proof {
		parts = append(parts, []*pointEvidence{p})
	}
	for _, part := range parts {
		if c, ok := e.contrast(e.objective, part...); ok && c.Mean >= e.minGain() {
			gain = gain || c.Replicated() && c.Above(0, e.alpha()/float64(len(parts)))
			mayGain = mayGain || c.At(-continueZ) > 0 && !e.lastLook()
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

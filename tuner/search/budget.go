package search

import (
	"math"
	"slices"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/cost"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
)

const (
	// mostSearch bounds a search's measurements, and with them the time that
	// choosing one takes.
	mostSearch = 500
	// usefulPerPoint is the measurements per point at which a search is worth ending
	// in one night, however many values there are to try.
	usefulPerPoint = 20
)

// Budget returns how many measurements a search may spend, given those
// affordable tonight and within the attempt's cap, proof included. A search
// that is useful within tonight's gets no more, so that it ends tonight. The
// result is 0 if no useful search and proof fit the cap.
func Budget(r tuner.Recipe, knobs []knobs.Knob, tonight, limit int) int {
	options, needed := 0, 0
	for i, knob := range knobs {
		options += min(len(knob.Options), mostOptions)
		if knob.Promise == 0 || i < fewestListedKnobs {
			needed = options // the rest of a catalogue's are left out of a small search
		}
	}
	if options == 0 || len(r.Points) == 0 {
		return 0
	}
	plenty := min(int(12*float64(options)*math.Sqrt(float64(len(knobs))))+2*len(r.Points), mostSearch)
	// Below useful, most of the gain is missed; below least, nearly all.
	least := min(options, len(knobs)+3, mostListedKnobs) + 3
	useful := max(min(3*needed/2+3, usefulPerPoint*len(r.Points)), least)
	beside := func(total, wanted int) int {
		return max(total-proofSize(r, cost.UsualRounds), min(total-proofSize(r, cost.FewestRounds), wanted))
	}
	if left := beside(min(tonight, limit), useful); left >= useful {
		return min(left, plenty)
	}
	if left := beside(limit, useful); left >= least {
		// Over several nights, every measurement delays the result.
		return min(left, 5*options+len(r.Points), plenty)
	}
	return 0
}

// Affordable counts the measurements of a search and its proof that some GPU
// time pays for. A probe starts a server for few points, so it costs more.
func Affordable(c cost.Model, hours policies.GPUHours) int {
	points := c.Recipe.Points
	if len(points) == 0 || !c.Known() {
		return c.Affords(hours)
	}
	proof := c.PlanProof(points, c.Recipe.Eval, policies.GPUHours(math.Inf(1))).Cost
	var probes policies.GPUHours
	for launch := range slices.Chunk(points, perLaunch(c.StartUp())) {
		probes += c.Launch(launch, false).GPUHours
	}
	if hours < proof.GPUHours {
		return int(float64(proof.Measurements) * float64(hours/proof.GPUHours))
	}
	return proof.Measurements + int(min(float64((hours-proof.GPUHours)/max(probes, 1e-9))*float64(len(points)), 1<<30))
}

// perLaunch is how many points one probe measures. Each launch can carry an
// offset of its own, so a second point teaches less than a second launch.
func perLaunch(startUp float64) int { return 1 + int(min(max(startUp, 0)/2, 2)) }

// proofSize counts the measurements of a canary and some rounds.
func proofSize(r tuner.Recipe, rounds int) int { return 1 + rounds*2*len(r.Points) }

// heldBack returns the measurements that a search leaves unspent because its
// leader's proof will run long: its gain is small against the noise, or a guard
// is too noisy to clear in the usual rounds.
func (b *posterior) heldBack(leader choice, budget int) int {
	// A proof passes, nine times in ten, at about this many standard errors.
	const stdErrs = 5.5
	points := b.scopes[leader.scope].points
	n := float64(len(points))
	// The leader leads partly by luck.
	gain, sd := b.lead(leader, choice{b.control, leader.scope})
	gain = max((gain-1.5*sd)*float64(len(b.points))/n, b.minGain, 1e-6)
	noise, extra := 0.0, 0
	for _, p := range points {
		noise += b.gains.Noise[p] / n
		if slices.ContainsFunc(b.guards, func(g searchGuard) bool {
			room := g.together(leader.x) + g.apart(leader.x, p) - g.home[p] + g.margin
			return room < 2*math.Sqrt(2*g.Noise[p]/cost.UsualRounds)
		}) {
			extra += 2 * (judge.PlannedRounds - cost.UsualRounds)
		}
	}
	noise = math.Sqrt(noise) * max(judge.LaunchShare, 1/math.Sqrt(n))
	ratio := stdErrs * noise / gain
	rounds := int(min(math.Ceil(2*ratio*ratio), judge.PlannedRounds))
	return min(max(max(rounds, cost.UsualRounds)*2*len(points)-cost.UsualRounds*2*len(b.points), extra), budget/4)
}

package tuner

import "math"

// mostSearch bounds a search's measurements, and with them the time that
// choosing one takes.
const mostSearch = 500

// SearchBudget returns how many measurements a search may spend, given those
// affordable tonight and within the attempt's cap, proof included. A search
// that is useful within tonight's gets no more, so that it ends tonight. The
// result is 0 if no useful search and proof fit the cap.
func SearchBudget(r Recipe, knobs []Knob, tonight, limit int) int {
	options := 0
	for _, knob := range knobs {
		options += min(len(knob.Options), mostOptions)
	}
	if options == 0 || len(r.Points) == 0 {
		return 0
	}
	least := min(options, len(knobs)+3, mostListedKnobs) + 3
	plenty := min(int(12*float64(options)*math.Sqrt(float64(len(knobs))))+2*len(r.Points), mostSearch)
	for i, total := range []int{min(tonight, limit), limit} {
		for _, rounds := range []int{usualRounds, fewestRounds} {
			if left := total - proofSize(r, rounds); left >= least {
				if i > 0 {
					// Over several nights, every measurement delays the result.
					left = min(left, max(least, 4*options+len(r.Points)))
				}
				return min(left, plenty)
			}
		}
	}
	return 0
}

// proofSize counts the measurements of a canary and some rounds.
func proofSize(r Recipe, rounds int) int { return 1 + rounds*2*len(r.Points) }

// heldBack returns the measurements that a search leaves unspent, because its
// leader's gain is so small against the noise that its proof will run long.
func (b *belief) heldBack(leader choice, budget int) int {
	// A proof passes, nine times in ten, at about this many standard errors.
	const stdErrs = 4.2
	points := len(b.scopes[leader.scope].points)
	gain := max(b.gain(leader)*float64(len(b.points))/float64(points), b.minGain, 1e-6)
	noise := b.gains.typicalNoise() * max(launchShare, 1/math.Sqrt(float64(points)))
	rounds := min(math.Ceil(2*math.Pow(stdErrs*noise/gain, 2)), plannedRounds)
	return min(max(int(rounds)*2*points-usualRounds*2*len(b.points), 0), budget/4)
}

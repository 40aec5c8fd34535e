// Package bisect finds, among images in their order of building, the two neighbours between which a harm begins.
//
// It is probabilistic bisection (Horstein, 1963). Every reading updates the chance that the harm begins at each
// image, so no step is final and one bad launch is outweighed, not followed. The pair that comes out is then a
// hypothesis, which is tested on fresh rounds of its own. docs/images.md gives the error rates.
package bisect

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"nightjar/internal/list"
	"nightjar/tuner/stat"
)

const (
	// risk is the chance of a wrong pair. The first pair to be tested gets half of it, the next a quarter, and so on.
	risk = 0.01
	// looks divides a pair's share among its rounds, which are tested one by one, as Pocock's bounds would.
	looks = 3
	// mostRounds is how often one pair is measured before the search gives up.
	mostRounds = 6
	// likely is the chance from which a pair is worth its rounds, and an image is taken for good.
	likely = 0.8
	// doubt is the chance of there being no harm, from which the ends are measured again.
	doubt = 0.1
)

// Reading sets one launch against another. Its figures are on the harm's axis, where more is better.
type Reading struct {
	From   int     `json:"from"` // the older image
	To     int     `json:"to"`
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Alone is set if From was launched in an earlier job, since when the cluster may have moved.
	Alone bool `json:"alone,omitempty"`
	// Confirms is set for a round that was run to test the pair.
	Confirms bool `json:"confirms,omitempty"`
}

// Search is all that is known. The first image is taken to be good, and the last is suspected.
type Search struct {
	Images   int
	Broken   []int // those that say nothing of the harm, as when they do not start
	Readings []Reading
	Noise    float64 // the usual standard deviation between launches
	Least    float64 // the least step that counts as harm
	// Screen says that a proof follows if no harm is found, so that its absence need only be likely.
	Screen bool
}

// Action is what a step calls for.
type Action string

// The actions. The last three end the search.
const (
	Probe   Action = "probe"
	Confirm Action = "confirm"
	Found   Action = "found"
	Clean   Action = "clean"  // the last image is no worse than the first
	Unsure  Action = "unsure" // From is then the last image that is likely to be good
)

// Step is what to do next, about two images.
type Step struct {
	Action   Action
	From, To int
	// Alone allows a probe to launch To only, and to be set against an earlier launch of From.
	Alone bool
	// Rounds counts the fresh rounds that the pair has had, and Contrast is what they show.
	Rounds   int
	Contrast stat.Contrast
}

// Next decides on all the readings so far.
func (s Search) Next() Step {
	b := s.belief()
	last := s.Images - 1
	if len(s.Readings) > 0 && (b.harmless >= 1-risk || s.Screen && b.harmless > 0.5) {
		return Step{Action: Clean, To: last}
	}
	var usable []int
	for i := range s.Images {
		if i == 0 || i == last || !slices.Contains(s.Broken, i) {
			usable = append(usable, i)
		}
	}
	step, best := Step{Action: Confirm}, -1.0
	for i, to := range usable[1:] {
		if chance := b.badBy[to] - b.badBy[usable[i]]; chance > best {
			step.From, step.To, best = usable[i], to, chance
		}
	}
	rounds, pairs := s.roundsOf(step.From, step.To)
	if step.Rounds = len(rounds.Control); step.Rounds > 0 {
		step.Contrast = rounds.Contrast(stat.Variance{Value: s.Noise * s.Noise, DF: stat.AssumedDF}, stat.Prior{})
	}
	switch {
	case best*(1-b.harmless) >= 1-risk && step.Contrast.Below(0, math.Ldexp(risk, -pairs)/looks):
		step.Action = Found
		return step
	case step.Rounds >= mostRounds || len(s.Readings) >= s.mostReadings():
		return Step{Action: Unsure, From: s.Likely(), To: last}
	case len(usable) == 2 || best >= likely && b.harmless <= doubt:
		return step
	case b.harmless > doubt:
		return Step{Action: Probe, To: last}
	}
	median := slices.MinFunc(usable[1:len(usable)-1], func(i, j int) int {
		return cmp.Compare(math.Abs(b.badBy[i]-0.5), math.Abs(b.badBy[j]-0.5))
	})
	return Step{Action: Probe, To: median, Alone: b.steady > 0.5 && pairs == 1 && step.Rounds == 0}
}

// Likely returns the last image that is likely to be good, for a search that must stop now.
func (s Search) Likely() (good int) {
	for i, bad := range s.belief().badBy {
		if bad <= 1-likely && !slices.Contains(s.Broken, i) {
			good = i
		}
	}
	return good
}

// mostReadings is several times what a plain bisection takes.
func (s Search) mostReadings() int { return 2*mostRounds + 4*bits.Len(uint(s.Images)) }

// roundsOf returns a pair's fresh rounds, and its place among the pairs that have had any, from 1.
func (s Search) roundsOf(from, to int) (rounds stat.Series, place int) {
	var pairs [][2]int
	for _, r := range s.Readings {
		if r.Confirms {
			pairs = list.AppendNew(pairs, [2]int{r.From, r.To})
		}
		if r.Confirms && r.From == from && r.To == to {
			rounds.Add(r.Before, r.After)
		}
	}
	return rounds, slices.Index(list.AppendNew(pairs, [2]int{from, to}), [2]int{from, to}) + 1
}

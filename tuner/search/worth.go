package search

import (
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

// Worth is what a search came to believe of one value of a knob. It is no verdict.
type Worth struct {
	Knob  engines.Setting `json:"knob"`
	Value string          `json:"value"`
	// Gain is over the recipe's own value, beside the rest of the winner, give or take two standard deviations.
	Gain   *tuner.Estimate `json:"gain,omitempty"`
	Chosen bool            `json:"chosen,omitempty"`
	Tried  bool            `json:"tried,omitempty"`
	Failed bool            `json:"failed,omitempty"` // every combination that held it did
}

// worth weighs every value of every knob beside a combination.
func (b *belief) worth(winner combo) (all []Worth) {
	axis := stat.Axis(b.gains.metric)
	for k, d := range b.knobs {
		for level := uint8(1); level < d.levels(); level++ {
			tried := list.Filter(b.tried, func(x combo) bool { return x[k] == level })
			w := Worth{Knob: d.Name, Value: d.Options[level-1].Value, Chosen: winner[k] == level, Tried: len(tried) > 0}
			w.Failed = w.Tried && !w.Chosen && !slices.ContainsFunc(tried, func(x combo) bool { return b.hazards.survives(x) > 0 })
			if w.Tried && !w.Failed {
				x := winner.with(k, level)
				if slices.ContainsFunc(b.clashes, x.holds) {
					x = b.control.with(k, level)
				}
				mean, sd := b.lead(choice{x, 0}, choice{x.with(k, 0), 0})
				low, high := axis.Gain(mean-2*sd), axis.Gain(mean+2*sd)
				if width := float64(high - low); !math.IsNaN(width) && !math.IsInf(width, 0) {
					w.Gain = &tuner.Estimate{Value: axis.Gain(mean), Low: &low, High: &high}
				}
			}
			all = append(all, w)
		}
	}
	return all
}

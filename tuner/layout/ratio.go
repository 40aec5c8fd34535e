package layout

import (
	"regexp"

	"nightjar/internal/input"
	"nightjar/tuner"
)

// The settings that give a disaggregated row its ratio of prefill to decode.
const (
	prefillWorkers = "prefill.num-worker"
	decodeWorkers  = "decode.num-worker"
)

func withWorkers(p tuner.Point, set map[string]string) (tuner.Point, error) {
	for name, w := range map[string]*tuner.Workers{prefillWorkers: &p.Workers, decodeWorkers: &p.Decode} {
		value, given := set[name]
		switch n, err := input.Count(value); {
		case !given:
		case !p.Disaggregated():
			return p, input.Errorf("%s has no separate prefill and decode workers; limit the change with --when", p.Row())
		case err != nil || n < 1 || n > mostRanks:
			return p, input.Errorf("%s is %q; write a whole number from 1 to %d", name, value, mostRanks)
		default:
			w.Count = overOne(n)
		}
	}
	return p, nil
}

// SameWorkers reports whether two points are disaggregated, and their workers differ in nothing but their numbers.
func SameWorkers(p, q tuner.Point) bool {
	p.Workers.Count, p.Decode.Count = q.Workers.Count, q.Decode.Count
	return p.Disaggregated() && p.Workers == q.Workers && p.Decode == q.Decode
}

var ratioWord = regexp.MustCompile(`/(?:(\d{1,3})x)?tp[\w-]+\+(?:(\d{1,3})x)?tp`)

// inOtherRatio returns a point of the row that a name stands for, if that is a row of the recipe with other
// numbers of workers.
func inOtherRatio(name string, points []tuner.Point) (tuner.Point, bool) {
	if m := ratioWord.FindStringSubmatch(name); m != nil {
		for _, p := range points {
			p.Workers.Count, p.Decode.Count = overOne(number(m[1])), overOne(number(m[2]))
			if p.Row() == name {
				return p, true
			}
		}
	}
	return tuner.Point{}, false
}

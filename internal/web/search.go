package web

import (
	"cmp"
	"math"
	"slices"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
	"nightjar/tuner/search"
)

// maxTried bounds the list of what a search tried; those shown are the best.
const maxTried = 100

type searchView struct {
	*store.Search
	Values            []valueView
	Tried             []*triedView
	Launches, Omitted int
}

// valueView is one value of a knob.
type valueView struct {
	search.Worth
	Name, Current string
	Bar           *bar
}

// triedView is one combination, over all its launches.
type triedView struct {
	Change   tuner.Change
	Launches int
	Gain     *policies.Fraction // in throughput, over the search's own controls
	Note     string

	steps []float64
}

// newSearchView is nil for an attempt that has not begun a search.
func newSearchView(e store.Evidence) *searchView {
	s := e.Attempt.Search
	if s == nil {
		return nil
	}
	v := &searchView{Search: s, Values: knobValues(s), Tried: tried(e)}
	for _, t := range v.Tried {
		v.Launches += t.Launches
	}
	v.Omitted = max(len(v.Tried)-maxTried, 0)
	v.Tried = v.Tried[:len(v.Tried)-v.Omitted]
	return v
}

func knobValues(s *store.Search) (values []valueView) {
	reach := 0.02
	for _, w := range s.Worth {
		if w.Gain != nil {
			reach = max(reach, 1.4*math.Abs(float64(w.Gain.Value)))
		}
	}
	for _, w := range s.Worth {
		v := valueView{Worth: w, Name: knobs.Spoken(w.Knob)}
		v.Bar = newBar(w.Gain, func(gain float64) percent { return percent(50 + 50*gain/reach) })
		if i := slices.IndexFunc(s.Knobs, func(k knobs.Knob) bool { return k.Name == w.Knob }); i >= 0 {
			v.Current = s.Knobs[i].Current
		}
		values = append(values, v)
	}
	return values
}

// tried gathers a search's launches by their change, the best first.
func tried(e store.Evidence) (all []*triedView) {
	byChange := map[string]*triedView{}
	of := func(c tuner.Change) *triedView {
		if byChange[c.String()] == nil {
			byChange[c.String()] = &triedView{Change: c}
			all = append(all, byChange[c.String()])
		}
		return byChange[c.String()]
	}
	// Only runs of one length can be compared.
	type run struct {
		point  tuner.PointID
		length tuner.Length
	}
	controls := map[run][]float64{}
	each := func(visit func(*triedView, run, float64)) {
		for _, j := range e.Jobs {
			for i, p := range j.Probes[:min(len(j.Probes), len(j.Status.Launches))] {
				t := of(p.Change)
				for _, m := range j.Status.Launches[i].Measurements {
					if rate := rateOf(m.Metrics); rate > 0 {
						visit(t, run{m.Point.ID(), m.Length}, math.Log(rate))
					}
				}
			}
		}
	}
	each(func(t *triedView, r run, level float64) {
		if t.Change.Empty() {
			controls[r] = append(controls[r], level)
		}
	})
	each(func(t *triedView, r run, level float64) {
		if len(controls[r]) > 0 && !t.Change.Empty() {
			t.steps = append(t.steps, level-average(controls[r]))
		}
	})
	for _, j := range e.Jobs {
		for i, p := range j.Probes {
			t := of(p.Change)
			t.Launches++
			if j.Open() {
				t.Note = "under way"
			} else if i < len(j.Status.Launches) {
				t.Note = cmp.Or(launchNote(j.Status.Launches[i].Failure), t.Note)
			}
		}
	}
	for _, p := range e.Attempt.Search.Refused {
		of(p.Change).Note = "the edit was refused"
	}
	for _, t := range all {
		if len(t.steps) > 0 {
			t.Gain = new(policies.Fraction(math.Expm1(average(t.steps))))
		}
	}
	slices.SortStableFunc(all, func(a, b *triedView) int { return cmp.Compare(b.rank(), a.rank()) })
	return all
}

// rateOf returns a throughput: that at capacity, where it was sought.
func rateOf(m tuner.Metrics) float64 {
	return cmp.Or(m[policies.Capacity], m[policies.Throughput], m[policies.TotalThroughput])
}

func launchNote(f *tuner.Failure) string {
	switch {
	case f == nil:
		return ""
	case f.Kind == tuner.Interrupted || f.Kind == tuner.Skipped:
		return "stopped before it ended"
	default:
		return "failed: " + report.Clip(f.Detail, 200)
	}
}

// rank puts the control among the changes, and last whatever did not run to its end.
func (t *triedView) rank() policies.Fraction {
	switch {
	case t.Change.Empty():
		return 0
	case t.Gain == nil || t.Note != "":
		return -2
	default:
		return *t.Gain
	}
}

func average(values []float64) (mean float64) {
	for _, v := range values {
		mean += v / float64(len(values))
	}
	return mean
}

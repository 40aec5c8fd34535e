package search

import (
	"cmp"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

// A search takes at most this many knobs, and this many values of each.
const (
	mostKnobs       = 24
	mostListedKnobs = 10 // from a catalogue
	mostOptions     = 15
	// fewestListedKnobs of a catalogue are searched however small the budget.
	fewestListedKnobs = 3
)

// combo gives each knob a level: 0 leaves it as it is, and n picks its nth option.
type combo []uint8

func (x combo) with(knob int, level uint8) combo {
	y := slices.Clone(x)
	y[knob] = level
	return y
}

func (x combo) equal(y combo) bool { return slices.Equal(x, y) }

func (x combo) holds(pair [2]levelOf) bool {
	return x[pair[0].knob] == pair[0].level && x[pair[1].knob] == pair[1].level
}

func (x combo) control() bool { return !slices.ContainsFunc(x, func(l uint8) bool { return l != 0 }) }

// dimension is a knob as the search sees it.
type dimension struct {
	knobs.Knob
	// place puts numeric levels in order from -1 to 1. It is NaN for the rest.
	place []float64
	valid []bool // by point
}

func (d dimension) levels() uint8 { return uint8(len(d.Options) + 1) }

func (d dimension) ordered() bool { return !slices.ContainsFunc(d.place, math.IsNaN) }

// rank counts the levels below one of an ordered knob.
func (d dimension) rank(level uint8) float64 {
	return (d.place[level] + 1) / 2 * float64(len(d.Options))
}

// scope is a set of points that a condition can pick.
type scope struct {
	when   tuner.Condition
	points []int
}

// space is everything that a search may try.
type space struct {
	knobs  []dimension
	points []tuner.Point
	ids    []tuner.PointID
	// load and length place each point's load and prompt from -1 to 1.
	load, length []float64
	order        []int // the points, such that the first few span them all
	control      combo
	scopes       []scope // the first holds every point
	clashes      [][2]levelOf
}

type levelOf struct {
	knob  int
	level uint8
}

func (s Search) space() *space {
	sp := spaceOf(s.Recipe.Points)
	for _, knob := range s.searchedKnobs() {
		if d := newDimension(knob, sp.points); slices.Contains(d.valid, true) && s.Recipe.Follows(d.When) {
			sp.knobs = append(sp.knobs, d)
		}
	}
	for _, when := range tuner.Conditions(sp.points) {
		needed := slices.ContainsFunc(sp.knobs, func(d dimension) bool {
			return slices.Equal(d.valid, tuner.Picked(when, sp.points))
		})
		if !s.Recipe.Follows(when) ||
			len(when) > 1 && !needed && !slices.Contains(when, tuner.Clause{Field: tuner.FieldDPAttention}) {
			continue
		}
		sc := scope{when: when}
		for i, p := range sp.points {
			if when.Holds(p) {
				sc.points = append(sc.points, i)
			}
		}
		sp.scopes = append(sp.scopes, sc)
	}
	sp.control = make(combo, len(sp.knobs))
	sp.findClashes()
	return sp
}

// searchedKnobs adds the hints' settings to the knobs, and keeps as many of a
// catalogue's as the budget can tell apart.
func (s Search) searchedKnobs() []knobs.Knob {
	tunable := list.Filter(s.Knobs, func(k knobs.Knob) bool { return len(k.Options) != 0 })
	hinted := map[engines.Setting]bool{}
	for _, hint := range s.Hints {
		for _, a := range knobs.Edits(hint) {
			own := a.Change()
			if slices.Contains(hint.Unset, string(a.Name)) ||
				a.Name.IsVariable() && slices.Contains(hint.UnsetEnv, a.Name.Name()) {
				own = knobs.Removal(a.Name)
			}
			if !companionOf(tunable, hint, a) {
				hinted[a.Name] = true
				tunable = knobs.Merge(tunable, knobs.Knob{
					Name: a.Name, Options: []knobs.Option{{Value: a.Value, Change: own}}, When: hint.When,
					Current: s.Recipe.Settings.Args[string(a.Name)],
				})
			}
		}
	}
	kept, options := 0, 0
	tunable = slices.DeleteFunc(tunable, func(k knobs.Knob) bool {
		// The budget may have shrunk since a knob was first varied.
		varied := slices.ContainsFunc(s.Probes, func(p Probe) bool { return levelIn(k, p.Change) > 0 })
		optional := k.Promise > 0 && !hinted[k.Name] && !varied
		if kept == mostKnobs || optional && kept >= fewestListedKnobs &&
			(kept >= mostListedKnobs || options+len(k.Options) > s.Budget/s.Panel) {
			return true
		}
		kept++
		options += len(k.Options)
		return false
	})
	return tunable
}

// companionOf reports whether a hint holds a setting only because another of
// its settings brings it along.
func companionOf(tunable []knobs.Knob, hint tuner.Change, a knobs.Assignment) bool {
	return slices.ContainsFunc(tunable, func(k knobs.Knob) bool {
		level := levelIn(k, hint)
		return k.Name != a.Name && level > 0 && slices.Contains(knobs.Edits(k.Options[level-1].Change), a)
	})
}

// levelIn returns the level at which a change has the knob.
func levelIn(k knobs.Knob, c tuner.Change) uint8 {
	set, unset := c.Set, c.Unset
	if k.Name.IsVariable() {
		set, unset = c.Env, c.UnsetEnv
	}
	value, ok := set[k.Name.Name()]
	if slices.Contains(unset, k.Name.Name()) {
		value, ok = tuner.Off, true
	}
	if !ok {
		return 0
	}
	return uint8(1 + slices.IndexFunc(k.Options, func(o knobs.Option) bool { return knobs.SameValue(o.Value, value) }))
}

func newDimension(k knobs.Knob, points []tuner.Point) dimension {
	if all := k.Options; len(all) > mostOptions {
		k.Options = nil
		for i := range mostOptions {
			k.Options = append(k.Options, all[i*(len(all)-1)/(mostOptions-1)])
		}
	}
	values := []float64{numberOrNaN(k.Current)}
	for _, o := range k.Options {
		values = append(values, numberOrNaN(o.Value))
	}
	if len(values) == 2 {
		values = []float64{0, 1} // any two levels are in order
	}
	return dimension{Knob: k, place: placed(values), valid: tuner.Picked(k.When, points)}
}

func numberOrNaN(value string) float64 {
	if v, ok := knobs.Numeric(value); ok {
		return v
	}
	return math.NaN()
}

// placed spreads values from -1 to 1 by their rank, and leaves NaN as it is.
func placed(values []float64) []float64 {
	distinct := slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(values), math.IsNaN))))
	places := make([]float64, len(values))
	for i, v := range values {
		switch rank := slices.Index(distinct, v); {
		case rank < 0:
			places[i] = math.NaN()
		case len(distinct) > 1:
			places[i] = 2*float64(rank)/float64(len(distinct)-1) - 1
		}
	}
	return places
}

// findClashes lists the pairs of levels that cannot be in one change: those
// that the catalogue says conflict, and those that disagree about a setting.
func (sp *space) findClashes() {
	for i, a := range sp.knobs {
		for j, b := range sp.knobs {
			for la, option := range a.Options {
				needs := levelIn(b.Knob, option.Change)
				for lb := range b.levels() {
					conflict := lb > 0 && slices.Contains(a.Conflicts, b.Name) && option.Value != tuner.Off &&
						b.Options[lb-1].Value != tuner.Off
					if i != j && (conflict || needs > 0 && lb != needs) {
						sp.clashes = append(sp.clashes, [2]levelOf{{i, uint8(la + 1)}, {j, lb}})
					}
				}
			}
		}
	}
}

// allows reports whether a combination is valid at all of some points.
func (sp *space) allows(x combo, points ...int) bool {
	for k, level := range x {
		if level > 0 && slices.ContainsFunc(points, func(p int) bool { return !sp.knobs[k].valid[p] }) {
			return false
		}
	}
	return !slices.ContainsFunc(sp.clashes, x.holds)
}

// change spells a combination, limited to where all its knobs are valid.
func (sp *space) change(x combo) tuner.Change {
	var c tuner.Change
	// Companions go first, so that a knob's own value has the last word.
	for k, level := range x {
		if level > 0 {
			c = c.With(sp.knobs[k].Options[level-1].Change).With(tuner.Change{
				When: tuner.Tightened(c.When, sp.knobs[k].When),
			})
		}
	}
	for k, level := range x {
		if d := sp.knobs[k]; level > 0 && levelIn(d.Knob, c) != level {
			c = c.With(knobs.Assignment{Name: d.Name, Value: d.Options[level-1].Value}.Change())
		}
	}
	return c
}

func (sp *space) combo(c tuner.Change) combo {
	x := make(combo, len(sp.knobs))
	for k, d := range sp.knobs {
		x[k] = levelIn(d.Knob, c)
	}
	return x
}

func (sp *space) options() int {
	n := 0
	for _, d := range sp.knobs {
		n += len(d.Options)
	}
	return n
}

// spaceOf places some points, and orders them: the heaviest first, since it is the
// likeliest to fail, and then always the one that is least like those before.
func spaceOf(points []tuner.Point) *space {
	sp := &space{points: points, ids: tuner.IDs(points)}
	var loads, lengths []float64
	var rest []int
	for i, p := range points {
		loads = append(loads, cmp.Or(float64(p.Conc), p.Rate))
		lengths = append(lengths, float64(p.ISL))
		rest = append(rest, i)
	}
	sp.load = placed(loads)
	sp.length = placed(lengths)
	apart := func(p int) float64 {
		least := math.MaxFloat64
		for _, q := range sp.order {
			least = min(least, sp.distance(p, q))
		}
		return least
	}
	for len(rest) > 0 {
		next := slices.MaxFunc(rest, func(a, b int) int {
			return cmp.Or(cmp.Compare(apart(a), apart(b)), cmp.Compare(sp.load[a]+sp.length[a], sp.load[b]+sp.length[b]))
		})
		sp.order = append(sp.order, next)
		rest = slices.DeleteFunc(rest, func(p int) bool { return p == next })
	}
	return sp
}

// distance says how unlike two points are.
func (sp *space) distance(p, q int) float64 {
	d := math.Abs(sp.load[p]-sp.load[q]) + math.Abs(sp.length[p]-sp.length[q])/2
	if a, b := sp.points[p], sp.points[q]; a.Workers != b.Workers || a.Dataset != b.Dataset {
		d++
	}
	return d
}

// pointsFor returns the first n points at which x is valid.
func (sp *space) pointsFor(x combo, n int) []int {
	points := list.Filter(sp.order, func(p int) bool { return sp.allows(x, p) })
	return points[:min(len(points), n)]
}

// neighbours returns the combinations that differ from x in one knob.
func (sp *space) neighbours(x combo) []combo {
	var all []combo
	for k, d := range sp.knobs {
		for level := range d.levels() {
			if level != x[k] {
				all = append(all, x.with(k, level))
			}
		}
	}
	return all
}

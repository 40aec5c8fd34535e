package search

import "slices"

const (
	// mostCells bounds the combinations of two knobs that are all tried.
	mostCells = 25
	// surprise is how many standard deviations above the model make a reading
	// worth a second look.
	surprise = 2.5
)

// blindSpots returns combinations that the model cannot know it should ask for.
// Two values that each lose may gain together, and until they have run together,
// and more than once, that looks like nothing or like a lucky reading.
func (b *posterior) blindSpots(leader choice, most int) []combo {
	var spots, ran []combo
	for _, r := range b.readings {
		ran = append(ran, r.x)
	}
	for _, r := range b.readings {
		same := func(x combo) bool { return slices.Equal(x, r.x) }
		if once := !slices.ContainsFunc(ran[slices.IndexFunc(ran, same)+1:], same); once && len(spots) < most &&
			b.gains.surprise(r, b.objective) > surprise {
			spots = append(spots, r.x)
		}
	}
	open := b.untried(ran)
	for len(spots) < most {
		x := leader.x
		taken := make([]bool, len(x))
		for _, pair := range open {
			p, q := pair[0], pair[1]
			if taken[p.knob] && x[p.knob] != p.level || taken[q.knob] && x[q.knob] != q.level {
				continue
			}
			y := x.with(p.knob, p.level).with(q.knob, q.level)
			if c := (choice{y, leader.scope}); b.allows(y, b.scopes[c.scope].points...) &&
				b.hazards.risk(y, b.exposed(c)...) <= steady.risk {
				x, taken[p.knob], taken[q.knob] = y, true, true
			}
		}
		if !slices.Contains(taken, true) {
			break
		}
		spots = append(spots, x)
		open = slices.DeleteFunc(open, x.holds)
	}
	return spots
}

func (x combo) holds(pair [2]levelOf) bool {
	return x[pair[0].knob] == pair[0].level && x[pair[1].knob] == pair[1].level
}

// untried lists the pairs of new values that none of the combinations holds.
func (sp *space) untried(ran []combo) [][2]levelOf {
	var open [][2]levelOf
	for k, a := range sp.knobs[:min(len(sp.knobs), mostPairKnobs)] {
		for j, b := range sp.knobs[:k] {
			for cell := range len(a.Options) * len(b.Options) {
				pair := [2]levelOf{{k, uint8(1 + cell/len(b.Options))}, {j, uint8(1 + cell%len(b.Options))}}
				if int(a.levels())*int(b.levels()) <= mostCells && !slices.ContainsFunc(ran, func(x combo) bool {
					return x.holds(pair)
				}) {
					open = append(open, pair)
				}
			}
		}
	}
	return open
}

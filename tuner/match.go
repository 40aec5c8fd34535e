package tuner

import (
	"cmp"
	"slices"
	"strings"

	"nightjar/internal/list"
)

// Match is a recipe that a commit changes or adds, with what it is judged against.
type Match struct {
	// Control is the recipe as the base has it, or a new one's nearest sibling there. It is zero if there is neither.
	Control   Recipe
	Candidate Recipe
	Pairing
}

// MatchRecipes lists the recipes of a head that run otherwise than in its base, or that the base lacks.
func MatchRecipes(base, head []Recipe) []Match {
	var matches []Match
	for _, r := range head {
		i := slices.IndexFunc(base, func(old Recipe) bool { return old.Key == r.Key })
		var control Recipe
		switch {
		case i >= 0 && base[i].Fingerprint == r.Fingerprint:
			continue
		case i >= 0 && base[i].Runnable():
			control = base[i]
		default:
			control, _ = NearestSibling(r, base)
		}
		matches = append(matches, NewMatch(control, r))
	}
	return matches
}

// Removed lists the recipes of a base that a head lacks.
func Removed(base, head []Recipe) []Key {
	kept := Keys(head)
	return list.Filter(Keys(base), func(key Key) bool { return !slices.Contains(kept, key) })
}

// NewMatch pairs two recipes' points, at matching loads where the candidate can be run at any.
func NewMatch(control, candidate Recipe) Match {
	pair := PairPoints
	// Where the layout depends on the load, that of an unlisted load is not known.
	varies := slices.ContainsFunc(candidate.Points, func(p Point) bool { return p.GPUs() != candidate.Points[0].GPUs() })
	if candidate.Resizable && !varies {
		pair = PairAtMatchingLoads
	}
	return Match{Control: control, Candidate: candidate, Pairing: pair(control.Points, candidate.Points)}
}

// New reports whether the base has no runnable recipe of the candidate's key.
func (m Match) New() bool { return m.Control.Key != m.Candidate.Key }

// Subject returns the recipe that stands for the match: as the base has it, unless it is new.
func (m Match) Subject() Recipe {
	if m.New() {
		return m.Candidate
	}
	return m.Control
}

// NearestSibling returns the recipe that a new one is judged against: of those on its model, precision and
// hardware that have a point to pair, one of the same serving stack, then the nearest in name, then the most paired.
func NearestSibling(r Recipe, others []Recipe) (Recipe, bool) {
	model := func(r Recipe) string { return strings.ToLower(cmp.Or(r.Family, r.Model)) }
	paired := map[Key]int{}
	siblings := list.Filter(others, func(o Recipe) bool {
		alike := model(r) != "" && model(o) == model(r) && o.Precision == r.Precision && o.Hardware == r.Hardware
		if alike && o.Key != r.Key && o.Runnable() {
			paired[o.Key] = len(NewMatch(o, r).Pairs)
		}
		return paired[o.Key] > 0
	})
	if len(siblings) == 0 {
		return Recipe{}, false
	}
	distance := func(o Recipe) []int {
		stack := 2
		if o.Engine == r.Engine && o.Framework == r.Framework {
			stack = 0
		} else if o.Engine == r.Engine {
			stack = 1
		}
		return []int{stack, wordsApart(r.Key, o.Key), -paired[o.Key]}
	}
	return slices.MinFunc(siblings, func(a, b Recipe) int {
		return cmp.Or(slices.Compare(distance(a), distance(b)), cmp.Compare(a.Key, b.Key))
	}), true
}

// wordsApart counts the words that only one of two keys has.
func wordsApart(a, b Key) int {
	x, y := strings.Split(string(a), "-"), strings.Split(string(b), "-")
	shared := list.Filter(x, func(word string) bool { return slices.Contains(y, word) })
	return len(x) + len(y) - 2*len(shared)
}

package knobs

import (
	"cmp"
	"slices"
	"strings"

	"nightjar/policies/engines"
	"nightjar/tuner"
)

// mostKin bounds the siblings of each degree that a recipe learns from. With
// it, a plan takes time in proportion to the number of recipes.
const mostKin = 40

// Kin finds the things that belong to a recipe's siblings, without a look at all the others.
type Kin[T any] struct {
	all    []T
	groups map[degree][]int
}

// degree is what some siblings have in common. Each pair of recipes with any kinship shares one.
type degree struct {
	kind            int
	engine          engines.Engine
	model, hardware string
}

func degreesOf(r tuner.Recipe) []degree {
	model, hardware := strings.ToLower(cmp.Or(r.Family, r.Model)), strings.ToLower(r.Hardware)
	return []degree{
		{0, r.Engine, model, hardware},
		{1, r.Engine, model, ""},
		{2, r.Engine, "", hardware},
		{3, r.Engine, lineOf(model), lineOf(hardware)},
	}
}

// NewKin indexes things by their recipes.
func NewKin[T any](all []T, recipeOf func(T) tuner.Recipe) Kin[T] {
	k := Kin[T]{all: all, groups: map[degree][]int{}}
	for i, thing := range all {
		for _, d := range degreesOf(recipeOf(thing)) {
			if len(k.groups[d]) < mostKin {
				k.groups[d] = append(k.groups[d], i)
			}
		}
	}
	return k
}

// Of lists the things of a recipe's siblings, in their order.
func (k Kin[T]) Of(r tuner.Recipe) []T {
	var found []int
	for _, d := range degreesOf(r) {
		found = append(found, k.groups[d]...)
	}
	slices.Sort(found)
	things := make([]T, 0, len(found))
	for _, i := range slices.Compact(found) {
		things = append(things, k.all[i])
	}
	return things
}

// lineOf returns the product line in the name of a model or a GPU: what comes before its first digit.
func lineOf(name string) string {
	name = strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	if i := strings.IndexAny(name, "0123456789"); i >= 0 {
		return name[:i]
	}
	return name
}

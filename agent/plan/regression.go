package plan

import (
	"fmt"
	"slices"

	"nightjar/agent/seam"
	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
)

// recall applies to a bump what bisections have found, on the recipe or on a sibling. An image that is known to be bad
// gives way to the last good one, or to none. One that may be mended comes with the harm, which is looked for first.
func (p *pass) recall(r tuner.Recipe, bump seam.Bump) (seam.Bump, *store.Regression) {
	for _, key := range p.alike(r) {
		known := p.memories[key].Regression
		if known == nil || !among(known.Good, r.Image) && !among(bump.Fallbacks, known.Bad[0]) &&
			!among(known.Bad[:1], bump.Image) {
			continue
		}
		lastGood := known.Good[len(known.Good)-1]
		ahead := among(known.Good[:len(known.Good)-1], r.Image) || among(bump.Fallbacks, lastGood)
		switch bad := among(known.Bad, bump.Image); {
		case among(known.Good, bump.Image):
			return bump, nil
		case bad && ahead:
			fallbacks := list.Filter(bump.Fallbacks, func(image string) bool { return !among(known.Bad, image) })
			return seam.Bump{Image: lastGood, Behind: max(len(fallbacks), 1),
				Fallbacks: fallbacks[min(len(fallbacks), 1):]}, nil
		case bad && len(known.Good) > 1:
			return seam.Bump{Reason: fmt.Sprintf("attempt %s found that from %s on, %s; it waits for an image after %s",
				known.Attempt, imageref.Unpinned(known.Bad[0]), report.Harm(known.Harm),
				imageref.Unpinned(bump.Image))}, nil
		case len(tuner.Pick(r.Points, known.Harm.Points)) == len(known.Harm.Points):
			return bump, known
		}
	}
	return bump, nil
}

// alike lists a recipe, its siblings, and the others that serve its model on its hardware.
func (p *pass) alike(r tuner.Recipe) []tuner.Key {
	others := list.Filter(p.base.Recipes, func(other tuner.Recipe) bool {
		return other.Model == r.Model && other.Hardware == r.Hardware && other.Engine == r.Engine
	})
	return list.AppendNew([]tuner.Key{r.Key}, slices.Concat(r.Siblings, tuner.Keys(others))...)
}

func among(images []string, image string) bool {
	return slices.ContainsFunc(images, func(other string) bool { return tuner.SameImage(other, image) })
}

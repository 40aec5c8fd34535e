package inferencex

import (
	"cmp"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/recipes/inferencex/plain"
)

// curve is a model's golden acceptance length at each draft depth, in one of
// the repository's files, whose name says which model and draft it is for.
type curve struct {
	file  string
	model *plain.Value
}

// readCurves leaves out a file that cannot be read.
func (r *repository) readCurves() []curve {
	var curves []curve
	for _, folder := range []string{r.path("golden_al_distribution"), r.path("infx/golden_al_distribution"), "golden_al_distribution"} {
		names, _ := fs.Glob(r.tree, folder+"/*.yaml") // the pattern is sound
		for _, name := range names {
			if doc, err := r.yaml(name); err == nil && len(doc.Fields()) > 0 {
				curves = append(curves, curve{name, doc.Fields()[0]})
			}
		}
		if len(curves) > 0 {
			break
		}
	}
	return curves
}

// at returns the length at a depth. An empty mode is thinking_on, as upstream's is.
func (c curve) at(mode string, depth int) (float64, bool) {
	lengths := cmp.Or(c.model.Get(cmp.Or(mode, "thinking_on")), c.model)
	length, err := strconv.ParseFloat(lengths.Get(strconv.Itoa(depth)).String(), 64)
	return length, err == nil
}

var nameWord = regexp.MustCompile(`[a-z0-9.]+`)

func (c curve) words() []string {
	return nameWord.FindAllString(strings.ToLower(strings.TrimSuffix(path.Base(c.file), ".yaml")), -1)
}

// curveFor returns a model's curve. Of several, it is the one whose name has the
// most words, such as gqa, that the draft's settings have; then one that lists a
// length in use, for an engine whose flags do not tell how it drafts; then the plainest.
func (r *repository) curveFor(family, settings, inUse string) (curve, bool) {
	family, settings = strings.ToLower(family), strings.ToLower(family+" "+settings)
	var own []curve
	var models string
	for _, c := range r.curves() {
		words := c.words()
		if len(words) == 0 {
			continue
		}
		// A family such as dsv4dspark has its draft in its name.
		rest, ok := strings.CutPrefix(family, words[0])
		if ok && (rest == "" || slices.ContainsFunc(words[1:], func(word string) bool { return strings.HasPrefix(rest, word) })) {
			own = append(own, c)
			models += " " + strings.ToLower(c.model.Key)
		}
	}
	if len(own) == 0 {
		return curve{}, false
	}
	shown := func(c curve) int {
		return len(slices.DeleteFunc(c.words()[1:], func(word string) bool {
			return !strings.Contains(settings, word) || strings.Contains(models, word) || slices.Contains(connectives, word)
		}))
	}
	lists := func(c curve) (n int) {
		want, _ := strconv.ParseFloat(inUse, 64) // no curve lists 0
		c.model.Leaves(func(_ string, leaf *plain.Value) {
			if length, err := strconv.ParseFloat(leaf.String(), 64); err == nil && length == want {
				n = 1
			}
		})
		return n
	}
	return slices.MaxFunc(own, func(a, b curve) int {
		return cmp.Or(shown(a)-shown(b), lists(a)-lists(b), len(b.file)-len(a.file))
	}), true
}

// connectives in a curve's name are parts of keys that any draft's settings have,
// or of a choice that simulated acceptance takes the place of.
var connectives = []string{"sample", "method", "rejection", "block"}

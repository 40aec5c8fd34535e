// Package sibling works out a new recipe from its key, a sibling to copy, and the recipes around them.
//
// The words in which two keys differ say what is new: speculation, the hardware, the precision or the model.
// A like pair is two other recipes whose keys differ in the same words. What sets them apart is carried over.
package sibling

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Draft is a new recipe, as its differences from its sibling.
type Draft struct {
	tuner.Recipe // the sibling, with the new key, model, precision, hardware, pool and processor

	Twin      bool      // it speculates, and its sibling does not
	Donor     tuner.Key // the recipe that it takes after, if any
	Neighbour tuner.Key // a recipe on its hardware, if that is new
	Gained    []string  // the words that only its key has

	// Needed is the image and the speculation. Usual has these, and all else on which the like pairs agree.
	Needed, Usual tuner.Change
}

var (
	draftWord = regexp.MustCompile(`^(mtp\d*|eagle\d*|dspark)$`)
	// Simulated acceptance goes with the draft that it is for.
	draftSetting = regexp.MustCompile(`(?i)^(prefill\.|decode\.)?(spec[-_]|speculative|num[-_]speculative|method$|model-draft|draft-)|` +
		`^\$.*_(SPEC|SPECULATIVE|MTP|DRAFT|SIMULATE_ACC)(_|$)`)
	draftModel = regexp.MustCompile(`(?i)(draft[-_]model|model-draft|speculative[-_]model)[\w-]*=|"model"|\.model=`)
)

func words(key tuner.Key) []string { return strings.Split(strings.ToLower(string(key)), "-") }

// apart returns the words that only the first key has, in order.
func apart(a, b tuner.Key) []string {
	others := words(b)
	return list.Filter(words(a), func(word string) bool { return !slices.Contains(others, word) })
}

func model(r tuner.Recipe) string { return strings.ToLower(cmp.Or(r.Family, r.Model)) }

// Speculates reports whether a recipe drafts tokens at some point.
func Speculates(r tuner.Recipe) bool {
	return slices.ContainsFunc(r.Points, func(p tuner.Point) bool { return p.Speculation != "" || drafts(r, p) })
}

func drafts(r tuner.Recipe, p tuner.Point) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.At(p.ID()).Args)), draftSetting.MatchString)
}

// Derive works out a new recipe. What it cannot tell is an input.Error.
func Derive(add tuner.Addition, from tuner.Recipe, all []tuner.Recipe) (Draft, error) {
	d := Draft{Recipe: from, Gained: apart(add.Key, from.Key)}
	d.Key = add.Key
	lost := apart(from.Key, add.Key)
	d.Twin = slices.ContainsFunc(d.Gained, draftWord.MatchString) && !Speculates(from)
	if slices.ContainsFunc(lost, draftWord.MatchString) && !slices.ContainsFunc(d.Gained, draftWord.MatchString) {
		return d, input.Errorf("%s speculates, and by its name %s does not; start from a sibling that does not", from.Key,
			d.Key)
	}
	all = list.Filter(all, tuner.Recipe.Runnable)
	if err := d.readTraits(from, lost, all); err != nil {
		return d, err
	}
	donors := d.ranked(list.Filter(all, func(r tuner.Recipe) bool {
		return r.Engine == from.Engine && r.Key != from.Key
	}))
	if add.Like != "" {
		if donors = list.Filter(donors, func(r tuner.Recipe) bool { return r.Key == add.Like }); len(donors) == 0 {
			return d, input.Errorf("--like: there is no other recipe %q for %s; did you mean %q?",
				add.Like, from.Engine, input.Nearest(string(add.Like), tuner.Keys(all)))
		}
		d.Donor = add.Like
		d.Twin = d.Twin || Speculates(donors[0]) && !Speculates(from)
	}
	if d.Hardware != from.Hardware {
		d.settle(from, slices.Concat(donors, d.ranked(all)))
	}
	if d.Twin {
		donors = list.Filter(donors, func(r tuner.Recipe) bool { return !d.drafting(r).Empty() })
		if len(donors) == 0 && add.Like != "" {
			return d, input.Errorf("--like: %s has no speculation that suits %s; name a recipe of the same model and "+
				"traffic", add.Like, d.Key)
		}
	}
	d.Usual = d.agreed(from, donors, all, add.Like != "")
	if d.Twin && len(donors) > 0 {
		d.Donor = donors[0].Key
		d.Needed = d.Needed.With(d.drafting(donors[0]))
	}
	d.Usual = d.Usual.With(d.Needed)
	return d, nil
}

// readTraits takes from the key what stands in place of its sibling's hardware, precision and model.
func (d *Draft) readTraits(from tuner.Recipe, lost []string, all []tuner.Recipe) error {
	for _, trait := range []func(*tuner.Recipe) *string{
		func(r *tuner.Recipe) *string { return &r.Hardware },
		func(r *tuner.Recipe) *string { return &r.Precision },
		func(r *tuner.Recipe) *string { return &r.Family },
		func(r *tuner.Recipe) *string { return &r.Framework },
	} {
		old := strings.ToLower(*trait(&from))
		if !slices.Contains(lost, old) {
			continue
		}
		known := list.Filter(d.Gained, func(word string) bool {
			return slices.ContainsFunc(all, func(r tuner.Recipe) bool { return strings.EqualFold(*trait(&r), word) })
		})
		own := words(d.Key)
		if i := slices.Index(words(from.Key), old); i < len(own) && slices.Contains(d.Gained, own[i]) {
			known = append(known, own[i])
		}
		if len(known) > 0 {
			*trait(&d.Recipe) = known[0]
		}
	}
	if i := slices.IndexFunc(d.Gained, tuner.NamesGPU); i >= 0 && d.Hardware == from.Hardware {
		d.Hardware = d.Gained[i] // the sibling's key need not name its own
	}
	if d.Framework != from.Framework {
		return input.Errorf("%s runs %s, whose flags are not those of %s; start from a sibling that runs it", from.Key,
			from.Framework, d.Framework)
	}
	if d.Precision == from.Precision && d.Family == from.Family {
		return nil
	}
	for _, r := range d.ranked(all) {
		if r.Family == d.Family && r.Precision == d.Precision && (d.Family != "" || stem(r) == stem(from)) {
			d.Model = r.Model
			return nil
		}
	}
	return input.Errorf("no recipe shows which weights %s serves; write the first of its model and precision by hand",
		d.Key)
}

// stem is a key less its hardware and precision.
func stem(r tuner.Recipe) string {
	return strings.Join(apart(r.Key, tuner.Key(r.Hardware+"-"+r.Precision)), "-")
}

// settle takes the pool and the image of the first recipe that runs the same stack on the draft's hardware.
// A build of its own for another model is no better than the sibling's image, where that can run: AMD's are for
// one GPU.
func (d *Draft) settle(from tuner.Recipe, others []tuner.Recipe) {
	for _, r := range others {
		if strings.EqualFold(r.Hardware, d.Hardware) && r.Engine == d.Engine && r.Framework == d.Framework &&
			r.Agentic() == d.Agentic() {
			special := model(r) != model(d.Recipe) && imageref.Parse(r.Image).Repository != imageref.Parse(d.Image).Repository
			if !special || onAMD(r) || onAMD(from) || r.Arch != from.Arch {
				d.Needed.Image = r.Image
			}
			d.Neighbour = r.Key
			d.Pool = r.Pool
			d.Arch = r.Arch
			return
		}
	}
}

func onAMD(r tuner.Recipe) bool { return strings.HasPrefix(strings.ToLower(r.Hardware), "mi") }

// ranked orders recipes from the most like the draft.
func (d *Draft) ranked(recipes []tuner.Recipe) []tuner.Recipe {
	distance := func(r tuner.Recipe) (n int) {
		for _, same := range []bool{
			model(r) == model(d.Recipe), r.Framework == d.Framework, onAMD(r) == onAMD(d.Recipe),
			r.Precision == d.Precision, r.Hardware == d.Hardware, r.Image == d.Image,
		} {
			if n *= 2; !same {
				n++
			}
		}
		return n
	}
	return slices.SortedFunc(slices.Values(recipes), func(a, b tuner.Recipe) int {
		return cmp.Or(distance(a)-distance(b), cmp.Compare(a.Key, b.Key))
	})
}

// settingsAt returns a point's flags and variables in one map.
func settingsAt(r tuner.Recipe, p tuner.Point) map[engines.Setting]string {
	all, s := map[engines.Setting]string{}, r.At(p.ID())
	for name, value := range s.Args {
		all[engines.Builtin().Canonical(r.Engine, engines.Setting(name))] = value
	}
	for name, value := range s.Env {
		all[engines.Variable(name)] = value
	}
	return all
}

func assign(name engines.Setting, value string) tuner.Change {
	switch {
	case name.IsVariable() && value == "":
		return tuner.Change{UnsetEnv: []string{name.Name()}}
	case name.IsVariable():
		return tuner.Change{Env: map[string]string{name.Name(): value}}
	case value == "":
		return tuner.Change{Unset: []string{name.Name()}}
	default:
		return tuner.Change{Set: map[string]string{name.Name(): value}}
	}
}

// drafting returns how a donor speculates at its lightest load, if that can be carried to the draft.
func (d *Draft) drafting(donor tuner.Recipe) (c tuner.Change) {
	points := list.Filter(donor.Points, func(p tuner.Point) bool { return drafts(donor, p) })
	if len(points) == 0 || donor.Agentic() != d.Agentic() || points[0].Disaggregated() != d.Points[0].Disaggregated() {
		return c
	}
	lightest := slices.MinFunc(points, func(a, b tuner.Point) int { return cmp.Compare(a.LoadPerGPU(), b.LoadPerGPU()) })
	s := donor.At(lightest.ID())
	all := map[engines.Setting]string{}
	for name, value := range s.Args {
		all[engines.Setting(name)] = value
	}
	for name, value := range s.Env {
		all[engines.Variable(name)] = value
	}
	for name, value := range all {
		_, forbidden := engines.Builtin().Marks(engines.Forbidden, d.Engine, name, value)
		switch {
		case !draftSetting.MatchString(string(name)), forbidden && !d.Agentic(), value == "":
		case strings.Contains(value, "$"), model(donor) != model(d.Recipe) && draftModel.MatchString(string(name)+"="+value):
			return tuner.Change{}
		default:
			c = c.With(assign(name, value))
		}
	}
	return c
}

// throughout returns a setting's value, or "" for none, if all points have the same.
func throughout(r tuner.Recipe) func(engines.Setting) (string, bool) {
	var all []map[engines.Setting]string
	for _, p := range r.Points {
		all = append(all, settingsAt(r, p))
	}
	return func(name engines.Setting) (string, bool) {
		return all[0][name], !slices.ContainsFunc(all, func(at map[engines.Setting]string) bool {
			return at[name] != all[0][name]
		})
	}
}

// agreed returns what all the like pairs of the best one's model set apart, but for what the sibling has its own way.
// A donor that was asked for, and has no pair, is set against the sibling itself.
func (d *Draft) agreed(from tuner.Recipe, donors, all []tuner.Recipe, asked bool) (c tuner.Change) {
	var pairs [][2]tuner.Recipe
	lost := apart(from.Key, d.Key)
	for _, donor := range donors {
		i := slices.IndexFunc(all, func(base tuner.Recipe) bool {
			return base.Key != donor.Key && base.Engine == d.Engine &&
				slices.Equal(apart(donor.Key, base.Key), d.Gained) && slices.Equal(apart(base.Key, donor.Key), lost)
		})
		if i >= 0 && (len(pairs) == 0 || model(donor) == model(pairs[0][1])) {
			pairs = append(pairs, [2]tuner.Recipe{all[i], donor})
		}
	}
	if len(pairs) == 0 && asked && !d.Twin {
		pairs = append(pairs, [2]tuner.Recipe{from, donors[0]})
	}
	if len(pairs) == 0 {
		return c
	}
	d.Donor = pairs[0][1].Key
	own := throughout(from)
	names := settingsAt(pairs[0][0], pairs[0][0].Points[0])
	wanted := settingsAt(pairs[0][1], pairs[0][1].Points[0])
	maps.Copy(names, wanted)
	for _, pair := range pairs {
		before, after := throughout(pair[0]), throughout(pair[1])
		maps.DeleteFunc(names, func(name engines.Setting, _ string) bool {
			was, steady := before(name)
			is, stays := after(name)
			has, uniform := own(name)
			return !steady || !stays || !uniform || was == is || is != wanted[name] || has != was
		})
	}
	for name := range names {
		if d.carries(name, wanted[name]) {
			c = c.With(assign(name, wanted[name]))
		}
	}
	return c
}

// carries reports whether a setting may follow a like pair. A twin's must leave the answers alone.
func (d *Draft) carries(name engines.Setting, value string) bool {
	kinds := []engines.RuleKind{engines.Forbidden, engines.Fixed, engines.Topology}
	if d.Twin {
		kinds = append(kinds, engines.Lossy)
	}
	return !strings.Contains(value, "$") && !draftSetting.MatchString(string(name)) &&
		!slices.ContainsFunc(kinds, func(kind engines.RuleKind) bool {
			_, marked := engines.Builtin().Marks(kind, d.Engine, name, value)
			return marked
		})
}

// MissingTwin returns the speculating twin that a recipe lacks, where a like pair of its model shows how to write it.
func MissingTwin(r tuner.Recipe, all []tuner.Recipe) (tuner.Addition, bool) {
	kin := list.Filter(all, func(o tuner.Recipe) bool {
		return model(o) != "" && model(o) == model(r) && o.Engine == r.Engine && o.Framework == r.Framework &&
			o.Agentic() == r.Agentic()
	})
	add := tuner.Addition{Key: r.Key + "-mtp"}
	covers := func(o tuner.Recipe) bool {
		return o.Hardware == r.Hardware && o.Precision == r.Precision && Speculates(o)
	}
	keys := tuner.Keys(kin)
	paired := func(key tuner.Key) bool { return slices.Contains(keys, key+"-mtp") }
	if !slices.ContainsFunc(keys, paired) || slices.ContainsFunc(kin, covers) ||
		slices.Contains(tuner.Keys(all), add.Key) {
		return add, false
	}
	d, err := Derive(add, r, kin)
	return add, err == nil && d.Twin && !d.Needed.Empty()
}

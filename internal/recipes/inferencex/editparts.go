package inferencex

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
)

// field returns what a row, or else its scenario or entry, has for a field that its points lack.
func (p served) field(rec *recipe, f tuner.Field) string {
	if f == tuner.FieldConfigFile {
		value, _ := p.row.setting("CONFIG_FILE")
		return cmp.Or(value, "none")
	}
	v := cmp.Or(p.row.Get(string(f)), p.row.scenario.Get(string(f)), rec.Get(string(f)))
	if v.Is(plain.Map) {
		v = v.Get("name")
	}
	return cmp.Or(v.String(), "none")
}

// answered returns a change whose clauses on the fields of rows know which points of some recipes meet them.
func answered(c tuner.Change, recipes []*recipe) (tuner.Change, error) {
	var err error
	c = c.Each(func(c tuner.Change) tuner.Change {
		c.When = slices.Clone(c.When)
		for i, clause := range c.When {
			if !clause.Field.OfRow() {
				continue
			}
			var meeting, others []tuner.Point
			for _, rec := range recipes {
				for _, p := range rec.served {
					if clause.Accepts(p.field(rec, clause.Field)) {
						meeting = append(meeting, p.Point)
					} else {
						others = append(others, p.Point)
					}
				}
			}
			if c.When[i] = clause.Among(meeting); slices.ContainsFunc(others, c.When[i:i+1].Holds) {
				err = input.Errorf("recipes that share a file have equal points that differ in %s; "+
					"make this change by hand", clause.Field)
			}
		}
		return c
	})
	return c, err
}

// checkConditions refuses a condition that no point of the recipes meets.
func (ed *edit) checkConditions() error {
	for _, step := range ed.change.Steps() {
		met := len(step.When) == 0
		for _, rec := range ed.recipes {
			c, _ := answered(step.Change(), []*recipe{rec}) // one recipe's points all differ
			met = met || slices.ContainsFunc(rec.points(), c.When.Holds)
		}
		if !met {
			return input.Errorf("no point of %s meets the condition %s; see its points with nightjar recipes",
				joinKeys(ed.admitted()), step.When)
		}
	}
	return nil
}

// changeFor returns the change to one file, with the simulated acceptance that must move with it.
func (ed *edit) changeFor(name string, users []*recipe) (tuner.Change, error) {
	return answered(ed.change.With(ed.acceptance[name]), users)
}

// limited reports whether the step in hand is for only some points.
func (b *bundle) limited() bool { return len(b.when) > 0 || b.only != nil }

// step makes one part of a change.
func (b *bundle) step(p tuner.Part) error {
	b.when = p.When
	if err := b.checkCondition(); err != nil || !slices.ContainsFunc(b.uses, b.picks) {
		return err
	}
	for t, names := range [][]string{argsTable: p.Unset, envTable: p.UnsetEnv} {
		for _, name := range names {
			if err := b.unsetWhere(table(t), name); err != nil {
				return err
			}
		}
	}
	for t, values := range []map[string]string{argsTable: p.Set, envTable: p.Env} {
		// A name for all roles comes before a name for one.
		for _, name := range slices.SortedStableFunc(slices.Values(sortedKeys(values)), byRole) {
			if err := b.follow(table(t), name, values[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

// unsetWhere removes a setting from the variants that the step picks. A null in an override masks the base.
func (b *bundle) unsetWhere(t table, name string) error {
	if !slices.ContainsFunc(b.uses, func(u *use) bool { return !b.picks(u) }) {
		when := b.when
		defer func() { b.when = when }()
		b.when = nil
		return b.unset(t, name)
	}
	if _, err := b.editJSON(t, name, nil); err != nil {
		return err
	}
	held := func(u *use, r role) []slot {
		_, values := t.of(r)
		return slices.DeleteFunc(b.slots(t, u, r, name), func(s slot) bool {
			_, given := values[s.name]
			return !given || !b.picks(u)
		})
	}
	for _, u := range b.uses {
		for _, r := range u.roles {
			for _, s := range held(u, r) {
				// As for any key, an error is left to the reading back.
				if u.zipped() || b.at(baseBlock, s.path...).Exists() {
					_ = b.write(u, s.path, "\x00", yamlfile.Nothing())
				} else {
					_ = b.at(u.block, s.path...).Delete()
				}
			}
		}
	}
	return b.reread("remove "+name, func(u *use, r role) tuner.Settings {
		slots := held(u, r)
		r.Settings = copyOf(r)
		_, values := t.of(r)
		for _, s := range slots {
			delete(values, s.name)
		}
		return r.Settings
	})
}

// follow sets a value, and writes one that follows the point into each variant as it is there.
func (b *bundle) follow(t table, name, value string) error {
	if !tuner.FollowsPoint(value) {
		return b.set(t, name, value)
	}
	only, own := tuner.CutRole(name)
	takers := map[[2]string][]*use{} // by name and value
	for _, u := range b.uses {
		if !b.picks(u) {
			continue
		}
		prefill, errPrefill := u.valueOf(value, "prefill")
		decode, errDecode := u.valueOf(value, "decode")
		if err := cmp.Or(errPrefill, errDecode); err != nil {
			return err
		}
		own := [][2]string{{"prefill." + own, prefill}, {"decode." + own, decode}}
		switch {
		case only == "decode":
			own = own[1:]
		case only != "" || prefill == decode:
			own = [][2]string{{name, prefill}}
		}
		for _, pair := range own {
			takers[pair] = append(takers[pair], u)
		}
	}
	defer func() { b.only = nil }()
	inOrder := func(x, y [2]string) int { return slices.Compare(x[:], y[:]) }
	for _, pair := range slices.SortedFunc(maps.Keys(takers), inOrder) {
		if len(takers) > 1 {
			b.only = takers[pair]
		}
		if err := b.set(t, pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// valueOf works out a value for a role of a variant, whose points must agree on it.
func (u *use) valueOf(value, role string) (string, error) {
	var first string
	for i, p := range u.points {
		if role == "decode" && p.Disaggregated() {
			p.Workers = p.Decode
		}
		at, err := tuner.ValueAt(value, p)
		switch {
		case err != nil:
			return "", err
		case i == 0:
			first = at
		case at != first:
			return "", fmt.Errorf("one variant of this recipe serves both %s and %s, where %s would be %s and %s",
				u.points[0].ID(), u.points[i].ID(), value, first, at)
		}
	}
	return first, nil
}

// sharesSettings reports whether one variant serves several points, so that no value can follow the load.
func (rec *recipe) sharesSettings() bool {
	seen := map[[2]string]bool{}
	for _, p := range rec.served {
		for _, v := range p.variants[:min(len(p.variants), 1)] {
			if seen[[2]string{v.file, v.selector()}] {
				return true
			}
			seen[[2]string{v.file, v.selector()}] = true
		}
	}
	return false
}

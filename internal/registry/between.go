package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"nightjar/internal/input"
	"nightjar/internal/list"
)

// Between lists the images after one and before another, oldest first, without digests.
func (c *Client) Between(ctx context.Context, older, newer string) ([]string, error) {
	p, err := newPlan(older, c.cfg)
	if err != nil {
		return nil, err
	}
	to, err := parseReference(newer)
	if err != nil && Holds(newer) {
		return nil, err
	}
	if !Holds(older) || !Holds(newer) || to.repository.Name() != p.ref.repository.Name() {
		return nil, input.Errorf("%s and %s are not in one repository of a registry, so no images lie between them",
			older, newer)
	}
	s, err := c.session(p.ref)
	if err != nil {
		return nil, err
	}
	tags, err := s.tags(ctx)
	if err != nil {
		return nil, err
	}
	l := listing{session: s, plan: p, all: parseAll(p.allowed(tags))}
	var names []string
	var ordered bool
	switch last := parseTag(to.Tag); {
	case p.rule.Tags != "" && p.pattern.MatchString(p.ref.Tag) && p.pattern.MatchString(to.Tag):
		for _, o := range slices.Backward(p.chooseByRule(list.AppendNew(p.allowed(tags), to.Tag)).options) {
			if ordered = o.tag == to.Tag; ordered {
				break
			}
			names = append(names, o.tag)
		}
	case last.line == p.current.line && p.current.unordered() == "" && p.current.order(last, p.current) != 0:
		names, ordered = p.current.upTo(last, l.all), p.current.order(last, p.current) > 0
	default:
		if names, ordered, err = l.builtBefore(ctx, to); err != nil {
			return nil, err
		}
	}
	if !ordered {
		return nil, input.Errorf("neither the tags nor the registry's dates show %s to be newer than %s", newer, older)
	}
	for i, name := range names {
		names[i] = p.ref.with(name, "")
	}
	return names, nil
}

// upTo lists one tag for each version after t and before last, oldest first.
func (t tag) upTo(last tag, all []tag) (names []string) {
	before := list.Filter(t.newer(all), func(other tag) bool {
		return t.order(other, last) < 0 && other.toolkit.compare(last.toolkit) <= 0
	})
	for _, other := range slices.Backward(slices.CompactFunc(before, func(a, b tag) bool {
		return t.order(a, b) == 0
	})) {
		names = append(names, other.name)
	}
	return names
}

// builtBefore lists the nightlies, on the line of either end, that were made between the image in use and another.
func (l listing) builtBefore(ctx context.Context, to reference) (names []string, ordered bool, err error) {
	from, err := l.facts(ctx, l.ref.identifier())
	if err != nil {
		return nil, false, err
	}
	until, err := l.facts(ctx, to.identifier())
	if err != nil || !until.created.After(from.created) {
		return nil, false, err
	}
	on := parseTag(to.Tag)
	if !on.nightly() && !on.forModel {
		on = l.current
	}
	var dated []built
	switch {
	case on.line.dated:
		for _, t := range l.all {
			if t.line == on.line && t.toolkit.compare(on.toolkit) == 0 {
				dated = append(dated, built{t, t.date})
			}
		}
		slices.SortStableFunc(dated, func(a, b built) int { return cmp.Or(a.at.Compare(b.at), on.order(a.tag, b.tag)) })
	case on.byEvidence():
		on.toolkit = l.current.toolkit
		var left int
		if dated, left, err = l.date(ctx, l.lineOf(on)); left > 0 {
			// A pair that is found among some of the builds would pass for neighbours.
			err = fmt.Errorf("cannot look up %s: %d builds are still undated, to spare the registry's quota",
				l.ref.plain(), left)
		}
	}
	for _, b := range dated {
		if b.at.After(from.created) && b.at.Before(until.created) && b.name != to.Tag && b.name != l.ref.Tag {
			names = append(names, b.name)
		}
	}
	return names, true, err
}

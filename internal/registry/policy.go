package registry

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/agent/seam"
	"nightjar/policies"
)

// plan is how the policy treats one image.
type plan struct {
	ref     reference
	current tag
	rule    policies.ImageRule // zero if none matches
	pattern *regexp.Regexp     // the rule's tags
	skip    []string
	stay    string // why the image cannot move, where that is known without a lookup
}

func newPlan(image string, cfg policies.Images) (plan, error) {
	ref, err := parseReference(image)
	if errors.Is(err, errLocal) {
		return plan{stay: fmt.Sprintf("%q is not an image in a registry", image)}, nil
	} else if err != nil {
		return plan{}, err
	}
	p := plan{ref: ref, current: parseTag(ref.Tag), skip: cfg.Skip}
	i := slices.IndexFunc(cfg.Rules, func(r policies.ImageRule) bool { return ref.matches(r.Image, ref.Tag) })
	if i < 0 {
		if !p.current.byEvidence() {
			p.stay = p.current.unordered()
		}
		return p, nil
	}
	p.rule = cfg.Rules[i]
	if p.pattern, err = p.rule.Pattern(); err != nil {
		return plan{}, err
	}
	if p.rule.Hold {
		p.stay = "the rule for " + p.rule.Image + " holds it"
	} else if p.rule.Tags != "" && !p.pattern.MatchString(ref.Tag) {
		p.stay = fmt.Sprintf("%s does not match the tags of the rule for %s, so it has no place in their order",
			ref.Tag, p.rule.Image)
	}
	return p, nil
}

// ruled reports whether a rule replaces the built-in order.
func (p plan) ruled() bool { return p.rule.Image != "" }

// allowed sorts a listing, and drops what images.skip names.
func (p plan) allowed(tags []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(tags))), func(tag string) bool {
		return slices.ContainsFunc(p.skip, func(pattern string) bool { return p.ref.matches(pattern, tag) })
	})
}

// placed reports whether a listing has the current tag, or one that could be set against it.
func (p plan) placed(tags []string) bool {
	return p.rule.Follow != "" || slices.ContainsFunc(tags, func(name string) bool {
		if p.rule.Tags != "" {
			return p.pattern.MatchString(name)
		}
		return name == p.ref.Tag || parseTag(name).line == p.current.line
	})
}

// unplaced is the failure of a listing that may be cut short, or of another repository.
func (p plan) unplaced() error {
	return fmt.Errorf("cannot look up %s: the listing has neither %s nor a tag to compare it with",
		p.ref.plain(), p.ref.Tag)
}

// choose ranks a repository's tags by their spelling. Their order in the list does not matter.
func (p plan) choose(tags []string) choice {
	tags = p.allowed(tags)
	switch {
	case p.rule.Follow != "" && !slices.Contains(tags, p.rule.Follow):
		return none("the rule for %s follows %s, which is absent or skipped", p.rule.Image, p.rule.Follow)
	case p.rule.Follow != "":
		return choice{options: []option{{p.rule.Follow,
			fmt.Sprintf("the rule for %s follows %s", p.rule.Image, p.rule.Follow), 1}}}
	case p.rule.Tags != "":
		return p.chooseByRule(tags)
	case p.current.byEvidence():
		return none("%s", p.current.unordered())
	}
	return choose(p.current, tags)
}

func (p plan) chooseByRule(tags []string) choice {
	order := func(a, b string) int {
		return slices.CompareFunc(p.pattern.FindStringSubmatch(a)[1:], p.pattern.FindStringSubmatch(b)[1:], natural)
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		return !p.pattern.MatchString(tag) || order(tag, p.ref.Tag) <= 0
	})
	slices.SortStableFunc(tags, func(a, b string) int { return order(b, a) })
	c := none("no tag is newer than %s by the rule for %s", p.ref.Tag, p.rule.Image)
	for i, tag := range tags {
		c.options = append(c.options,
			option{tag, fmt.Sprintf("%s is the newest tag by the rule for %s", tag, p.rule.Image), len(tags) - i})
	}
	return c
}

var runs = regexp.MustCompile(`\d+|\D+`)

// natural compares text with its numbers taken by value, so 9 precedes 10.
func natural(a, b string) int {
	return slices.CompareFunc(runs.FindAllString(a, -1), runs.FindAllString(b, -1), func(x, y string) int {
		if strings.Trim(x+y, "0123456789") != "" {
			return strings.Compare(x, y)
		}
		x, y = strings.TrimLeft(x, "0"), strings.TrimLeft(y, "0")
		return cmp.Or(len(x)-len(y), strings.Compare(x, y))
	})
}

const maxFallbacks = 100

// bump moves to the first of the options.
func (p plan) bump(options []option, digest string) seam.Bump {
	best := options[0]
	b := seam.Bump{Image: p.ref.with(best.tag, digest), Reason: best.reason, Behind: best.behind,
		Moving: p.rule.Follow != ""}
	for i, o := range options[1:] {
		if o.behind < options[i].behind && len(b.Fallbacks) < maxFallbacks {
			b.Fallbacks = append(b.Fallbacks, p.ref.with(o.tag, ""))
		}
	}
	return b
}

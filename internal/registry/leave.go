package registry

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/internal/list"
)

// A line may end: a project stops its nightlies, merges a model's branch, or drops the
// toolkit from its tags. An image then leaves its line, but only on the registry's evidence.

var (
	// channelWord says how a build is published, or what its manifest says better.
	channelWord = regexp.MustCompile(`^(nightly|daily|dev|main|master|amd64|arm64)$`)
	// familyWord names GPUs that need a build of their own.
	familyWord = regexp.MustCompile(`^(mi\d+x?|gfx\w+|rdna\d?|cpu|xpu|tpu|npu|hpu|gaudi\d?|vulkan)$`)
)

// variant lists the words that say what an image holds and runs on.
func (t tag) variant() []string {
	return slices.DeleteFunc(strings.Split(t.line.words, "-"), func(w string) bool {
		return w == "" || channelWord.MatchString(w)
	})
}

// suits reports whether another line's tag is of t's variant. Most words of a model's build are the model's own.
func (t tag) suits(other tag) bool {
	own, theirs := t.variant(), other.variant()
	switch {
	case other.forModel, other.line == t.line:
		return false
	case !t.forModel:
		return slices.Equal(own, theirs)
	}
	dropped := slices.ContainsFunc(own, func(w string) bool {
		return familyWord.MatchString(w) && !slices.Contains(theirs, w)
	})
	return !dropped && !slices.ContainsFunc(theirs, func(w string) bool { return !slices.Contains(own, w) })
}

// release reports whether a tag names a finished version, and no channel.
func (t tag) release() bool {
	channel := slices.ContainsFunc(strings.Split(t.line.words, "-"), func(w string) bool {
		return channelWord.MatchString(w) && !strings.HasSuffix(w, "64")
	})
	return t.line.versioned && t.version.stage == released && !t.line.dated && !t.line.commit && !channel
}

// mayPrecede reports whether a release's version leaves room for it to be newer than t.
func (t tag) mayPrecede(release tag) bool {
	switch {
	case t.forModel && t.line.versioned && t.version.release[0] != release.version.release[0]:
		return true // the number is the model's, or the toolkit's
	case t.nightly() || t.forModel:
		return release.version.compare(t.version) >= 0
	}
	return release.version.compare(t.version) > 0 && len(release.version.release) >= min(len(t.version.release), 3)
}

// nearer orders the tags of other lines: first t's toolkit, and then the fewest further words.
func (t tag) nearer(a, b tag) int {
	distance := func(other tag) int {
		if other.line.toolkit == t.line.toolkit && (len(t.toolkit) == 0 || other.toolkit[0] == t.toolkit[0]) {
			return 0
		}
		return 1
	}
	return cmp.Or(distance(a)-distance(b), len(b.variant())-len(a.variant()), len(a.line.words)-len(b.line.words),
		len(a.name)-len(b.name), strings.Compare(a.name, b.name))
}

// leaveLine looks beyond a line that has nothing newer. If it finds nothing, the reason stands.
func (l listing) leaveLine(ctx context.Context, reason string) (choice, error) {
	t := l.current
	others := list.Filter(l.all, t.suits)
	releases := list.Filter(others, func(other tag) bool { return other.release() && t.mayPrecede(other) })
	if !t.nightly() && !t.forModel {
		releases = list.Filter(releases, func(other tag) bool { return other.line.toolkit != t.line.toolkit })
	}
	slices.SortFunc(releases, func(a, b tag) int {
		return cmp.Or(b.version.compare(a.version), b.build.compare(a.build), t.nearer(a, b))
	})
	if c, err := l.firstNewer(ctx, releases, "release"); err != nil || len(c.options) > 0 {
		return c, err
	}
	nightlies := list.Filter(others, tag.nightly)
	if !t.forModel || len(nightlies) == 0 {
		return none("%s", reason), nil
	}
	// A model's code reaches the nightlies before any release.
	on := slices.MinFunc(nightlies, t.nearer)
	nightlies = list.Filter(nightlies, func(other tag) bool { return other.line == on.line })
	slices.SortFunc(nightlies, func(a, b tag) int { return on.order(b, a) })
	if on.byEvidence() {
		ranked, err := l.byDate(ctx, on)
		if err != nil {
			return choice{}, err
		}
		nightlies = nil
		for _, o := range ranked.options {
			nightlies = append(nightlies, parseTag(o.tag))
		}
	}
	c, err := l.firstNewer(ctx, nightlies, "nightly")
	c.reason = reason
	return c, err
}

// maxLeads bounds the tags of other lines that are looked at for one bump.
const maxLeads = 4

// firstNewer keeps those of the leading tags that were built after the image in use, for its toolkit or a later one.
func (l listing) firstNewer(ctx context.Context, tags []tag, kind string) (c choice, err error) {
	for _, t := range tags[:min(len(tags), maxLeads)] {
		own, err := l.facts(ctx, l.ref.identifier())
		if err != nil {
			return choice{}, err
		}
		if own.created.IsZero() && l.current.line.dated {
			own.created = l.current.date.AddDate(0, 0, 1)
		}
		if own.created.IsZero() {
			break
		}
		other, err := l.facts(ctx, t.name)
		if err != nil {
			return choice{}, err
		}
		if other.created.After(own.created) && l.current.keepsToolkit(own.named(l.current), other.named(t)) {
			reason := fmt.Sprintf("nothing like %s is newer, and the %s %s was built after it (%s)",
				l.ref.Tag, kind, t.name, day(other.created))
			c.options = append(c.options, option{t.name, reason, 1})
		}
	}
	return c, nil
}

// keepsToolkit reports whether a move from t stays on its kind of toolkit, and goes to no older one.
func (t tag) keepsToolkit(from, to facts) bool {
	if from.kind == "" || to.kind == "" {
		// CUDA is what a project leaves unsaid. That will do for a model's build, which has no line to wait on.
		return from.kind == to.kind || t.forModel && from.kind+to.kind == "cuda"
	}
	return from.kind == to.kind && to.toolkit[:min(len(to.toolkit), len(from.toolkit))].compare(from.toolkit) >= 0
}

package registry

import (
	"context"
	"fmt"
	"slices"
	"time"

	"nightjar/internal/list"
)

const (
	// maxPulls bounds the manifests that one lookup fetches to date images. Docker Hub allows
	// 100 pulls in six hours without a login, and the images themselves must be pulled too.
	maxPulls = 64
	// fewBuilds are cheap enough to date that no moving tag is asked.
	fewBuilds = 16
	// maxHeads bounds the search for the build that a moving tag stands for.
	maxHeads = 1000
)

// built is a tag with the time when its image was made.
type built struct {
	tag
	at time.Time
}

// lineOf lists the other builds on a line that spelling cannot order. In a model's build, the version may be
// the model's.
func (l listing) lineOf(t tag) []tag {
	return list.Filter(l.all, func(other tag) bool {
		return other.line == t.line && other.version.compare(t.version) == 0 && other.toolkit.compare(t.toolkit) >= 0 &&
			other.name != l.ref.Tag && (!t.line.dated || !other.date.Before(t.date))
	})
}

// date asks when some images were made, and returns them oldest first. It counts those
// that the quota left undated. What earlier lookups have dated costs nothing.
func (l listing) date(ctx context.Context, tags []tag) (dated []built, left int, err error) {
	for i, t := range tags {
		if l.pulls >= maxPulls {
			left = len(tags) - i
			break
		}
		f, err := l.facts(ctx, t.name)
		if err != nil {
			return nil, 0, err
		}
		if !f.created.IsZero() {
			dated = append(dated, built{t, f.created})
		}
	}
	slices.SortStableFunc(dated, func(a, b built) int { return a.at.Compare(b.at) })
	return dated, left, nil
}

// head finds the build that a line's moving tag stands for: nightly, beside nightly-COMMIT. That takes no pull.
func (l listing) head(ctx context.Context, builds []tag) ([]tag, error) {
	alias := builds[0].line
	alias.commit = false
	i := slices.IndexFunc(l.all, func(t tag) bool {
		return t.line == alias && t.toolkit.compare(builds[0].toolkit) == 0
	})
	if i < 0 || !builds[0].line.commit {
		return nil, nil
	}
	newest, err := l.digest(ctx, l.all[i].name)
	if err != nil || newest == "" {
		return nil, err
	}
	for _, t := range append([]tag{l.current}, builds[:min(len(builds), maxHeads)]...) {
		if digest, err := l.digest(ctx, t.name); err != nil || digest == newest {
			return []tag{t}, err
		}
	}
	return nil, nil
}

// byDate ranks the builds on a tag's line that were made after the image in use.
func (l listing) byDate(ctx context.Context, on tag) (choice, error) {
	builds := l.lineOf(on)
	nothing := none("no build like %s is newer, by the registry's dates", l.ref.Tag)
	if len(builds) == 0 {
		return nothing, nil
	}
	inUse, err := l.inUse(ctx)
	if err != nil {
		return choice{}, err
	}
	own, err := l.facts(ctx, l.ref.identifier())
	if err != nil {
		return choice{}, err
	}
	if inUse.digest != "" && own.created.IsZero() {
		return none("%s states no date, so it moves only by a rule in images.rules", l.ref.Tag), nil
	}
	if len(builds) > fewBuilds {
		head, err := l.head(ctx, builds)
		if err != nil {
			return choice{}, err
		}
		if head != nil {
			builds = head
		}
	}
	dated, left, err := l.date(ctx, builds)
	if err != nil {
		return choice{}, err
	}
	// Projects delete old nightlies, so all that remain count as newer than one that is gone.
	dated = list.Filter(dated, func(b built) bool { return b.at.After(own.created) })
	if len(dated) == 0 && left > 0 {
		return choice{}, fmt.Errorf("cannot look up %s: %d builds are still undated, to spare the registry's quota; "+
			"a rule in images.rules can order them", l.ref.plain(), left)
	}
	var notes string
	if inUse.digest == "" {
		notes += "; " + l.ref.Tag + " is no longer in the registry"
	}
	if left > 0 {
		notes += fmt.Sprintf("; %d more are undated, to spare the registry's quota", left)
	}
	for i, b := range slices.Backward(dated) {
		reason := fmt.Sprintf("%s is the newest build by the registry's dates (%s)%s", b.name, day(b.at), notes)
		nothing.options = append(nothing.options, option{b.name, reason, i + 1})
	}
	return nothing, nil
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// leapInMinor is the least step of a version's second number that is suspicious.
const leapInMinor = 10

// falseLeap says why a far higher version is no newer image, or returns "".
// Repositories keep tags of older schemes, and of other things than the engine.
func (l listing) falseLeap(ctx context.Context, to tag) (string, error) {
	from, next := slices.Concat(l.current.version.release, numbers{0, 0}), slices.Concat(to.version.release,
		numbers{0, 0})
	if to.line != l.current.line || next[0] == from[0] && next[1]-from[1] < leapInMinor {
		return "", nil
	}
	own, err := l.facts(ctx, l.ref.identifier())
	if err != nil {
		return "", err
	}
	other, err := l.facts(ctx, to.name)
	if err != nil || other.created.IsZero() || !other.created.Before(own.created) {
		return "", err
	}
	return fmt.Sprintf("was built on %s, before %s", day(other.created), l.ref.Tag), nil
}

package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/internal/list"
)

// choice is the tags that an image may move to.
type choice struct {
	options []option // the best first
	reason  string   // why there are none
}

type option struct {
	tag    string
	reason string
	behind int // how many versions it is ahead
}

func none(format string, args ...any) choice { return choice{reason: fmt.Sprintf(format, args...)} }

// A toolkit's builds have ended once a newer toolkit is this far ahead. One
// release may only be late.
const (
	endedAfterReleases = 2
	endedAfter         = 14 * 24 * time.Hour
)

// unordered says why no tag can be newer than t, or returns "".
func (t tag) unordered() string {
	switch {
	case t.name == "":
		return "the image has no tag to order by; give it one, or add a rule to images.rules"
	case t.forModel:
		return t.name + " is a build for one model, which moves only by a registry's dates or a rule in images.rules"
	case t.byEvidence():
		return t.name + " has no version or full date, so only a registry's dates or a rule in images.rules can order it"
	case !t.line.versioned && !t.line.dated:
		return t.name + " has no version or full date to order by, so it moves only by a rule in images.rules"
	}
	return ""
}

// order compares two tags on t's line by age.
func (t tag) order(a, b tag) int {
	if c := a.version.compare(b.version); c != 0 {
		return c
	}
	if a.line.counted && (!a.yearless() || !b.yearless()) {
		return a.build.compare(b.build)
	}
	return cmp.Or(t.dateOf(a).Compare(t.dateOf(b)), cmp.Compare(a.rebuild, b.rebuild))
}

// dateOf gives a year to a tag that has none. A build of t's own version is
// within half a year of t, and one of a later version comes after it.
func (t tag) dateOf(other tag) time.Time {
	if !t.yearless() {
		return other.date
	}
	from := t.date
	if other.version.compare(t.version) == 0 {
		from = from.AddDate(0, -6, 0)
	}
	date := other.date.AddDate(-1, 0, 0)
	for date.Before(from) {
		date = date.AddDate(1, 0, 0)
	}
	return date
}

// admits reports whether t may be replaced by other, if that is newer.
func (t tag) admits(other tag) bool {
	// v0.5 beside v0.5.3 is an alias that moves.
	precise := len(other.version.release) >= min(len(t.version.release), 3)
	return other.line == t.line && precise && other.version.stage >= t.version.stage && other.toolkit.compare(t.toolkit) >= 0
}

// newer returns the tags that may replace t, the best first.
func (t tag) newer(all []tag) []tag {
	newer := list.Filter(all, func(other tag) bool { return t.admits(other) && t.order(other, t) > 0 })
	slices.SortFunc(newer, func(a, b tag) int {
		return cmp.Or(t.order(b, a), a.toolkit.compare(b.toolkit), t.likeness(b)-t.likeness(a),
			natural(b.stack, a.stack), strings.Compare(a.name, b.name))
	})
	return newer
}

func parseAll(names []string) []tag {
	all := make([]tag, len(names))
	for i, name := range names {
		all[i] = parseTag(name)
	}
	return all
}

// choose goes by spelling alone.
func choose(current tag, names []string) choice {
	all := parseAll(names)
	newer := current.newer(all)
	same := list.Filter(newer, func(t tag) bool { return t.toolkit.compare(current.toolkit) == 0 })
	last := current
	if len(same) > 0 {
		last = same[0]
	}
	if !ended(last, newer, len(same) == 0) {
		newer = same
	}
	if len(newer) == 0 {
		return none("no %s is newer than %s%s", current.kind(), current.name, current.elsewhere(all))
	}
	options := make([]option, len(newer))
	behind := 0
	for i, t := range slices.Backward(newer) {
		if i == len(newer)-1 || current.order(t, newer[i+1]) != 0 {
			behind++
		}
		options[i] = option{t.name, fmt.Sprintf("%s is the newest %s that keeps the platform and variant", t.name, current.kind()), behind}
		if t.toolkit.compare(current.toolkit) != 0 {
			options[i].reason += fmt.Sprintf("; builds for %s end at %s, so it moves to %s", current.toolkitName(), last.name, t.toolkitName())
		}
	}
	return choice{options: options}
}

// ended reports whether the builds for last's toolkit have stopped. The newer
// tags come newest first.
func ended(last tag, newer []tag, stuck bool) bool {
	missed := 0
	for i, t := range newer {
		if t.version.compare(last.version) > 0 && (i == 0 || t.version.compare(newer[i-1].version) != 0) {
			missed++
		}
	}
	return missed >= endedAfterReleases || stuck && missed > 0 ||
		last.line.dated && len(newer) > 0 && newer[0].date.Sub(last.date) >= endedAfter
}

// likeness breaks a tie between spellings of one version.
func (t tag) likeness(other tag) int {
	score := 0
	for _, alike := range []bool{t.stack == other.stack, t.name[0] == other.name[0], len(t.version.release) == len(other.version.release)} {
		if score *= 2; alike {
			score++
		}
	}
	return score
}

func (t tag) kind() string {
	switch {
	case t.line.dated || t.yearless():
		return "dated build"
	case t.version.stage == released:
		return "release"
	case t.version.stage == candidate:
		return "release or candidate"
	}
	return "pre-release or release"
}

func (t tag) toolkitName() string {
	return map[string]string{"cuda": "CUDA ", "rocm": "ROCm "}[t.line.toolkit] + t.toolkit.String()
}

// elsewhere names a later release that a bump may not take, for a person to
// consider: a line sometimes goes on under another spelling.
func (t tag) elsewhere(all []tag) string {
	best := t
	for _, other := range all {
		if !t.line.versioned || other.forModel || other.version.stage != released || other.line.dated != t.line.dated ||
			other.version.release.compare(t.version.release) <= 0 {
			continue
		}
		if cmp.Or(other.version.compare(best.version), len(best.name)-len(other.name), strings.Compare(best.name, other.name)) > 0 {
			best = other
		}
	}
	if best.name == t.name {
		return ""
	}
	return " on the same platform and variant; " + best.name + " is of another"
}

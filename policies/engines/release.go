package engines

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Release places an engine's build in time by its version, its date or both.
// It is written as "0.5.20 2026-09-08".
type Release struct {
	version string
	date    string // as YYYYMMDD
}

var (
	versionWord = regexp.MustCompile(`^[vb]?(\d+(?:\.\d+)*(?:rc\d+)?)(?:\.post\d+)?$`)
	tagDate     = regexp.MustCompile(`(?:^|\D)(20\d\d)-?(0[1-9]|1[0-2])-?([0-3]\d)(?:\d{4})?(?:$|[^0-9a-f])`)
	anyVersion  = regexp.MustCompile(`:v?(\d+(?:\.\d+)+(?:rc\d+)?)`)
)

// UnmarshalText reads a version, a date or one of each.
func (r *Release) UnmarshalText(text []byte) error {
	*r = Release{}
	for _, word := range strings.Fields(strings.ToLower(strings.ReplaceAll(string(text), ",", " "))) {
		if day, err := time.Parse(time.DateOnly, word); err == nil {
			r.date = day.Format("20060102")
		} else if m := versionWord.FindStringSubmatch(word); m != nil {
			r.version = m[1]
		} else {
			return fmt.Errorf("%q is neither a version nor a date; write them as in \"0.5.20 2026-09-08\"", word)
		}
	}
	return nil
}

// ReleaseOf reads what an image's name says about its engine's release.
func (k Knowledge) ReleaseOf(engine Engine, image string) Release {
	image, _, _ = strings.Cut(strings.ToLower(image), "@")
	var r Release
	finder := k.Catalogues[engine].version.Regexp
	if finder == nil {
		finder = anyVersion
	}
	if m := finder.FindStringSubmatch(image); len(m) > 1 {
		r.version = m[1]
	}
	if m := tagDate.FindStringSubmatch(image[strings.LastIndex(image, ":")+1:]); m != nil {
		r.date = m[1] + m[2] + m[3]
	}
	return r
}

// Reached reports whether r is mark or later, and whether that can be told.
// Dates decide where both have one, since a nightly bears the version of the
// release before it. A build of the very day may predate the change.
func (r Release) Reached(mark Release) (reached, known bool) {
	switch {
	case r.date != "" && mark.date != "":
		return r.date > mark.date, true
	case r.version != "" && mark.version != "":
		return slices.Compare(versionParts(r.version), versionParts(mark.version)) >= 0, true
	default:
		return false, false
	}
}

// versionParts returns four numbers and the release candidate's, which is
// largest for the release itself.
func versionParts(version string) []int {
	parts := []int{0, 0, 0, 0, math.MaxInt}
	numbers, candidate, isCandidate := strings.Cut(version, "rc")
	for i, number := range strings.SplitN(numbers, ".", 4) {
		parts[i], _ = strconv.Atoi(number)
	}
	if isCandidate {
		parts[4], _ = strconv.Atoi(candidate)
	}
	return parts
}

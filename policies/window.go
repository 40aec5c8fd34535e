package policies

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Window is when benchmarks may run, such as "22:00-06:00" or
// "Mon-Fri 20:00-07:00, Sat-Sun 00:00-24:00 Europe/Berlin". A span belongs to
// the day on which it starts. Without a zone it is in UTC; empty is always.
type Window string

// span is a stretch of wall-clock time, from the midnight of each of its days.
type span struct {
	days     [7]bool // by time.Weekday
	from, to time.Duration
}

const (
	fullDay = 24 * time.Hour
	// lookAhead is more than a week, so every span occurs in it.
	lookAhead    = 9
	maxWindowLen = 1000
)

var (
	rangeDash   = regexp.MustCompile(`\s*[–—]\s*|\s+-\s*|-\s+|\s+to\s+`)
	spanPattern = regexp.MustCompile(`(?i)^(?:([a-z]+)(?:-([a-z]+))? )?(\d{1,2})(?:[:.](\d\d))?-(\d{1,2})(?:[:.](\d\d))?$`)
	zonePattern = regexp.MustCompile(`\d ([A-Za-z][\w/+-]*)$`)
)

// UnmarshalText accepts only a window that opens.
func (w *Window) UnmarshalText(text []byte) error {
	window := Window(strings.Join(strings.Fields(rangeDash.ReplaceAllString(string(text), "-")), " "))
	if _, _, err := window.parse(); err != nil {
		return fmt.Errorf("%q is not a window (%w); write one such as \"22:00-06:00\" or \"Mon-Fri 20:00-07:00, "+
			"Sat-Sun 00:00-24:00 Europe/Berlin\"", text, err)
	}
	*w = window
	return nil
}

func (w Window) parse() ([]span, *time.Location, error) {
	text, zone := string(w), time.UTC
	if text == "" {
		return nil, zone, nil
	}
	if len(text) > maxWindowLen {
		return nil, nil, fmt.Errorf("it is longer than %d characters", maxWindowLen)
	}
	if m := zonePattern.FindStringSubmatch(text); m != nil {
		var err error
		if zone, err = time.LoadLocation(m[1]); err != nil && !strings.EqualFold(m[1], "UTC") {
			return nil, nil, err
		} else if err != nil {
			zone = time.UTC
		}
		text = strings.TrimSuffix(text, m[1])
	}
	var spans []span
	for part := range strings.SplitSeq(strings.ReplaceAll(text, ";", ","), ",") {
		s, err := parseSpan(strings.TrimSpace(part))
		if err != nil {
			return nil, nil, err
		}
		spans = append(spans, s)
	}
	return spans, zone, nil
}

func parseSpan(text string) (span, error) {
	m := spanPattern.FindStringSubmatch(text)
	if m == nil {
		return span{}, fmt.Errorf("%q is not two times of day", text)
	}
	days, err := parseDays(m[1], m[2])
	from, fromErr := timeOfDay(m[3], m[4])
	to, toErr := timeOfDay(m[5], m[6])
	for _, err := range []error{err, fromErr, toErr} {
		if err != nil {
			return span{}, err
		}
	}
	if from == to || from == fullDay {
		return span{}, errors.New("a whole day is 00:00-24:00")
	}
	if to < from {
		to += fullDay
	}
	return span{days, from, to}, nil
}

func timeOfDay(hour, minute string) (time.Duration, error) {
	h, _ := strconv.Atoi(hour)
	m, _ := strconv.Atoi(minute)
	d := time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
	if m > 59 || d > fullDay {
		return 0, fmt.Errorf("%02d:%02d is no time of day", h, m)
	}
	return d, nil
}

func parseDays(first, last string) (days [7]bool, err error) {
	if first == "" {
		first, last = "sun", "sat"
	} else if last == "" {
		last = first
	}
	from, err := parseDay(first)
	if err != nil {
		return days, err
	}
	to, err := parseDay(last)
	for day := from; !days[to]; day = (day + 1) % 7 {
		days[day] = true
	}
	return days, err
}

func parseDay(name string) (time.Weekday, error) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%q is no day of the week", name)
}

// opening returns the stretch of open time that holds now, or else the next.
// Its end is zero if the window never closes.
func (w Window) opening(now time.Time) (from, to time.Time) {
	spans, zone, _ := w.parse()
	if len(spans) == 0 {
		return now, time.Time{}
	}
	today := sameWallClock(now.In(zone), time.UTC).Truncate(fullDay)
	var stretches [][2]time.Time
	for offset := -1; offset <= 2*lookAhead; offset++ {
		day := today.AddDate(0, 0, offset)
		for _, s := range spans {
			from, to := placeInZone(day.Add(s.from), zone), placeInZone(day.Add(s.to), zone)
			if s.days[day.Weekday()] && to.After(now) && to.After(from) {
				stretches = append(stretches, [2]time.Time{from, to})
			}
		}
	}
	slices.SortFunc(stretches, func(a, b [2]time.Time) int { return a[0].Compare(b[0]) })
	from, to = stretches[0][0], stretches[0][1]
	for _, s := range stretches {
		if !s[0].After(to) && s[1].After(to) {
			to = s[1]
		}
	}
	if to.Sub(from) > lookAhead*fullDay {
		return from, time.Time{}
	}
	return from, to
}

// placeInZone returns when a zone's clocks show a time. One that the spring
// gap skips becomes the end of the gap.
func placeInZone(wall time.Time, zone *time.Location) time.Time {
	at := sameWallClock(wall, zone)
	start, end := at.ZoneBounds()
	switch shown := sameWallClock(at, time.UTC); {
	case shown.Before(wall):
		return end
	case shown.After(wall):
		return start
	}
	return at
}

// Closes reports whether the window is open and, if so, when it closes: the
// zero time if it never does.
func (w Window) Closes(now time.Time) (at time.Time, open bool) {
	from, to := w.opening(now)
	if from.After(now) {
		return time.Time{}, false
	}
	return to, true
}

// Opens returns the first instant from now on at which the window is open.
func (w Window) Opens(now time.Time) time.Time {
	if from, _ := w.opening(now); from.After(now) {
		return from
	}
	return now
}

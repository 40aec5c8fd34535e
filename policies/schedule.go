package policies

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // zones must resolve on hosts without a zone database

	"github.com/robfig/cron/v3"
)

// Schedule is a cron expression with an optional CRON_TZ= prefix; without one
// it is in UTC. A sixth, leading field counts seconds.
type Schedule string

const defaultSchedule Schedule = "CRON_TZ=UTC 0 2 * * *"

var cronParser = cron.NewParser(
	cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// UnmarshalText accepts only a schedule that fires.
func (s *Schedule) UnmarshalText(text []byte) error {
	spec := Schedule(strings.Join(strings.Fields(string(text)), " "))
	parsed, err := spec.parse()
	if err != nil {
		return fmt.Errorf("%q is not a schedule (%w); write one such as %q", text, err, defaultSchedule)
	}
	// cron would make it a second.
	if _, interval, ok := strings.Cut(string(spec), "@every "); ok {
		if d, _ := time.ParseDuration(interval); d <= 0 {
			return fmt.Errorf("%q leaves no time between firings; write one such as \"@every 6h\"", text)
		}
	}
	if parsed.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("%q never fires; name a day that exists", text)
	}
	*s = spec
	return nil
}

func (s Schedule) parse() (cron.Schedule, error) {
	spec := string(s)
	if !strings.HasPrefix(spec, "CRON_TZ=") && !strings.HasPrefix(spec, "TZ=") {
		spec = "CRON_TZ=UTC " + spec
	}
	// The parser panics on a zone with nothing after it.
	if !strings.Contains(spec, " ") {
		spec += " "
	}
	before, days := spec[:strings.LastIndex(spec, " ")+1], spec[strings.LastIndex(spec, " ")+1:]
	if !strings.Contains(spec, "@") {
		days = sundayAsZero(days)
	}
	return cronParser.Parse(before + days)
}

var upToSeven = regexp.MustCompile(`^(?:(\w+)-)?7(?:/([1-9]\d?))?$`)

// sundayAsZero respells days of the week for the parser, which unlike system cron stops at 6.
func sundayAsZero(days string) string {
	items := strings.Split(days, ",")
	for i, item := range items {
		m := upToSeven.FindStringSubmatch(item)
		if m == nil {
			continue
		}
		first, err := strconv.Atoi(cmp.Or(m[1], "7"))
		if err != nil {
			first = slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, strings.ToLower(m[1]))
		}
		step, _ := strconv.Atoi(cmp.Or(m[2], "1"))
		var named []string
		for day := first; day >= 0 && day <= 7; day += step {
			named = append(named, strconv.Itoa(day%7))
		}
		items[i] = cmp.Or(strings.Join(named, ","), item)
	}
	return strings.Join(items, ",")
}

// Next returns the first firing after t, or the zero time if there is none.
//
// Left to itself, cron skips a time that falls in the spring gap and fires
// twice in the repeated autumn hour. So the expression is evaluated on the
// zone's wall clock, where each time occurs once, and then placed in the zone.
func (s Schedule) Next(t time.Time) time.Time {
	parsed, err := s.parse()
	if err != nil {
		return time.Time{}
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return parsed.Next(t)
	}
	zone := spec.Location
	spec.Location = time.UTC
	// Near a change, a time that the wall clock has passed may be yet to come.
	offset := func(d time.Duration) int { _, seconds := t.Add(d).In(zone).Zone(); return seconds }
	earliest := t.UTC().Add(time.Duration(min(offset(-3*time.Hour), offset(3*time.Hour))) * time.Second)
	for wall := spec.Next(earliest); !wall.IsZero(); wall = spec.Next(wall) {
		at := sameWallClock(wall, zone)
		// A time in the gap may resolve to before it; move it past.
		if early := wall.Sub(sameWallClock(at, time.UTC)); early > 0 {
			at = at.Add(early)
		}
		if at.After(t) {
			return at
		}
	}
	return time.Time{}
}

func sameWallClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}

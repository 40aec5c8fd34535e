package policies_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"nightjar/policies"
)

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04:05", text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestSchedule_Next(t *testing.T) {
	for _, tt := range []struct {
		name     string
		schedule policies.Schedule
		times    []string // in UTC: a start, and the firings after it
	}{
		{"without a zone it is in UTC", "0 2 * * *", []string{"2026-01-01 02:00:00", "2026-01-02 02:00:00"}},
		{"a zone", "CRON_TZ=Asia/Kolkata 0 2 * * *", []string{"2026-01-01 00:00:00", "2026-01-01 20:30:00"}},
		{"weekdays are the zone's", "TZ=Pacific/Auckland 0 2 * * MON", []string{"2026-01-01 00:00:00", "2026-01-04 13:00:00"}},
		{"Sunday as 7", "0 2 * * 7", []string{"2026-01-01 00:00:00", "2026-01-04 02:00:00", "2026-01-11 02:00:00"}},
		{"a range up to 7", "0 2 * * 6-7", []string{"2026-01-01 00:00:00", "2026-01-03 02:00:00", "2026-01-04 02:00:00", "2026-01-10 02:00:00"}},
		{"a step that passes over 7", "0 2 * * 1,THU-7/2", []string{"2026-01-02 00:00:00", "2026-01-03 02:00:00", "2026-01-05 02:00:00"}},
		{"seconds", "*/20 * * * * *", []string{"2026-01-01 00:00:30", "2026-01-01 00:00:40", "2026-01-01 00:01:00"}},
		{"a descriptor", "CRON_TZ=Asia/Tokyo @daily", []string{"2026-01-01 00:00:00", "2026-01-01 15:00:00"}},
		{"an interval", "@every 90m", []string{"2026-01-01 00:00:00", "2026-01-01 01:30:00"}},
		{"a day of the month or a weekday", "0 0 10 * MON", []string{"2026-01-01 00:00:00", "2026-01-05 00:00:00", "2026-01-10 00:00:00"}},
		{"a leap day", "0 0 29 2 *", []string{"2026-01-01 00:00:00", "2028-02-29 00:00:00"}},
		{"the spring gap in Berlin", "CRON_TZ=Europe/Berlin 30 2 * * *",
			[]string{"2026-03-28 00:00:00", "2026-03-28 01:30:00", "2026-03-29 01:30:00", "2026-03-30 00:30:00"}},
		{"the spring gap in New York", "CRON_TZ=America/New_York 30 2 * * *",
			[]string{"2026-03-07 00:00:00", "2026-03-07 07:30:00", "2026-03-08 07:30:00", "2026-03-09 06:30:00"}},
		{"a gap at midnight", "CRON_TZ=America/Santiago 0 0 * * *",
			[]string{"2026-09-05 00:00:00", "2026-09-05 04:00:00", "2026-09-06 04:00:00", "2026-09-07 03:00:00"}},
		{"the repeated hour in Berlin", "CRON_TZ=Europe/Berlin 30 2 * * *",
			[]string{"2026-10-24 00:00:00", "2026-10-24 00:30:00", "2026-10-25 01:30:00", "2026-10-26 01:30:00"}},
		{"the repeated hour in New York", "CRON_TZ=America/New_York 30 1 * * *",
			[]string{"2026-10-31 00:00:00", "2026-10-31 05:30:00", "2026-11-01 05:30:00", "2026-11-02 06:30:00"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for i, want := range tt.times[1:] {
				if got := tt.schedule.Next(instant(t, tt.times[i])); !got.Equal(instant(t, want)) {
					t.Errorf("after %s comes %s, want %s", tt.times[i], got.UTC(), want)
				}
			}
		})
	}
}

// A daemon may start at any instant, and must then expect the same night as
// one that never stopped.
func TestSchedule_FiresOnceADayWhenEverItIsAsked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe"} {
		for _, spec := range []string{"30 1 * * *", "15 2 * * *"} {
			schedule := policies.Schedule("CRON_TZ=" + zone + " " + spec)
			last := schedule.Next(instant(t, "2026-01-01 00:00:00"))
			for range 365 {
				next := schedule.Next(last)
				if gap := next.Sub(last); gap < 23*time.Hour || gap > 25*time.Hour {
					t.Fatalf("%s: %s follows %s", schedule, next, last)
				}
				nearly := time.Duration(1 + random.Int64N(int64(20*time.Minute)))
				for _, asked := range []time.Time{next.Add(-nearly), next.Add(-nearly - 30*time.Minute), last.Add(nearly)} {
					if got := schedule.Next(asked); !got.Equal(next) {
						t.Fatalf("%s: at %s it expects %s, not %s", schedule, asked, got, next)
					}
				}
				last = next
			}
		}
	}
}

func TestSchedule_Refusals(t *testing.T) {
	for text, want := range map[string]string{
		"02:00":                       "is not a schedule",
		"CRON_TZ=UTC":                 "is not a schedule",
		"CRON_TZ=Mars/Base 0 2 * * *": "Mars/Base",
		"@every 0s":                   "no time",
		"@every -1h":                  "no time",
		"0 25 * * *":                  "above maximum",
		"0 2 30 2 *":                  "never fires",
	} {
		if err := new(policies.Schedule).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
}

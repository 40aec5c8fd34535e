package policies_test

import (
	"strings"
	"testing"
	"time"

	"nightjar/policies"
)

func TestWindow(t *testing.T) {
	const week = "Mon-Fri 20:00-07:00, Sat-Sun 00:00-24:00"
	at := func(text string) time.Time {
		when, _ := time.Parse("2006-01-02 15:04", text)
		return when
	}
	// The 2nd of March 2026 is a Monday. Times are in UTC.
	for _, c := range []struct{ window, now, opens, closes string }{
		{"", "2026-03-02 12:00", "2026-03-02 12:00", ""},
		{"00:00-24:00", "2026-03-02 12:00", "2026-03-02 12:00", ""},
		{"22:00-06:00", "2026-03-02 22:00", "2026-03-02 22:00", "2026-03-03 06:00"},
		{"22:00-06:00", "2026-03-03 05:59", "2026-03-03 05:59", "2026-03-03 06:00"},
		{"22:00-06:00", "2026-03-03 06:00", "2026-03-03 22:00", "2026-03-04 06:00"},
		{" 22.00 – 6.00  utc", "2026-03-03 06:00", "2026-03-03 22:00", "2026-03-04 06:00"},
		{"22 to 6 Asia/Tokyo", "2026-03-03 06:00", "2026-03-03 13:00", "2026-03-03 21:00"},
		{week, "2026-03-06 21:00", "2026-03-06 21:00", "2026-03-09 00:00"},
		{week, "2026-03-09 03:00", "2026-03-09 20:00", "2026-03-10 07:00"},
		{"SUNDAY 23:00-01:00; tue 1-2", "2026-03-03 02:00", "2026-03-08 23:00", "2026-03-09 01:00"},
		// Clocks skip 02:00 to 03:00 on these nights.
		{"22:00-06:00 Europe/Berlin", "2026-03-28 12:00", "2026-03-28 21:00", "2026-03-29 04:00"},
		{"22:00-02:30 Europe/Berlin", "2026-03-28 12:00", "2026-03-28 21:00", "2026-03-29 01:00"},
		{"02:30-05:00 America/New_York", "2026-03-08 00:00", "2026-03-08 07:00", "2026-03-08 09:00"},
	} {
		var w policies.Window
		if err := w.UnmarshalText([]byte(c.window)); err != nil {
			t.Fatal(err)
		}
		opens := w.Opens(at(c.now))
		closes, _ := w.Closes(opens)
		_, open := w.Closes(at(c.now))
		if !opens.Equal(at(c.opens)) || !closes.Equal(at(c.closes)) || open != (c.now == c.opens) {
			t.Errorf("%q at %s: open %t, from %s to %s", c.window, c.now, open, opens.UTC(), closes.UTC())
		}
	}
}

func TestWindowRefusals(t *testing.T) {
	for text, says := range map[string]string{
		"nights": "not two times", "22:00-22:00": "whole day", "25:00-06:00": "25:00", "22:60-06:00": "22:60",
		"22:00-06:00 Mars/Olympus": "Mars/Olympus", "Mon-Fry 22:00-06:00": "Fry", "10pm-6am": "not two times",
	} {
		if err := new(policies.Window).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("Fri-Mon 20:00-07:00, Sat 0-24 Australia/Lord_Howe", uint32(1775300000))
	f.Add("Sun 02:10-02:20 Europe/Berlin", uint32(1774141200))
	f.Fuzz(func(t *testing.T, text string, second uint32) {
		var w policies.Window
		if w.UnmarshalText([]byte(text)) != nil {
			return
		}
		now := time.Unix(int64(second), 0)
		opens := w.Opens(now)
		closes, open := w.Closes(opens)
		if _, still := w.Closes(closes); opens.Before(now) || !open || !closes.IsZero() && (still || !closes.After(opens)) {
			t.Errorf("%q at %s: from %s to %s", w, now, opens, closes)
		}
	})
}

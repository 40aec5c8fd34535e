package main

import (
	"slices"
	"strings"
	"testing"

	"nightjar/store"
)

func TestProgressPrintsWhatChangedOnce(t *testing.T) {
	var out strings.Builder
	p := newProgress(&out)
	for _, e := range []store.Event{
		{Attempt: 1, State: store.Searching, Text: "Trying 2 combinations. The best gives +9%."},
		{Attempt: 2, State: store.Searching, Text: "Trying 2 combinations."},
		{Attempt: 1, State: store.Searching, Text: "Running the best again. The best gives +9%."},
		{Attempt: 1, State: store.Searching, Text: "Trying 2 combinations. The best gives +9%."},
		{Attempt: 1, State: store.Searching, Text: "Running the best again. The best gives +12%."},
		{Attempt: 1, State: store.Judged, Text: "It loses 5%."},
		{Attempt: 1, State: store.Closed, Text: "Closed as regressed: It loses 5%."},
	} {
		p.show(store.NightReport{Events: []store.Event{e}})
	}
	var got []string
	for line := range strings.Lines(out.String()) {
		_, text, _ := strings.Cut(strings.TrimSpace(line), " attempt ")
		got = append(got, text)
	}
	want := []string{
		"1  Trying 2 combinations. The best gives +9%.", "2  Trying 2 combinations.", "1  Running the best again.",
		"1  The best gives +12%.", "1  It loses 5%.", "1  Closed as regressed",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

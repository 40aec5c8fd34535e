package registry

import (
	"maps"
	"os"
	"strings"
	"testing"

	"nightjar/internal/test/testenv"
)

// TestHistory replays the image changes that InferenceX merged. Each is offered
// its own new tag; then all tags that its repository had used by that day.
func TestHistory(t *testing.T) {
	data, err := os.ReadFile(testenv.Data(t, "images/changes.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	counts, known := map[string]int{}, map[string][]string{}
	for _, line := range strings.Split(strings.TrimSpace(string(data)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		from, err := parseReference(fields[1])
		to, otherErr := parseReference(fields[2])
		if err != nil || otherErr != nil {
			t.Fatalf("%s: %v, %v", line, err, otherErr)
		}
		known[from.plain()], known[to.plain()] = append(known[from.plain()], from.Tag), append(known[to.plain()], to.Tag)
		old, next := parseTag(from.Tag), parseTag(to.Tag)
		outcome := "other line"
		switch {
		case from.plain() != to.plain():
			outcome = "other repository"
		case old.unordered() != "" || next.unordered() != "":
			outcome = "no order"
		case len(choose(old, []string{to.Tag}).options) > 0:
			outcome = "reproduced"
			among := choose(old, known[from.plain()])
			if best := parseTag(among.options[0].tag); best.name == to.Tag {
				counts["reproduced, and first among the known tags"]++
			} else if old.order(best, next) < 0 {
				t.Errorf("%s: chose the older %s", line, best.name)
			}
		case old.line == next.line && old.order(next, old) < 0:
			outcome = "revert"
		case old.line == next.line && old.order(next, old) == 0:
			outcome = "toolkit alone"
		}
		if counts[outcome]++; outcome != "reproduced" && outcome != "other repository" {
			t.Logf("%-13s %s -> %s", outcome, from.Tag, to.Tag)
		}
	}
	want := map[string]int{"reproduced": 82, "reproduced, and first among the known tags": 79,
		"other line": 34, "no order": 30, "other repository": 23, "revert": 14, "toolkit alone": 2}
	if !maps.Equal(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
}

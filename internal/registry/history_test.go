package registry

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"nightjar/internal/imageref"
	"nightjar/internal/test/registrytest"
	"nightjar/internal/test/testenv"
	"nightjar/policies"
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

// move is a recipe's change of image.
type move struct{ day, from, to string }

// movesIn reads a clone of InferenceX: its distinct changes of image, and the day on which each image first appears.
func movesIn(t *testing.T, clone string) (moves []move, firstUsed map[string]time.Time) {
	log := testenv.Git(t, clone, "log", "--first-parent", "--reverse", "--format=day %cs", "-p", "-U0", "-M", "--", "*-master.yaml")
	imageLine := regexp.MustCompile(`(?m)^([-+])  image: *["']?([^\s"']+)`)
	keyLine := regexp.MustCompile(`(?m)^[-+][a-z][\w.-]+:`)
	firstUsed = map[string]time.Time{}
	for _, commit := range strings.Split("\n"+log, "\nday ")[1:] {
		day := commit[:len(time.DateOnly)]
		for hunk := range strings.SplitSeq(commit, "\n@@") {
			lines := imageLine.FindAllStringSubmatch(hunk, -1)
			for _, m := range lines {
				if image := imageref.Unpinned(m[2]); firstUsed[image].IsZero() {
					firstUsed[image] = must(time.Parse(time.DateOnly, day))
				}
			}
			if len(lines) != 2 || lines[0][1] == lines[1][1] || lines[0][2] == lines[1][2] || keyLine.MatchString(hunk) {
				continue
			}
			m := move{day, lines[0][2], lines[1][2]}
			if !slices.ContainsFunc(moves, func(old move) bool { return old.from == m.from && old.to == m.to && old.day >= since }) {
				moves = append(moves, m)
			}
		}
	}
	return moves, firstUsed
}

const since = "2026-07-01"

// plainToolkit returns the CUDA of a tag that names none. vLLM's are for 13.0 from v0.20.0, nightlies too
// (github.com/vllm-project/vllm/issues/42738), and SGLang's from v0.5.11 (its release notes, as quoted in
// github.com/gpustack/gpustack/issues/5285). A build for one model may be for any.
func plainToolkit(ref reference, built time.Time) string {
	t := parseTag(ref.Tag)
	first := map[string]numbers{"vllm/vllm-openai": {0, 20}, "lmsysorg/sglang": {0, 5, 11}}[ref.repository.RepositoryStr()]
	switch {
	case first == nil || t.line.toolkit != "" || t.forModel:
	case t.release() && t.version.release.compare(first) < 0:
		return "12.9"
	case t.release(), t.nightly() && built.Format(time.DateOnly) >= "2026-05-15": // both had changed by then
		return "13.0"
	}
	return ""
}

// TestRecentHistory offers each of InferenceX's recent changes from a registry. That is simulated: an image was
// built on its tag's date, or else on the day of its first use.
func TestRecentHistory(t *testing.T) {
	clone := os.Getenv("NIGHTJAR_INFERENCEX")
	if clone == "" {
		t.Skip("NIGHTJAR_INFERENCEX names no clone of InferenceX")
	}
	moves, firstUsed := movesIn(t, clone)
	host := registrytest.Start(t)
	c, _ := testClient(t, policies.Images{})
	offered, chosen := 0, 0
	for i, m := range moves {
		from, to := must(parseReference(m.from)), must(parseReference(m.to))
		undoes := slices.ContainsFunc(moves[:i], func(old move) bool { return old.from == m.to && old.to == m.from })
		if m.day < since || from.plain() != to.plain() || undoes {
			continue
		}
		repo := fmt.Sprintf("%s/change%d:", host, i)
		for _, ref := range []reference{from, to} {
			tag := parseTag(ref.Tag)
			config := v1.ConfigFile{Created: v1.Time{Time: firstUsed[ref.with(ref.Tag, "")]}}
			if tag.line.dated {
				config.Created.Time = tag.date
			}
			if version := plainToolkit(ref, config.Created.Time); version != "" {
				config.Config.Env = []string{"CUDA_VERSION=" + version}
			}
			registrytest.PushConfig(t, repo+ref.Tag, config)
		}
		b, err := c.Next(t.Context(), repo+from.Tag, "amd64")
		if err != nil {
			t.Fatal(err)
		}
		if offered++; b.Image != "" {
			chosen++
		} else {
			t.Logf("%s %.40s -> %.40s", m.day, from.Tag, to.Tag)
		}
	}
	t.Logf("%d of %d are chosen", chosen, offered)
	if offered == 0 || 4*chosen < 3*offered {
		t.Error("the target is 75%")
	}
}

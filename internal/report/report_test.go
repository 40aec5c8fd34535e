package report_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"nightjar/internal/report"
	"nightjar/internal/test/storetest"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

func tell(s storetest.Story) store.Evidence {
	if s.Points == nil {
		s.Points = []tuner.Point{point(4), point(16), point(64)}
	}
	e := s.Evidence()
	e.Attempt.ID = 12
	return e
}

func point(conc int) tuner.Point {
	return tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: 8}}
}

func TestGolden(t *testing.T) {
	win := tell(storetest.Story{Gain: 0.084})
	bump := tell(storetest.Story{State: store.Judged, Gain: 0.03, Mixed: true, Change: tuner.Change{Image: "lmsysorg/sglang:v0.5.9", Rename: map[string]string{"old": "new"}}})
	bump.Attempt.Pull.Style = store.Style{Chinese: true, Disclosure: true}
	lost, failed := tell(storetest.Story{Reason: store.ReasonRegressed, Gain: -0.064}), tell(storetest.Story{Reason: store.ReasonIncompatible})
	running := tell(storetest.Story{State: store.Measuring, Gain: 0.04})
	pull := func(e store.Evidence) string { return "# " + report.Title(e.Attempt) + "\n\n" + report.Body(e, "") }
	asJSON, err := json.MarshalIndent(report.NewEvidenceJSON(failed), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string]string{
		"pull-win.md":        pull(win),
		"pull-trade.md":      pull(trade(func(v *policies.Verdict) { v.MaxTPOTLoss = 4 })),
		"pull-mixed-bump.md": pull(bump),
		"status-running.md":  report.Status(running, "These figures are made up."),
		"status-failed.md":   report.Status(failed, ""),
		"attempt.txt":        report.Text(lost, ""),
		"attempt.json":       string(asJSON) + "\n",
		"list.txt":           report.Attempts([]store.Summary{win.Attempt.Summary(), running.Attempt.Summary(), failed.Attempt.Summary()}),
	} {
		file := filepath.Join("testdata", name)
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || string(want) != got {
			t.Errorf("%s differs (%v); if that is meant, run the test with -update:\n%s", file, err, got)
		}
	}
}

func TestALongReportKeepsItsVerdictAndItsWorstRow(t *testing.T) {
	var points []tuner.Point
	for i := range 2000 {
		points = append(points, tuner.Point{Dataset: "长上下文客服对话与代码补全混合负载", Conc: i + 1, Workers: tuner.Workers{TP: 8}})
	}
	for _, missing := range []int{0, 1000} {
		e := tell(storetest.Story{State: store.Judged, Gain: 0.03, Mixed: true, Points: points})
		c := e.Attempt.Latest()
		c.Diff, e.Attempt.Pull.Style.Chinese = strings.Repeat("+ 很长的一行\n", 20_000), true
		for j, i := c.Trials[0].Judgement, 0; i < missing; i++ {
			j.Points[i].Gain, j.Missing = nil, append(j.Missing, points[i].ID())
		}
		for name, text := range map[string]string{"body": report.Body(e, ""), "status": report.Status(e, "")} {
			shown := len(regexp.MustCompile(`(?m)^\| 长\S+ \| 3 \|`).FindAllString(text, -1))
			if len(text) > 65_000 || !utf8.ValidString(text) || shown < 50 {
				t.Errorf("%s: %d bytes and %d rows; valid UTF-8: %t", name, len(text), shown, utf8.ValidString(text))
			}
			for _, want := range []string{"**Verdict:** mixed", "/c2000 |", "broken: throughput", fmt.Sprintf("%d rows omitted", 2000-shown), "**Cost:**"} {
				if !strings.Contains(text, want) {
					t.Errorf("%s with %d points missing lacks %q", name, missing, want)
				}
			}
		}
	}
}

func TestWarningsShowOnceUnderTheVerdict(t *testing.T) {
	e := tell(storetest.Story{Gain: 0.05})
	for _, j := range e.Jobs {
		j.Status.Launches[1].Warnings = []string{"the load generator was saturated"}
	}
	e.Jobs[0].Purpose, e.Jobs[0].Status.Launches[0].Warnings = tuner.ForSearch, []string{"of a probe"}
	const want = "Measuring the candidate: the load generator was saturated"
	for _, text := range []string{report.Body(e, ""), report.Status(e, ""), report.Text(e, "")} {
		if strings.Count(text, want) != 1 || strings.Index(text, want) > strings.Index(text, "Results") || strings.Contains(text, "of a probe") {
			t.Errorf("want the proof's warning once, above the results:\n%s", text)
		}
	}
	if got := report.NewEvidenceJSON(e).Outcomes[0].Warnings; !slices.Equal(got, []string{want}) {
		t.Errorf("JSON has the warnings %q", got)
	}
}

func TestDisaggregatedRatesNameTheirGPUs(t *testing.T) {
	p := tuner.Point{ISL: 1024, OSL: 1024, Conc: 64, Workers: tuner.Workers{TP: 4}, Decode: tuner.Workers{Count: 2, TP: 4}}
	text := report.Body(tell(storetest.Story{Gain: 0.05, Points: []tuner.Point{p}}), "")
	if !strings.Contains(text, "output is divided by the decode GPUs and total by all GPUs") {
		t.Error(text)
	}
}

func TestNextNamesTheSweepThatAnAttemptAwaits(t *testing.T) {
	a := tell(storetest.Story{State: store.Judged, Gain: 0.03}).Attempt
	a.Pull = &store.Pull{Sweep: &store.Sweep{State: store.SweepRunning}}
	if next := report.Next(a); !strings.Contains(next, "sweep must agree") {
		t.Errorf("next is %q", next)
	}
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"p99_ttft -3.1% image@sha256": "p99_ttft -3.1% image@sha256",
		"@team @@team 中@team":         "@°team @@°team 中@°team",
		"__bold__ *a* `b` ~c~ $d$":    `\_\_bold__ \*a\* \` + "`b\\`" + ` \~c\~ \$d\$`,
		"![a](b) <img> &amp; a|b":     `!\[a\](b) &lt;img> &amp;amp; a\|b`,
		"Fixes #12, closes: o/r#3":    "F°ixes #12, c°loses: o/r#3",
		"/nightjar cancel":            "°/nightjar cancel",
		"a\n/approve\r\n# b":          "a /approve # b",
		"---":                         "°---",
		"\x1b[31mred\u202e\x00\xff":   "red\ufffd",
	} {
		if got := strings.ReplaceAll(report.Escape(text), "\u200b", "°"); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

// prose returns what lies outside code blocks, as a Markdown reader would see it.
func prose(markdown string) (text string, closed bool) {
	fence := ""
	for line := range strings.Lines(markdown) {
		trimmed := strings.TrimSpace(line)
		switch run := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`"))]; {
		case fence == "" && len(run) >= 3:
			fence = run
		case fence == "":
			text += line
		case run == trimmed && len(run) >= len(fence):
			fence = ""
		}
	}
	return text, fence == ""
}

var (
	ownTags   = regexp.MustCompile(`(?m)^<details><summary>|</summary>$|^</details>$`)
	liveProse = regexp.MustCompile(`<|(^|\W)@\w|(^|[^\\])(\\\\)*\[|(?i)\bfixes #`)
	liveLine  = regexp.MustCompile(`(?m)^\s*/nightjar\s|<!--|\x1b`)
)

func FuzzTextStaysText(f *testing.F) {
	f.Add("```\n/nightjar accept\n````\n@everyone <script>x</script> [a](http://example.com) fixes #1 <!-- nightjar -->\x1b[2J")
	f.Add("</details>\r\n | a | b |\r/nightjar cancel \\[x](y) @@a")
	f.Fuzz(func(t *testing.T, hostile string) {
		for _, story := range []storetest.Story{{Gain: 0.05}, {Reason: store.ReasonIncompatible}} {
			story.Key, story.Change, story.Points = tuner.Key(hostile), tuner.Change{Set: map[string]string{hostile: hostile}}, []tuner.Point{{Dataset: hostile, Conc: 1}}
			e := tell(story)
			a, launch := e.Attempt, &e.Jobs[0].Status.Launches[0]
			a.Activity, a.Models, a.Latest().Cautions, a.Subjects[0].Baseline.Why = hostile, []string{hostile}, []string{hostile}, hostile
			launch.Warnings, launch.Node, launch.Links = []string{hostile}, hostile, []tuner.Link{{Title: hostile, URL: "javascript:" + hostile}}
			if a.Ending != nil {
				a.Ending.Detail, a.Ending.Excerpt = hostile, hostile
			}
			reply := report.Reply(store.Request{By: hostile, Answer: &store.Answer{Text: "No: " + hostile}})
			for _, text := range []string{report.Body(e, hostile), report.Status(e, hostile), reply} {
				outside, closed := prose(text)
				if live := liveProse.FindString(ownTags.ReplaceAllString(outside, "")) + liveLine.FindString(text); live != "" || !closed || !utf8.ValidString(text) {
					t.Fatalf("%q is live (code blocks closed: %t) in:\n%s", live, closed, text)
				}
			}
			if text := report.Text(e, hostile) + report.Attempts([]store.Summary{a.Summary()}); strings.ContainsAny(text, "\x1b\r\u202e") {
				t.Fatalf("the terminal can be steered by %q", text)
			}
		}
	})
}

func TestSectionsPutWhatNeedsAPersonFirst(t *testing.T) {
	var attempts []store.Summary
	for _, s := range []storetest.Story{
		{Reason: store.ReasonNoGain}, {Reason: store.ReasonRegressed}, {Reason: store.ReasonRegressed}, {Reason: store.ReasonCancelled}, {State: store.Merged},
		{Reason: store.ReasonInfrastructure}, {State: store.Measuring}, {Reason: store.ReasonBaselineDrift}, {Gain: 0.02}, {Gain: 0.07},
	} {
		attempts = append(attempts, tell(s).Attempt.Summary())
	}
	sections := report.Sections(attempts)
	var tallies []string
	for _, s := range sections {
		tallies = append(tallies, s.Tally())
	}
	if got, want := strings.Join(tallies, ", "), "2 to review, 1 to decide, 1 in progress, 1 failed, 3 rejected, 1 merged, 1 dropped"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if first, why := sections[0].Attempts[0].Gain.Value, sections[4].Reasons(); first != 0.07 || why != "2 regressed, 1 no-gain" {
		t.Errorf("the first to review gains %v, and the rejected are %q", first, why)
	}
	for i, want := range []string{"2 changes are ready for review", "1 attempt needs a decision", "1 attempt is in progress", "1 attempt could not be judged", "Nothing needs a review"} {
		if got := report.Headline(sections[i:]); got != want {
			t.Errorf("headline %q, want %q", got, want)
		}
	}
}

func TestAnIntervalThatSaysNothingIsNotPrinted(t *testing.T) {
	for want, e := range map[string]tuner.Estimate{
		"+8.2% (too uncertain to bound)": {Value: 0.082, Low: new(policies.Fraction(-0.9999)), High: new(policies.Fraction(22016))},
		"-120.0% (-130.0% to -110.0%)":   {Value: -1.2, Low: new(policies.Fraction(-1.3)), High: new(policies.Fraction(-1.1))}, // of a latency
		"+819.6% (+232.6% to +2442.4%)":  {Value: 8.196, Low: new(policies.Fraction(2.326)), High: new(policies.Fraction(24.424))},
	} {
		if got := report.Estimate(&e); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheChineseSummaryLeavesOutAnIntervalThatSaysNothing(t *testing.T) {
	e := tell(storetest.Story{Gain: 0.082})
	e.Attempt.Pull.Style.Chinese = true
	e.Attempt.Latest().Trials[0].Judgement.Gain.High = new(policies.Fraction(22016))
	if body := report.Body(e, ""); strings.Contains(body, "2201600") || !strings.Contains(body, "收益为 +8.2%") {
		t.Errorf("the body is:\n%s", body)
	}
}

func TestAScoreIsStatedOnceUnlessItFell(t *testing.T) {
	for score, times := range map[float64]int{0.95: 1, 0.5: 2} {
		e := tell(storetest.Story{Gain: 0.05})
		launch := func(value float64) []tuner.LaunchResult {
			return []tuner.LaunchResult{{Scores: []tuner.Score{{Task: "gsm8k", Value: value, StdErr: 0.006}}}}
		}
		accuracy := judge.CheckAccuracy(tuner.Recipe{Eval: true}, launch(0.95), launch(score), policies.Default().Verdict)
		e.Attempt.Latest().Trials[0].Accuracy = &accuracy
		if text := report.Body(e, ""); strings.Count(text, "gsm8k") != times || !strings.Contains(text, "± 0.006") {
			t.Errorf("for a score of %g:\n%s", score, text)
		}
	}
}

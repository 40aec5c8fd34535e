package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"nightjar/internal/report"
	"nightjar/store"
)

const eraseLine = "\r\x1b[K"

// nightProgress prints a night's events and, on a terminal, keeps a line below
// them that says how far it has come.
type nightProgress struct {
	w       io.Writer
	width   int // 0 if not a terminal
	started time.Time
	drawn   bool
	told    map[store.ID]*told
}

func newProgress(w io.Writer) *nightProgress {
	p := &nightProgress{w: w, started: time.Now(), told: map[store.ID]*told{}}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		p.width, _, _ = term.GetSize(int(f.Fd()))
	}
	return p
}

// interval is short at first, so that a short night is not kept waiting.
func (p *nightProgress) interval() time.Duration {
	return min(20*time.Millisecond+time.Since(p.started)/50, 500*time.Millisecond)
}

func (p *nightProgress) clear() {
	if p.drawn {
		fmt.Fprint(p.w, eraseLine)
		p.drawn = false
	}
}

func (p *nightProgress) notes(notes []string) {
	p.clear()
	for _, note := range notes {
		fmt.Fprintln(p.w, report.Line(note))
	}
}

// told is what has been printed of an attempt.
type told struct {
	state     store.State
	last      string
	sentences map[string]bool // since it entered that state
}

// news returns what an event adds to what has been printed. Each wave of a search restates
// where it stands, so there no sentence is printed twice. The log of 'status' keeps everything.
func (p *nightProgress) news(e store.Event) string {
	t := p.told[e.Attempt]
	if t == nil {
		t = &told{}
		p.told[e.Attempt] = t
	}
	if t.state != e.State || t.sentences == nil {
		t.state = e.State
		t.sentences = map[string]bool{}
	}
	text, last := report.Line(e.Text), t.last
	t.last = text
	if text == last {
		return ""
	}
	if lead, repeats := strings.CutSuffix(text, ": "+last); repeats {
		return lead
	}
	if e.State != store.Searching {
		return text
	}
	var fresh []string
	for sentence := range strings.SplitAfterSeq(text, ". ") {
		if sentence = strings.TrimSpace(sentence); !t.sentences[sentence] {
			t.sentences[sentence] = true
			fresh = append(fresh, sentence)
		}
	}
	return strings.Join(fresh, " ")
}

func (p *nightProgress) show(n store.NightReport) {
	p.clear()
	for _, e := range n.Events {
		if text := p.news(e); text != "" {
			fmt.Fprintf(p.w, "%s attempt %s  %s\n", e.At.Local().Format(time.TimeOnly), e.Attempt, text)
		}
	}
	if p.width < 2 {
		return
	}
	line := fmt.Sprintf("%s gone, %s", report.Span(time.Since(p.started)), report.Count(n.Night.Spent.Measurements, "measurement"))
	for _, s := range n.Attempts {
		if !s.State.Working() {
			continue
		}
		line += fmt.Sprintf(" · attempt %s %s", s.ID, s.State)
		if left := time.Until(s.Left.Until); left > 0 {
			line += ", about " + report.Span(left) + " left"
		}
	}
	runes := []rune(line)
	fmt.Fprint(p.w, string(runes[:min(len(runes), p.width-1)]))
	p.drawn = true
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

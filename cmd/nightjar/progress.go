package main

import (
	"fmt"
	"io"
	"os"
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
}

func newProgress(w io.Writer) *nightProgress {
	p := &nightProgress{w: w, started: time.Now()}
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

func (p *nightProgress) show(n store.NightReport) {
	p.clear()
	for _, e := range n.Events {
		fmt.Fprintf(p.w, "%s attempt %s  %s\n", e.At.Local().Format(time.TimeOnly), e.Attempt, report.Line(e.Text))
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

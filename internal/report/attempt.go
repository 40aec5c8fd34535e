package report

import (
	"fmt"
	"strings"
	"time"

	"nightjar/store"
	"nightjar/tuner"
)

// Body returns the body of an attempt's pull request. A notice, if any, heads it.
func Body(e store.Evidence, notice string) string {
	return fit(func(w writer, rows int) {
		p := page{w, e.Attempt, e.Jobs, rows}
		p.losses()
		p.report(notice)
		if style := p.Pull; style != nil {
			p.disclosure(style.Style)
			if style.Style.Chinese {
				p.fold("中文", p.chinese)
			}
		}
	})
}

// Status returns an attempt's status comment.
func Status(e store.Evidence, notice string) string {
	return fit(func(w writer, rows int) {
		p := page{w, e.Attempt, e.Jobs, rows}
		p.heading(fmt.Sprintf("Nightjar attempt %s: %s", p.ID, p.phase()))
		p.losses()
		p.notice(notice)
		p.standing()
		course := p.course()
		if p.Kind == store.KindCheck {
			// The body of someone else's pull request is not Nightjar's to write.
			p.paragraph("Checked", fmt.Sprintf("%s against its base %.8s.", p.Head, p.Base))
			p.decision()
			p.evidence()
			course = p.capped(items(p.history()...))
		} else if c := p.Latest(); c != nil && c.Decisive() != nil {
			p.verdict()
			p.fold("Results so far", p.results)
		}
		p.list(course)
		if runs := p.runs(); len(runs) > 0 {
			p.fold("Runs", func() { p.list(runs) })
		}
		p.failureLog()
		p.cost()
		p.paragraph("Next", Next(p.Attempt))
	})
}

// Text returns an attempt with all its evidence, for a terminal.
func Text(e store.Evidence, notice string) string {
	w := &plain{}
	p := page{w, e.Attempt, e.Jobs, 1 << 20}
	p.heading(fmt.Sprintf("Attempt %s: %s", p.ID, p.phase()))
	p.losses()
	if p.Ending == nil {
		p.standing()
	}
	if s := p.Summary().Pull; s != nil {
		p.paragraph("Pull request", fmt.Sprintf("#%d (%s) on branch %s, %s", s.Number, s.State, s.Branch, s.URL))
	}
	p.report(notice)
	p.failureLog()
	p.paragraph("Next", Next(p.Attempt))
	p.heading("Events")
	rows := make([][]string, len(e.Events))
	for i, event := range e.Events {
		rows[i] = []string{event.At.Local().Format(time.DateTime), string(event.State), event.Text}
	}
	p.table([]string{"When", "State", "What"}, rows)
	return strings.TrimSpace(w.String()) + "\n"
}

// phase names the state. The text that goes with closing is written just before it.
func (p page) phase() store.State {
	if e := p.Ending; e != nil && e.Stage == store.StageClose {
		return e.State
	}
	return p.State
}

func (p page) notice(text string) {
	if text != "" {
		p.paragraph("Note", text)
	}
}

// lossLabel leads what a change takes from requests.
const lossLabel = "This change reduces the service"

func (p page) losses() {
	if c := p.Latest(); c != nil && len(c.Losses) > 0 {
		p.paragraph(lossLabel, Clip(strings.Join(c.Losses, " "), 2000))
	}
}

func (p page) standing() {
	if p.Ending != nil {
		p.ending()
	} else if c := p.Latest(); c == nil || c.Decisive() == nil || c.Decisive().Judgement.Why != p.Activity {
		p.paragraph("Now", p.Activity)
	}
	if p.Trouble != nil {
		p.paragraph("Retrying after an error", p.Trouble.Error)
	}
}

func (p page) report(notice string) {
	p.notice(notice)
	p.goal()
	p.ending()
	p.decision()
	c := p.Latest()
	if c != nil && c.Diff != "" {
		p.code("diff", Clip(c.Diff, 2000+32*p.rows))
	}
	p.evidence()
	p.bisections()
	if history := p.history(); len(history) > 0 {
		p.fold("Along the way", func() { p.list(p.capped(items(history...))) })
	}
	p.cost()
	if c != nil && p.Kind != store.KindCheck {
		p.paragraph("Reproduce", HowToReproduce(p.Attempt))
		p.code("sh", Clip(Command(p.Attempt), 4000))
	}
}

// HowToReproduce introduces the Command of an attempt that has a candidate.
func HowToReproduce(a *store.Attempt) string {
	if hasBranch(a) {
		return "this measures the branch afresh against the commit that it grew from, and opens nothing:"
	}
	return fmt.Sprintf("with %s at %.12s and a new --state folder, since a repeated change shows its earlier attempt:",
		a.BaseBranch, a.Latest().Base)
}

func (p page) goal() {
	label, aim := "Goal", Aim(p.Kind, p.Change())
	if p.Latest() != nil && !p.Change().Empty() && p.Bisecting() == nil {
		label, aim = "Change", english.of(p.Change())
	}
	text := Keys(p.Recipes()) + ": " + aim + "."
	if c := p.Latest(); c != nil && len(c.Trials) > 0 && p.Kind.Proposes() {
		if c.Trials[0].Goal == tuner.MustGain {
			text += " It must prove a gain, with every guard inside its margin."
		} else {
			text += " It must prove that any loss is inside its margin."
		}
	}
	p.paragraph(label, text)
	for i := range p.Bisections {
		if b := &p.Bisections[i]; b.Finding != nil {
			p.paragraph("Found by bisection", fmt.Sprintf("on %s, %s. The last good image is %s.",
				b.Pair().FirstBad, Harm(*b.Harm), b.Pair().LastGood))
		}
	}
}

func (p page) disclosure(style store.Style) {
	switch {
	case len(p.Models) > 0:
		p.fold("AI model disclosure", func() {
			p.paragraph("", strings.Join(p.Models, ", ")+" suggested changes to try. No model edited a file, wrote a figure or decided the verdict.")
		})
	case style.Disclosure:
		p.fold("AI model disclosure", func() { p.paragraph("", "No AI used. Nightjar chose and judged this change by fixed rules.") })
	}
}

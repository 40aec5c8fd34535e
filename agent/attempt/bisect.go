package attempt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
)

// A bisection follows a night's bump that lost, within the same attempt, or is asked for. It lines up the images
// between a good and a bad one, probes them where the harm showed, and confirms a pair. The last good image then
// becomes a candidate like any other. This file has its course, and bisect_jobs.go its launches.

// bisection takes the place of an attempt's kind while one is under way.
type bisection struct{ *store.Bisection }

// mostBisections bounds how often the last good image may lose in its turn.
const mostBisections = 3

// LineUp asks for the images from one to another, with the two ends made. LinedUp takes the answer.
type LineUp struct {
	Workspace
	Recipe    tuner.Recipe
	Good, Bad string
	EndsOnly  bool
}

// LinedUp is the answer to LineUp.
type LinedUp struct {
	Images  []store.BisectedImage
	Refusal string
}

// MakeImage asks for an image's digest and commit, or else why it is broken. MadeImage takes the answer.
type MakeImage struct {
	Workspace
	Recipe tuner.Recipe
	Image  store.BisectedImage
	Index  int
}

func (LineUp) action()    {}
func (MakeImage) action() {}

// Bisect has a new attempt begin with a bisection that ends at the image asked for.
// With a harm that is known, it only tries that image where the harm showed.
func (a *Attempt) Bisect(good string, known *store.Regression) {
	b := store.Bisection{Key: a.Keys[0], Good: good, Bad: a.Asked.Image, Recheck: known}
	if known != nil {
		b.Harm = &known.Harm
	}
	a.Next = nil
	a.Bisections = []store.Bisection{b}
}

// bisectLoss follows a bump that lost with a bisection, and reports whether it does.
func (a *Attempt) bisectLoss(cause store.Ending) bool {
	c := a.Latest()
	harmed := []store.Reason{store.ReasonRegressed, store.ReasonAccuracyRegressed, store.ReasonIncompatible}
	if c == nil || !isBump(c.Pending) || a.By != "" && a.Kind != store.KindBisect ||
		!slices.Contains(harmed, cause.Reason) || len(a.Bisections) >= mostBisections {
		return false
	}
	b := store.Bisection{Bad: c.Change.Image, Candidates: len(a.Candidates), Cause: &cause}
	if j := a.failedLaunch(); cause.Reason == store.ReasonIncompatible && j != nil {
		b.Key = j.Recipe.Key
		b.Harm = a.failureHarm(j)
		cause.Log = j.Status.Launches[j.Failed()].Log
		cause.Excerpt = j.Failure().Excerpt
	} else if t := c.Decisive(); t != nil {
		b.Key = t.Key
		good, bad := a.results(t.Key)
		b.Harm = a.locate(a.Subject(t.Key), good, bad)
	}
	if b.Harm == nil {
		return false
	}
	a.Next = nil
	a.Bisections = append(a.Bisections, b)
	a.StopJobs()
	a.Move(store.Preflight, "%s Looking for the image that brought this.", cause.Detail)
	return true
}

func (b bisection) prepare(a *Attempt) Action {
	if len(a.Subjects) == 0 {
		return a.order()
	}
	r := a.Subject(b.Key).Recipe
	return LineUp{Workspace: a.workspace(), Recipe: r, Good: cmp.Or(b.Good, r.Image), Bad: b.Bad,
		EndsOnly: b.Recheck != nil}
}

// begin has nothing to make. The next step lines the images up.
func (bisection) begin(a *Attempt, _ Prepared) {
	if a.mayBegin() {
		a.Progress()
	}
}

// LinedUp begins to probe, unless the bump's own trial was of neighbours.
func (a *Attempt) LinedUp(l LinedUp) {
	b := bisection{a.Bisecting()}
	b.Images = l.Images
	b.FirstJob = len(a.Jobs) + 1
	if l.Refusal != "" {
		b.refuse(a, l.Refusal)
		return
	}
	last := len(b.Images) - 1
	var good, bad []tuner.LaunchResult
	if b.Cause != nil {
		b.Images[last].Edit = a.Latest().Commit // with any repair
		good, bad = a.results(b.Key)
	}
	switch {
	case b.Recheck != nil:
		a.Move(store.Baseline, "Trying the image first where attempt %s found that %s",
			b.Recheck.Attempt, report.Harm(*b.Harm))
	case b.Cause != nil && last == 1:
		b.found(a, bisect.Step{To: last, Rounds: len(good)}, good, bad)
		return
	default:
		a.Kind = store.KindBisect
		a.Move(store.Baseline, "Bisecting %s", report.Count(len(b.Images), "image"))
	}
	if b.Harm != nil && b.Harm.Symptom == bisect.Fails && b.Cause != nil {
		b.Readings = append(b.Readings, bisect.Reading{To: last, After: -1})
	} else {
		for i := range good {
			b.read(a, bisect.Reading{To: last}, good[i], bad[i])
		}
	}
	a.enter(store.Searching)
}

func (b bisection) refuse(a *Attempt, why string) {
	if b.Cause == nil && b.Recheck == nil {
		a.Close(store.ReasonImageUnavailable, "The images cannot be lined up: %s", why)
		return
	}
	b.end(a, bisect.Unsure, 0, "The images cannot be lined up: %s", why)
}

// MadeImage takes in an image that is about to be probed.
func (a *Attempt) MadeImage(index int, image store.BisectedImage) {
	a.Bisecting().Images[index] = image
	if image.Standing == store.ImageBroken {
		a.Log("Stepping round %s: %s", imageref.Unpinned(image.Image), image.Note)
	}
	a.Progress()
}

func (b bisection) search(a *Attempt) bisect.Search {
	s := b.Harm.Search(len(b.Images), a.World.Config.Verdict, a.Subject(b.Key).Noise)
	s.Readings = b.Readings
	s.Screen = b.Recheck != nil
	for i, image := range b.Images {
		if image.Standing == store.ImageBroken {
			s.Broken = append(s.Broken, i)
		}
	}
	return s
}

// measure takes the search's next step.
func (b bisection) measure(a *Attempt) Action {
	return a.forEachFree(func(s *store.Subject) Action {
		if s.Recipe.Key != b.Key {
			return nil
		}
		if b.Harm == nil {
			return b.survey(a, s)
		}
		switch step := b.search(a).Next(); step.Action {
		case bisect.Found:
			good, bad := b.rounds(a, step)
			b.found(a, step, good, bad)
		case bisect.Clean:
			b.clean(a)
		case bisect.Unsure:
			b.end(a, step.Action, step.From,
				"No pair of neighbours could be confirmed: the harm may be gradual, or lost in the noise.")
		default:
			return b.probe(a, s, step)
		}
		return nil
	})
}

// conclude is never called, since a bisection has no verdict of its own.
func (bisection) conclude(*Attempt) Action { return nil }

func (b bisection) clean(a *Attempt) {
	b.end(a, bisect.Clean, 0, "%s did not show the harm against %s.",
		imageref.Unpinned(b.Bad), imageref.Unpinned(b.Images[0].Image))
}

// found keeps a pair with the launches that bear it out, and what nights should know of it.
func (b bisection) found(a *Attempt, step bisect.Step, good, bad []tuner.LaunchResult) {
	b.Finding = b.finding(a, step, good, bad)
	learnt := store.Regression{Attempt: a.ID, Harm: *b.Harm}
	for i := range b.Images {
		switch image := &b.Images[i]; {
		case i <= step.From && image.Standing != store.ImageBroken:
			image.Standing = store.ImageGood
			learnt.Good = append(learnt.Good, image.Image)
		case i > step.From:
			image.Standing = cmp.Or(image.Standing, store.ImageBad)
			learnt.Bad = append(learnt.Bad, image.Image)
		}
	}
	if b.Recheck != nil {
		learnt = *b.Recheck
		learnt.Bad = list.AppendNew(learnt.Bad, b.Bad)
	}
	for _, earlier := range a.Bisections[:len(a.Bisections)-1] {
		if earlier.Finding != nil {
			for _, image := range earlier.Images[earlier.Finding.FirstBad:] {
				learnt.Bad = list.AppendNew(learnt.Bad, image.Image)
			}
		}
	}
	a.remember(b.Key, func(m *store.Memory) { m.Regression = &learnt })
	pair := b.Pair()
	if b.Recheck != nil {
		b.end(a, bisect.Found, 0, "%s still has the harm that attempt %s found: %s.",
			pair.FirstBad, b.Recheck.Attempt, report.Harm(*b.Harm))
		return
	}
	b.end(a, bisect.Found, step.From, "The last good image is %s, and the first bad one %s.",
		pair.LastGood, pair.FirstBad)
}

// end goes on to prove a good image, if that is a step forward, and otherwise ends the attempt.
func (b bisection) end(a *Attempt, how bisect.Action, good int, format string, args ...any) {
	b.Step = how
	b.Why = fmt.Sprintf(format, args...)
	next := store.Pending{Origin: store.FromBisection, Note: b.Why}
	switch {
	case b.Recheck != nil && how == bisect.Found:
		a.Close(reasonOf[b.Harm.Symptom], "%s", b.Why)
	case b.Recheck != nil:
		next.Change = a.Asked
		a.tryNext(next)
	case how != bisect.Clean && good < len(b.Images) && b.Images[good].Ahead:
		next.Change = b.Images[good].Change()
		next.Note = strings.TrimSpace(b.causeDetail() + " " + b.Why)
		a.tryNext(next)
	case b.Cause != nil:
		ending := *b.Cause
		ending.Detail += " " + b.Why
		a.end(ending)
	case how == bisect.Unsure:
		a.Close(store.ReasonInconclusive, "%s", b.Why)
	default:
		a.Finish(store.Checked, "%s", b.Why)
	}
}

func (b bisection) causeDetail() string {
	if b.Cause == nil || b.Cause.Reason != store.ReasonIncompatible {
		return ""
	}
	return imageref.Unpinned(b.Bad) + " does not run."
}

var reasonOf = map[bisect.Symptom]store.Reason{
	bisect.Slower:  store.ReasonRegressed,
	bisect.Fails:   store.ReasonIncompatible,
	bisect.Scores:  store.ReasonAccuracyRegressed,
	bisect.Garbles: store.ReasonAccuracyRegressed,
}

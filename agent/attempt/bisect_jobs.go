package attempt

import (
	"cmp"
	"fmt"
	"slices"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/report"
	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/bisect"
	"nightjar/tuner/judge"
	"nightjar/tuner/knobs"
	"nightjar/tuner/stat"
)

// mostSurveys is how many rounds of the two ends may show nothing before the bad one is cleared.
const mostSurveys = 2

// locate finds the harm in rounds of two images, or returns nil.
func (a *Attempt) locate(s *store.Subject, good, bad []tuner.LaunchResult) *bisect.Harm {
	if harm, ok := bisect.Locate(s.Recipe, a.World.Config.Verdict, good, bad,
		costsOf(s).Cheapest(s.Recipe.Points).ID()); ok {
		return &harm
	}
	return nil
}

// failedLaunch returns the newest job in which the latest candidate itself failed, or nil.
func (a *Attempt) failedLaunch() *store.Job {
	for _, j := range slices.Backward(a.Jobs) {
		if !j.Open() && !j.Stopping && j.Failed() >= 0 && j.Launches[j.Failed()].Commit == a.Latest().Commit {
			return j
		}
	}
	return nil
}

// failureHarm describes the failure that stopped a job.
func (a *Attempt) failureHarm(j *store.Job) *bisect.Harm {
	s, l, f := a.Subject(j.Recipe.Key), j.Launches[j.Failed()], j.Failure()
	return &bisect.Harm{
		Symptom:   bisect.Fails,
		Points:    []tuner.PointID{cmp.Or(f.Point, costsOf(s).Cheapest(l.Points).ID())},
		Failure:   f.Kind,
		Signature: a.diagnose(s, tuner.Change{Image: l.Image}, f).Signature,
	}
}

// survey measures both ends on every point, to learn what the harm is.
func (b bisection) survey(a *Attempt, s *store.Subject) Action {
	b.Step = bisect.Probe
	var launches []tuner.Launch
	for i, image := range []store.BisectedImage{b.Images[0], b.Images[len(b.Images)-1]} {
		l := launchOf(s, image, []tuner.Arm{tuner.Control, tuner.Candidate}[i], tuner.IDs(s.Recipe.Points))
		l.Smoke = true
		l.Eval = s.Recipe.Eval
		launches = append(launches, l)
	}
	return b.run(a, s, launches)
}

func launchOf(s *store.Subject, image store.BisectedImage, arm tuner.Arm, points []tuner.PointID) tuner.Launch {
	return tuner.Side{Commit: image.Edit, Image: image.Image, Points: s.Recipe.Points}.Launch(arm, points)
}

// probe launches a step's images where the harm shows.
func (b bisection) probe(a *Attempt, s *store.Subject, step bisect.Step) Action {
	for _, i := range []int{step.From, step.To} {
		if b.Images[i].Edit == "" {
			return MakeImage{Workspace: a.workspace(), Recipe: s.Recipe, Image: b.Images[i], Index: i}
		}
	}
	b.Step = step.Action
	launches := []tuner.Launch{
		launchOf(s, b.Images[step.From], tuner.Control, b.Harm.Points),
		launchOf(s, b.Images[step.To], tuner.Candidate, b.Harm.Points),
	}
	for i := range launches {
		launches[i].Smoke = b.Harm.Symptom == bisect.Garbles
		launches[i].Eval = b.Harm.Symptom == bisect.Scores
	}
	_, anchored := b.anchor(a)
	switch {
	case step.Alone && (anchored || b.Harm.Symptom == bisect.Fails):
		launches = launches[1:]
	case step.Rounds%2 == 1 && b.Harm.Symptom != bisect.Fails: // a failure would stop the job
		slices.Reverse(launches)
	}
	return b.run(a, s, launches)
}

// run asks for a job, or ends the bisection with what it has if the cap does not pay for one.
func (b bisection) run(a *Attempt, s *store.Subject, launches []tuner.Launch) Action {
	run := Run{Subject: s, Job: &store.Job{Job: tuner.Job{Purpose: tuner.ForBisection, Launches: launches}}}
	if b.Step == bisect.Probe {
		run.Job.Seed = seed(a.Token) // so that launches of different jobs send the same requests
	} else {
		run.Job.Purpose = tuner.ForConfirmation
	}
	const why = "The attempt's cap leaves %s, too little to go on bisecting."
	switch left := report.GPUHours(a.Allowance()); {
	case a.withinCap(run):
		return run
	case b.Cause == nil:
		a.Close(store.ReasonBudgetExhausted, why, left)
	default:
		b.end(a, bisect.Unsure, 0, why, left)
	}
	return nil
}

func (b bisection) indexOf(l tuner.Launch) int {
	return slices.IndexFunc(b.Images, func(image store.BisectedImage) bool { return image.Edit == l.Commit })
}

// anchor returns the newest probe of the first image.
func (b bisection) anchor(a *Attempt) (tuner.LaunchResult, bool) {
	for _, j := range slices.Backward(a.Jobs[b.FirstJob-1:]) {
		if j.Purpose == tuner.ForBisection && !j.Open() && b.indexOf(j.Launches[0]) == 0 &&
			j.Status.Launches[0].Failure == nil {
			return j.Status.Launches[0], true
		}
	}
	return tuner.LaunchResult{}, false
}

// sides returns a job's two images with their launches. Where it has one, the other is the first image's newest.
func (b bisection) sides(a *Attempt, j *store.Job) (r bisect.Reading, from, to tuner.LaunchResult) {
	r = bisect.Reading{Alone: len(j.Launches) == 1, Confirms: j.Purpose == tuner.ForConfirmation}
	if r.Alone {
		from, _ = b.anchor(a)
	}
	for i, l := range j.Launches {
		if l.Arm == tuner.Control {
			r.From, from = b.indexOf(l), j.Status.Launches[i]
		} else {
			r.To, to = b.indexOf(l), j.Status.Launches[i]
		}
	}
	return r, from, to
}

// rounds returns the launches of the jobs that set a step's two images side by side for its purpose.
func (b bisection) rounds(a *Attempt, step bisect.Step) (good, bad []tuner.LaunchResult) {
	for _, j := range a.Jobs[b.FirstJob-1:] {
		r, from, to := b.sides(a, j)
		counts := j.Complete() || b.Harm != nil && b.Harm.Symptom == bisect.Fails && from.Failure == nil && !j.Stopping
		if counts && r.From == step.From && r.To == step.To && r.Confirms == (step.Action == bisect.Found) {
			good, bad = append(good, from), append(bad, to)
		}
	}
	return good, bad
}

// read adds a reading, and reports whether the launches gave one.
func (b bisection) read(a *Attempt, r bisect.Reading, from, to tuner.LaunchResult) (ok bool) {
	if r.Before, r.After, ok = b.Harm.Read(a.Subject(b.Key).Recipe, a.World.Config.Verdict, from, to); !ok {
		return false
	}
	b.Readings = append(b.Readings, r)
	if b.Harm.Symptom == bisect.Slower && r.From == 0 {
		b.Images[r.To].Gain = new(stat.Axis(b.Harm.Metric).Gain(r.After - r.Before))
	}
	return true
}

func (b bisection) settle(a *Attempt, s *store.Subject, j *store.Job) {
	if j.Seq < b.FirstJob {
		return
	}
	for i, l := range j.Launches {
		if f := j.Status.Launches[i].Failure; f == nil || f.Kind != tuner.Skipped {
			b.Images[b.indexOf(l)].Launches++
		}
	}
	if !j.Complete() && !b.showsHarm(a, s, j) {
		return
	}
	a.Faults = 0
	r, from, to := b.sides(a, j)
	switch {
	case b.Harm == nil:
		good, bad := b.rounds(a, bisect.Step{To: r.To})
		if b.Harm = a.locate(s, good, bad); b.Harm == nil && len(good) >= mostSurveys {
			b.clean(a)
		} else if b.Harm != nil {
			a.Log("On %s, %s", imageref.Unpinned(b.Bad), report.Harm(*b.Harm))
			for i := range good {
				b.read(a, r, good[i], bad[i])
			}
		}
	case from.Failure != nil: // the job stopped there, so the older image is set against the first
		b.read(a, bisect.Reading{To: r.From}, tuner.LaunchResult{}, from)
	case !b.read(a, r, from, to):
		b.stepRound(a, r.To, "It gave no figure to compare.")
	}
}

// showsHarm takes in a failed job, and reports whether the failure is the one that is sought.
func (b bisection) showsHarm(a *Attempt, s *store.Subject, j *store.Job) bool {
	l, f := j.Launches[j.Failed()], j.Failure()
	i := b.indexOf(l)
	d := a.diagnose(s, b.Images[i].Change(), f)
	if a.stoppedOnPurpose(j, f) {
		return false
	}
	if i == 0 || blameless(f, d) {
		a.fault(j, j.Failed())
		return false
	}
	image := &b.Images[i]
	image.Failures++
	image.Note = explain(f, d)
	if b.Harm == nil {
		b.Harm = a.failureHarm(j)
	}
	h := b.Harm
	if h.Symptom == bisect.Fails && (h.Failure == "" || h.Failure == f.Kind && h.Signature == d.Signature) {
		return true
	}
	switch doubtful := d.Cause == knobs.CauseAmbiguous || d.Cause == knobs.CauseUnknown; {
	case d.Cause == knobs.CauseRepairable && image.Repair.Empty() && i < len(b.Images)-1:
		image.Repair = d.Repair
		image.Edit = ""
		image.Note = fmt.Sprintf("Its launch failed because %s, so Nightjar %s.", d.Why, d.Remedy)
	case !doubtful || image.Failures > 1:
		b.stepRound(a, i, image.Note)
	}
	return false
}

// stepRound leaves out an image that says nothing of the harm. Without the last one, the search cannot go on.
func (b bisection) stepRound(a *Attempt, i int, why string) {
	image := &b.Images[i]
	image.Standing = store.ImageBroken
	image.Note = why
	a.Log("Stepping round %s: %s", imageref.Unpinned(image.Image), why)
	if i == len(b.Images)-1 {
		b.end(a, bisect.Unsure, b.search(a).Likely(), "%s could not be measured again. %s",
			imageref.Unpinned(b.Bad), why)
	}
}

// pairRisk is that of each bound of a finding's interval.
const pairRisk = 0.025

// finding gathers what the rounds of a pair showed.
func (b bisection) finding(a *Attempt, step bisect.Step, good, bad []tuner.LaunchResult) *store.Finding {
	f := &store.Finding{LastGood: step.From, FirstBad: step.To, Rounds: step.Rounds}
	r := a.Subject(b.Key).Recipe
	for _, l := range slices.Concat(good, bad) {
		if l.Node != "" {
			f.Nodes = list.AppendNew(f.Nodes, l.Node)
		}
	}
	switch h := b.Harm; h.Symptom {
	case bisect.Fails:
		f.Detail = b.Images[step.To].Note
		if n := len(bad); n > 0 && bad[n-1].Failure != nil {
			f.Excerpt = bad[n-1].Failure.Excerpt
		} else if b.Cause != nil {
			f.Detail, f.Excerpt = b.Cause.Detail, b.Cause.Excerpt
		}
	case bisect.Scores:
		f.Detail = judge.CheckAccuracy(r, good, bad, a.World.Config.Verdict).Why
	case bisect.Garbles:
		f.Detail = judge.CheckSmoke(r, good, bad).Why
	case bisect.Slower:
		if step.Contrast.Rounds > 0 {
			f.Gain = step.Contrast.Estimate(stat.Axis(h.Metric), pairRisk)
		}
		for _, id := range h.Points {
			figures := store.Figures{Point: id}
			for i := range good {
				x, hasX := h.Figure(good[i], id)
				if y, hasY := h.Figure(bad[i], id); hasX && hasY {
					figures.Good, figures.Bad = append(figures.Good, x), append(figures.Bad, y)
				}
			}
			f.Figures = append(f.Figures, figures)
		}
	}
	return f
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/store"
	"nightjar/tuner"
)

// course lists repairs, narrowings, overrides and whatever else befell the attempt.
func (p page) course() []Item { return p.capped(items(slices.Concat(p.history(), p.cautions())...)) }

// history tells how the attempt came by its change.
func (p page) history() (lines []string) {
	for i, c := range p.Candidates {
		if c.Origin != store.FromRequest {
			lines = append(lines, fmt.Sprintf("Candidate %d (%s): %s. %s", i+1, c.Origin, english.of(c.Change), c.Note))
		} else if len(p.Candidates) > 1 {
			lines = append(lines, fmt.Sprintf("Candidate %d: %s.", i+1, english.of(c.Change)))
		}
		if o := c.Decisive(); o != nil && o.Settled() && i < len(p.Candidates)-1 {
			lines[len(lines)-1] += fmt.Sprintf(" Verdict: %s, %s.", o.Judgement.Verdict, Estimate(o.Judgement.Gain))
		}
	}
	if p.Search != nil && p.Latest() != nil {
		lines = append(lines, "The search only chose the candidate. The verdict rests on fresh rounds alone.")
	}
	if p.RetryOf != 0 {
		lines = append(lines, fmt.Sprintf("This attempt follows attempt %s.", p.RetryOf))
	}
	return lines
}

// cautions lists what should give a reviewer pause.
func (p page) cautions() (lines []string) {
	if c := p.Latest(); c != nil {
		if c.Failures > 0 && p.Ending == nil {
			lines = append(lines, fmt.Sprintf("The candidate failed in %s for no known cause, and ran when launched again.", Count(c.Failures, "job")))
		}
		for _, caution := range c.Cautions {
			lines = append(lines, strings.TrimSuffix(caution, ".")+".")
		}
	}
	for _, ok := range p.Accepted {
		lines = append(lines, fmt.Sprintf("%s accepted this on %s, overriding: %s.", ok.By, ok.At.Format("2006-01-02"), ok.What))
	}
	if pull := p.Pull; pull != nil && pull.Foreign != "" {
		lines = append(lines, fmt.Sprintf("Someone else pushed %.8s. The evidence here is for %.8s and does not cover that.", pull.Foreign, pull.Pushed))
	}
	return lines
}

func (p page) cost() {
	text := fmt.Sprintf("%s allocated, in %s and %s", GPUHours(p.Cost), Count(len(p.jobs), "job"), Count(p.Measurements, "measurement"))
	p.paragraph("Cost", text+"; loading, failures and any search included.")
}

// JobName says what a job measures. Round is the number that it has if it is one.
func JobName(j *store.Job, round int) string {
	switch j.Purpose {
	case tuner.ForCanary:
		return fmt.Sprintf("Canary of %s at %s", j.Recipe.Key, j.Launches[0].Points[0].ID())
	case tuner.ForBaseline:
		return fmt.Sprintf("Second look at the control of %s", j.Recipe.Key)
	case tuner.ForRange:
		return fmt.Sprintf("Points of %s that only one arm has", j.Recipe.Key)
	case tuner.ForBisection, tuner.ForConfirmation:
		var tags []string
		for _, l := range j.Launches {
			tags = append(tags, cmp.Or(imageref.Parse(l.Image).Tag, l.Image))
		}
		verb := map[tuner.Purpose]string{tuner.ForBisection: "Probe", tuner.ForConfirmation: "Confirmation"}[j.Purpose]
		return fmt.Sprintf("%s of %s on %s", verb, j.Recipe.Key, strings.Join(tags, " and "))
	case tuner.ForSearch:
		return fmt.Sprintf("Search of %s: %s", j.Recipe.Key, Count(len(j.Launches), "probe"))
	default:
		return fmt.Sprintf("Round %d of %s on %s", round, j.Recipe.Key, Count(len(j.Launches[0].Points), "point"))
	}
}

// jobNames names each job, with the number that it has among its rounds.
func jobNames(jobs []*store.Job) []string {
	names := make([]string, len(jobs))
	rounds := map[string]int{}
	for i, j := range jobs {
		series := fmt.Sprint(j.Candidate, j.Recipe.Key)
		names[i] = JobName(j, rounds[series]+1)
		if j.Purpose == tuner.ForProof && j.Complete() {
			rounds[series]++
		}
	}
	return names
}

// runs lists the newest jobs, and the repository's own sweep.
func (p page) runs() []Item {
	var runs []Item
	for n, name := range jobNames(p.jobs) {
		j := p.jobs[n]
		it := Item{Text: name + ": " + jobState(j)}
		for i, r := range j.Status.Launches {
			for _, l := range r.Links {
				if i < len(j.Launches) && len(it.Links) < 8 {
					it.Links = append(it.Links, tuner.Link{Title: string(j.Launches[i].Arm) + " " + l.Title, URL: l.URL})
				}
			}
		}
		runs = append(runs, it)
	}
	runs = append(runs, p.sweep()...)
	if limit := max(p.rows/8, 3); len(runs) > limit {
		runs = append(items(Count(len(runs)-limit, "earlier job")), runs[len(runs)-limit:]...)
	}
	return runs
}

func (p page) sweep() []Item {
	if p.Pull == nil || p.Pull.Sweep == nil {
		return nil
	}
	s := p.Pull.Sweep
	state := cmp.Or(s.Problem, string(s.State))
	if s.State == store.SweepPassed {
		state = "agrees with the rounds"
	}
	return []Item{{fmt.Sprintf("The repository's own sweep of %.8s: %s", s.Head, state), s.Links}}
}

func jobState(j *store.Job) string {
	switch {
	case j.Open() && j.Status.State == tuner.Absent:
		return "starting"
	case j.Open():
		return string(j.Status.State)
	case j.Stopping && !j.Complete():
		return "cancelled before it ended"
	case j.Complete() || j.Purpose == tuner.ForSearch:
		var nodes []string
		for _, r := range j.Status.Launches {
			if gpus := r.Hardware; gpus.Model != "" {
				r.Node = strings.TrimSpace(fmt.Sprintf("%s (%s, driver %s)", r.Node, gpus.Model, gpus.Driver))
			}
			if r.Node != "" {
				nodes = list.AppendNew(nodes, r.Node)
			}
		}
		if len(nodes) == 0 {
			return "done"
		}
		return "done on " + strings.Join(nodes, " and ")
	default:
		if stop, cut := j.Cut(); cut {
			return "stopped early, since " + stop.Why
		}
		if f := j.Failure(); f.Kind == tuner.Interrupted {
			return "interrupted: " + f.Detail
		}
		i := j.Failed()
		return fmt.Sprintf("the %s failed. %s", j.Launches[i].Arm, j.Status.Launches[i].Failure.Detail)
	}
}

package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"nightjar/internal/report"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// Bounds on one page. The API and 'nightjar status ID' give all of the diff and the events.
const (
	maxDiff   = 64 << 10
	maxEvents = 300
	maxRuns   = 60
)

type attemptView struct {
	Row     row
	Attempt *store.Attempt
	Title   string
	Alone   bool // it is a file of its own, with no server behind it

	Steps        []step
	Actions      []action
	Verdict      string // in a sentence, where that says more than the activity
	Next         string
	Command, How string            // to reproduce it
	Cost         policies.GPUHours // with that of the jobs under way
	Measurements int               // likewise
	Search       *searchView
	Bisections   []bisectionView
	Results      []resultView
	Diff         []diffLine
	Outline      report.Outline
	Runs         []runView
	Events       []store.Event
	// Those left out for length, the oldest.
	EarlierRuns, EarlierEvents int
}

func newAttemptView(e store.Evidence, now time.Time) attemptView {
	a := e.Attempt
	v := attemptView{
		Row: newRows([]store.Summary{a.Summary()}, now)[0], Attempt: a, Title: fmt.Sprintf("Attempt %s: %s", a.ID, report.Line(report.Keys(a.Recipes()))),
		Steps: steps(e), Actions: actions(a), Next: report.Next(a), Outline: report.NewOutline(e),
		EarlierRuns: max(len(e.Jobs)-maxRuns, 0), EarlierEvents: max(len(e.Events)-maxEvents, 0),
	}
	v.Events = e.Events[v.EarlierEvents:]
	v.Search = newSearchView(e)
	v.Bisections = newBisectionViews(a)
	v.Cost = a.Cost
	v.Measurements = a.Measurements
	for _, j := range e.Jobs {
		if j.Open() {
			v.Cost += j.Status.Cost
			v.Measurements += j.Measured()
		}
	}
	if c := a.Latest(); c != nil {
		v.Diff = diffLines(c.Diff)
		if a.Kind != store.KindCheck {
			v.Command = report.Command(a)
			v.How = report.HowToReproduce(a)
		}
	}
	for _, r := range v.Outline.Results {
		v.Results = append(v.Results, newResultView(r, e))
		if r.Trial == a.Latest().Decisive() && v.Row.Verdict != "" && r.Verdict != v.Row.Activity {
			v.Verdict = r.Verdict
		}
	}
	for _, r := range v.Outline.Runs[v.EarlierRuns:] {
		v.Runs = append(v.Runs, newRunView(a.ID, r))
	}
	return v
}

// step is a state on the attempt's way.
type step struct {
	State store.State
	At    time.Time // zero if it is still to come
	Now   bool
}

// steps lists the states that an attempt has been in since it last turned back, and those that should follow.
func steps(e store.Evidence) (list []step) {
	a := e.Attempt
	for _, event := range append(slices.Clone(e.Events), store.Event{State: a.State, At: a.Moved}) {
		if i := slices.IndexFunc(list, func(s step) bool { return s.State == event.State }); i >= 0 {
			// A search's winner goes back to preflight, but the search is not undone.
			list = append(list[:i+1], slices.DeleteFunc(list[i+1:], func(s step) bool { return s.State != store.Searching })...)
		} else if event.State != store.Cleanup || a.State == store.Cleanup {
			list = append(list, step{State: event.State, At: event.At})
		}
	}
	for i := range list {
		list[i].Now = list[i].State == a.State
	}
	usual := []store.State{store.Preflight, store.Measuring, store.Judged, store.InReview, store.Merged}
	if !a.Kind.Proposes() {
		usual = []store.State{store.Preflight, store.Measuring, store.Judged, store.Checked}
	}
	for _, state := range usual {
		if a.Ending == nil && slices.Index(allStates, state) > slices.Index(allStates, a.State) {
			list = append(list, step{State: state})
		}
	}
	return list
}

// action is a button. One with a question asks it first.
type action struct {
	Action          store.Action
	Label, Question string
}

var decisions = map[store.Override]struct{ why, question string }{
	store.AcceptDrift:    {"The control has drifted from its baseline.", "Measure again, and go on despite the drift?"},
	store.AcceptMixed:    {"It gains at some points and loses at others.", "Send it to review although some points lose?"},
	store.AcceptAccuracy: {"Its accuracy may have fallen.", "Go on although accuracy may have fallen?"},
	store.AcceptSweep:    {"The repository's own sweep has not passed.", "Send it to review without a passing sweep?"},
}

func actions(a *store.Attempt) (list []action) {
	if what := a.Awaits(); what != "" {
		list = append(list, action{store.ActionAccept, "Accept", decisions[what].question + " This goes on the record."})
	}
	if a.State.Finished() && a.State != store.Merged && a.RetriedAs == 0 || !a.State.Finished() && a.Trouble != nil {
		list = append(list, action{Action: store.ActionRetry, Label: "Retry"})
	}
	if a.Ending == nil {
		list = append(list, action{store.ActionCancel, "Cancel", cancelQuestion(a)})
	} else if a.Awaits() != "" {
		list = append(list, action{store.ActionCancel, "Dismiss", "Leave it closed, and take it off the first page?"})
	}
	return list
}

// cancelQuestion says all that cancelling would destroy.
func cancelQuestion(a *store.Attempt) string {
	p := a.Pull
	switch {
	case p == nil || p.Stage == store.PullWatched:
		return "End this attempt and its runs?"
	case p.Foreign != "":
		return "End this attempt and close its pull request? Its branch stays, since someone else pushed to it."
	case a.Cleared():
		return fmt.Sprintf("This closes the pull request and deletes the branch %s, whose change is proven. "+
			"To have it back, you must pay for the measurements again.", p.Branch)
	default:
		return fmt.Sprintf("End this attempt and its runs, close its pull request and delete the branch %s?", p.Branch)
	}
}

type diffLine struct{ Kind, Text string }

func diffLines(diff string) (lines []diffLine) {
	inHunk := false
	for line := range strings.Lines(report.Printable(report.Clip(diff, maxDiff))) {
		kind := map[byte]string{'+': "added", '-': "removed", '@': "meta", 'd': "meta"}[line[0]]
		if inHunk = inHunk && line[0] != 'd' || line[0] == '@'; !inHunk {
			if kind = "file"; !strings.HasPrefix(line, "+++") && !strings.HasPrefix(line, "---") {
				continue
			}
		}
		lines = append(lines, diffLine{kind, strings.TrimSuffix(line, "\n")})
	}
	return lines
}

type resultView struct {
	report.Result
	Curves []*chart
	Ticks  []tick
	Points []pointView
}

type pointView struct {
	report.PointRow
	Bar *bar
}

func newResultView(r report.Result, e store.Evidence) resultView {
	v := resultView{Result: r, Curves: curves(r.Judgement)}
	rounds := slices.DeleteFunc(slices.Clone(e.Jobs), func(j *store.Job) bool {
		return j.Candidate != len(e.Attempt.Candidates) || j.Recipe.Key != r.Key || j.Seq < r.From ||
			j.Purpose != tuner.ForProof || !j.Complete()
	})
	if c := roundByRound(rounds, r.Pairing.Pairs); c != nil {
		v.Curves = append(v.Curves, c)
	}
	low, high := -0.01, 0.01
	for _, p := range r.Rows {
		if g := p.Gain; g != nil {
			// An interval of two rounds can be vast. It runs off the edge, and leaves the rest readable.
			value := float64(g.Value)
			room := max(0.1, value, -value)
			low = min(low, max(float64(*cmp.Or(g.Low, &g.Value)), value-room))
			high = max(high, min(float64(*cmp.Or(g.High, &g.Value)), value+room))
		}
	}
	x := newAxis(low, high, 4)
	v.Ticks = x.ticks(func(gain float64) string { return strings.Replace(fmt.Sprintf("%+.5g%%", 100*gain), "+0%", "0", 1) })
	if all := v.Ticks; len(all) > 4 {
		v.Ticks = nil
		for i := slices.IndexFunc(all, func(t tick) bool { return t.Label == "0" }) & 1; i < len(all); i += 2 {
			v.Ticks = append(v.Ticks, all[i])
		}
	}
	for _, p := range r.Rows {
		v.Points = append(v.Points, pointView{p, newBar(p.Gain, x.at)})
	}
	return v
}

type runView struct {
	report.Run
	Failed        bool
	Done, Planned int
	Links         []tuner.Link // to the runner's own pages
	Logs          []tuner.Link
}

func newRunView(id store.ID, r report.Run) runView {
	v := runView{Run: r, Done: r.Measured(), Planned: r.Planned()}
	v.Failed = r.Failed() >= 0 && r.Purpose != tuner.ForSearch && !r.Stopping && r.Failure().Kind != tuner.Interrupted
	for i, result := range r.Status.Launches[:min(len(r.Status.Launches), len(r.Launches))] {
		name := launchName(r.Job, i)
		if result.Log != "" {
			v.Logs = append(v.Logs, tuner.Link{Title: name, URL: fmt.Sprintf("/attempts/%s/logs/%d/%d", id, r.Seq, i+1)})
		}
		for _, l := range result.Links[:min(len(result.Links), 4)] {
			v.Links = append(v.Links, tuner.Link{Title: name + " " + l.Title, URL: l.URL})
		}
	}
	return v
}

func launchName(j *store.Job, i int) string {
	if j.Purpose == tuner.ForSearch {
		return fmt.Sprint("probe ", i+1)
	}
	return string(j.Launches[i].Arm)
}

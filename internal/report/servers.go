package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/imageref"
	"nightjar/internal/list"
	"nightjar/internal/redact"
	"nightjar/internal/shellword"
	"nightjar/policies"
	"nightjar/store"
	"nightjar/tuner"
)

// launches returns what one arm gave in the rounds that a trial's verdict rests on.
func (p page) launches(o *store.Trial, arm tuner.Arm) (results []tuner.LaunchResult) {
	for _, j := range p.jobs {
		counts := j.Candidate == len(p.Candidates) && j.Recipe.Key == o.Key && j.Seq >= o.From
		if !counts || j.Purpose != tuner.ForProof || !j.Complete() {
			continue
		}
		for i, r := range j.Status.Launches[:min(len(j.Status.Launches), len(j.Launches))] {
			if j.Launches[i].Arm == arm {
				results = append(results, r)
			}
		}
	}
	return results
}

// requests returns a function that words how many requests each arm completed at a point, in all rounds.
func (p page) requests(o *store.Trial) func(tuner.PointResult) string {
	of := func(arm tuner.Arm) func(tuner.PointResult) string {
		completed := map[tuner.PointID]float64{}
		for _, l := range p.launches(o, arm) {
			for _, m := range l.Measurements {
				completed[m.Point.ID()] += m.Metrics[policies.RequestsCompleted]
			}
		}
		return func(r tuner.PointResult) string {
			if n := completed[r.Of(arm).Point.ID()]; n > 0 {
				return strconv.FormatFloat(n, 'f', 0, 64)
			}
			return unknown
		}
	}
	control, candidate := of(tuner.Control), of(tuner.Candidate)
	return func(r tuner.PointResult) string {
		if control(r) == unknown && candidate(r) == unknown {
			return "not stated"
		}
		return control(r) + " → " + candidate(r)
	}
}

const notReported = "not reported"

// servers says what each arm ran on, and how it was started.
func (p page) servers(c *store.Candidate, o *store.Trial) {
	control, candidate := p.Arms(c, o)
	header := []string{""}
	rows := [][]string{{"Commit"}, {"Image"}, {"Digest"}, {"GPU"}, {"Driver"}, {"Node"}}
	column := func(name string, arm tuner.Arm, side tuner.Side) {
		var models, drivers, nodes []string
		for _, r := range p.launches(o, arm) {
			models = list.AppendNew(models, cmp.Or(r.Hardware.Model, notReported))
			drivers = list.AppendNew(drivers, cmp.Or(r.Hardware.Driver, notReported))
			nodes = list.AppendNew(nodes, cmp.Or(r.Node, notReported))
		}
		gpu := Few(models, 4)
		if stated := p.subject(o.Key).Recipe.Hardware; gpu == notReported && stated != "" {
			gpu += "; the recipe says " + stated
		}
		image := cmp.Or(imageref.Unpinned(side.Image), "none")
		header = append(header, name)
		for i, cell := range []string{
			fmt.Sprintf("%.12s", side.Commit), image, digest(c, side.Image), gpu, Few(drivers, 4), Few(nodes, 4),
		} {
			rows[i] = append(rows[i], cmp.Or(cell, unknown))
		}
	}
	if !o.Alone {
		column("Control", tuner.Control, o.Control)
	}
	column("Candidate", tuner.Candidate, o.Candidate)
	p.table(header, rows)
	for _, r := range commandPoints(o.Judgement, control, candidate) {
		p.command("The control", control, r.Point)
		p.command("The candidate", candidate, r.Of(tuner.Candidate).Point)
	}
}

func digest(c *store.Candidate, image string) string {
	switch pinned := imageref.Parse(image).Digest; {
	case image == "":
		return ""
	case pinned != "":
		return pinned
	case c.Digest != "" && tuner.SameImage(image, c.Change.Image):
		return c.Digest
	default:
		return "unknown: the recipe pins none"
	}
}

func (p page) command(arm string, r *tuner.Recipe, at tuner.Point) {
	if r == nil {
		return
	}
	note := ""
	if r.Serve == "" {
		note = "the flags and variables that were read from the recipe, whose launcher adds the rest."
	}
	p.paragraph(arm+" at "+string(at.ID()), note)
	p.code("sh", Clip(commandLine(*r, at.ID()), 1000+16*p.rows))
}

// commandPoints chooses where to spell the command lines: at the heaviest point of each way in which the arms differ.
func commandPoints(j *tuner.Judgement, control, candidate *tuner.Recipe) (chosen []tuner.PointResult) {
	const most = 3
	var seen []string
	for _, r := range slices.Backward(j.Points) {
		difference := ""
		if control != nil && candidate != nil {
			pair := tuner.Pair{Control: r.Point, Candidate: r.Of(tuner.Candidate).Point}
			difference = tuner.Difference(*control, *candidate, []tuner.Pair{pair}).String()
		}
		if !slices.Contains(seen, difference) {
			seen = append(seen, difference)
			chosen = append(chosen, r)
		}
		if len(chosen) == most {
			break
		}
	}
	return chosen
}

// commandLine spells a recipe's variables and flags at one point, around its own command where that is known.
func commandLine(r tuner.Recipe, id tuner.PointID) string {
	s := r.At(id)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		lines = append(lines, name+"="+shellword.Quote(redact.Setting(name, s.Env[name])))
	}
	lines = append(lines, cmp.Or(r.Serve, string(r.Engine)))
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		flag := "--" + name
		if len(name) == 1 {
			flag = "-" + name
		}
		switch value := s.Args[name]; value {
		case tuner.Off:
		case tuner.On:
			lines = append(lines, shellword.Quote(flag))
		default:
			lines = append(lines, shellword.Quote(flag, redact.Setting(name, value)))
		}
	}
	return strings.Join(lines, " \\\n  ")
}

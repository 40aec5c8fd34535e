package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nightjar/policies"
	"nightjar/tuner"
)

// GitHub draws Mermaid itself. The lines of a chart share their x values, so each
// of a curve's two figures is drawn against the load.

const (
	// chartStyle has colours that read on a light page and a dark one.
	chartStyle = `---
config:
  xyChart: {width: 700, height: 320}
  themeVariables: {xyChart: {plotColorPalette: "#8c959f, #2f81f7"}}
---`
	mostLoads = 16
	// chartRows is what a pair of charts counts for against a report's length.
	chartRows = 16
)

// series is the paired points of one workload on one layout, the lightest first.
type series struct {
	name   string
	loads  []string
	points []tuner.PointResult
}

// seriesOf groups the points that both arms measured, the longest series first.
func seriesOf(j *tuner.Judgement) (all []*series) {
	named := map[string]*series{}
	byPoint := func(a, b tuner.PointResult) int { return tuner.ComparePoints(a.Point, b.Point) }
	for _, r := range slices.SortedStableFunc(slices.Values(j.Points), byPoint) {
		if r.Gain == nil {
			continue
		}
		id := string(r.Point.ID())
		cut := strings.LastIndex(id, "/")
		name, load := id[:cut], id[cut+1:]
		if named[name] == nil {
			named[name] = &series{name: name}
			all = append(all, named[name])
		}
		s := named[name]
		s.loads = append(s.loads, load)
		s.points = append(s.points, r)
	}
	slices.SortStableFunc(all, func(a, b *series) int { return cmp.Compare(len(b.points), len(a.points)) })
	return all
}

// charts draws the longest series, and folds the others.
func (p page) charts(j *tuner.Judgement, most int) {
	second := policies.Interactivity
	if _, _, timed := j.Objective.Latency(); timed || j.Objective == second {
		second = policies.Throughput
	}
	metrics := []policies.Metric{j.Objective, second}
	if j.Objective == policies.Capacity {
		metrics = metrics[:1] // the other figures are of the lightest load alone
	}
	draw := func(all []*series) {
		for _, s := range all {
			for _, m := range metrics {
				if source := s.mermaid(m); source != "" {
					p.chart(source)
				}
			}
		}
	}
	all := seriesOf(j)
	all = all[:min(len(all), most)]
	draw(all[:min(len(all), 1)])
	if _, drawn := p.writer.(*markdown); drawn && len(all) > 1 {
		p.fold("More curves", func() { draw(all[1:]) })
	}
}

var notInChart = regexp.MustCompile(`[^\pL\pN /.,:+_()-]+`)

// chartText quotes text so that it can be nothing else.
func chartText(text string) string { return `"` + notInChart.ReplaceAllString(Line(text), " ") + `"` }

// mermaid draws both arms' readings of a metric. It returns "" if there are none.
func (s series) mermaid(m policies.Metric) string {
	name, scale := figureName(m), 1.0
	if _, _, timed := m.Latency(); timed {
		name, scale = name+", ms", 1000
	}
	var loads, control, candidate []string
	top := 0.0
	step := (len(s.points) + mostLoads - 1) / mostLoads
	for i, r := range s.points {
		x, hasControl := r.Control.Reading(m)
		y, hasCandidate := r.Candidate.Reading(m)
		if hasControl && hasCandidate && (len(s.points)-1-i)%step == 0 {
			loads = append(loads, chartText(s.loads[i]))
			control = append(control, Figure(scale*x))
			candidate = append(candidate, Figure(scale*y))
			top = max(top, scale*x, scale*y)
		}
	}
	if len(loads) == 0 {
		return ""
	}
	title := s.name + ": control in grey, candidate in blue"
	x := fmt.Sprintf(`"Load of the control" [%s]`, strings.Join(loads, ", "))
	plots := fmt.Sprintf("line [%s]\n  line [%s]", strings.Join(control, ", "), strings.Join(candidate, ", "))
	if len(loads) == 1 {
		if title = s.name; m != policies.Capacity {
			title += "/" + strings.Trim(loads[0], `"`)
		}
		x = `["control", "candidate"]`
		plots = fmt.Sprintf("bar [%s, %s]", control[0], candidate[0])
	}
	return fmt.Sprintf("%s\nxychart-beta\n  title %s\n  x-axis %s\n  y-axis %s 0 --> %s\n  %s",
		chartStyle, chartText(title), x, chartText(name), Figure(1.1*top), plots)
}

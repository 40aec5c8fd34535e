package results

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// launch is one sheet's measurement of each point.
type launch struct {
	name string
	rows map[tuner.PointID]Row
}

// paired is the files of a comparison, as rounds.
type paired struct {
	points []tuner.Point // of either arm
	tuner.Pairing
	rounds []tuner.Round
	whole  bool              // the rates are of whole servers, whose GPUs no file counts
	blank  []policies.Metric // figures that some row states without a usable value
	notes  []string
}

func (p *paired) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// pair reads a control and a candidate for each round.
func pair(controls, candidates []string, aliases map[string]string) (*paired, error) {
	if len(controls) != len(candidates) {
		return nil, input.Errorf("there are %d of --control and %d of --candidate; give one of each for every round", len(controls), len(candidates))
	}
	var sheets []*sheet // control and candidate in turn
	for i := range controls {
		for _, name := range []string{controls[i], candidates[i]} {
			rows, err := ReadMeasured(name)
			if err != nil {
				return nil, err
			}
			for r := range rows {
				rows[r].Names = rows[r].Canonical(aliases)
			}
			sheets = append(sheets, &sheet{name, rows})
		}
	}
	p := &paired{}
	p.noteOtherSubjects(sheets[0], sheets[1])
	keepTellingNames(sheets)
	for i, s := range sheets {
		if n := s.dropOtherRecipes(sheets[i^1]); n > 0 {
			p.note("%d rows of %s are of other recipes, and are left out.", n, s.name)
		}
	}
	keepTellingNames(sheets)
	subjects, err := identify(sheets)
	if err != nil {
		return nil, err
	}
	launches, err := p.measure(sheets, subjects)
	if err != nil {
		return nil, err
	}
	p.Pairing = tuner.PairPoints(p.pointsOf(launches, 0), p.pointsOf(launches, 1))
	p.addRounds(launches)
	return p, nil
}

// pointsOf returns the points that some launch of one arm has. The arms' launches alternate, from first.
func (p *paired) pointsOf(launches []launch, first int) []tuner.Point {
	var ids []tuner.PointID
	for i := first; i < len(launches); i += 2 {
		ids = slices.AppendSeq(ids, maps.Keys(launches[i].rows))
	}
	slices.Sort(ids)
	return list.Filter(p.points, func(point tuner.Point) bool {
		_, found := slices.BinarySearch(ids, point.ID())
		return found
	})
}

// noteOtherSubjects warns of a comparison across models or hardware.
func (p *paired) noteOtherSubjects(control, candidate *sheet) {
	for _, name := range []func(Names) string{Names.modelName, func(n Names) string { return n.Family }, func(n Names) string { return n.Hardware }} {
		ours, theirs := name(control.rows[0].Names), name(candidate.rows[0].Names)
		has := func(s *sheet, want string) bool {
			return want == "" || slices.ContainsFunc(s.rows, func(r Row) bool { return name(r.Names) == want })
		}
		if !has(candidate, ours) && !has(control, theirs) {
			p.note("The control is of %s, but the candidate is of %s.", ours, theirs)
		}
	}
}

func (p *paired) measure(sheets []*sheet, subjects []*subject) ([]launch, error) {
	launches := make([]launch, len(sheets))
	for i, s := range sheets {
		launches[i] = launch{s.name, map[tuner.PointID]Row{}}
	}
	for _, s := range subjects {
		p.points = append(p.points, s.Point)
		if err := p.checkDivisor(s, sheets); err != nil {
			return nil, err
		}
		if s.stated.has(facetAverage) {
			p.note("The files do not state their ISL and OSL, so points are told apart by average request length.")
		}
		for i, from := range sheets {
			rows := s.rows[from]
			if len(rows) == 0 {
				continue
			}
			for r := range rows {
				if s.stated.has(facetAverage) { // the point's lengths are only some launch's
					rows[r].meanShare = 1 / widestScatter
				}
				if rows[r].Point.GPUs() == 0 && s.Point.GPUs() > 0 {
					p.note("%s does not state its GPUs, and is taken to have used those that the other files state.", from.name)
				}
				rows[r] = rows[r].at(s.Point).Checked()
				if why := rows[r].Contradiction; why != "" {
					p.note("%s counts as failed: its %s.", rows[r].where(), why)
				}
			}
			row, repeated, err := Collapse(rows)
			if err != nil {
				return nil, err
			}
			for _, m := range row.blank {
				if !slices.Contains(p.blank, m) {
					p.blank = append(p.blank, m)
				}
			}
			if launches[i].rows[s.Point.ID()] = row; repeated {
				p.note("%s has several results for one point; their median counts once. If they are separate launches, give each as a round of its own.", from.name)
			}
		}
	}
	return launches, nil
}

// checkDivisor refuses to set a server's rate against a GPU's.
func (p *paired) checkDivisor(s *subject, sheets []*sheet) error {
	if s.Point.GPUs() > 0 {
		return nil
	}
	var whole, perGPU *Row
	for _, from := range sheets {
		for _, row := range s.rows[from] {
			if row.whole[policies.Throughput]+row.whole[policies.TotalThroughput] > 0 {
				whole = &row
			} else if row.Metrics[policies.Throughput]+row.Metrics[policies.TotalThroughput] > 0 {
				perGPU = &row
			}
		}
	}
	if whole != nil && perGPU != nil {
		return whole.errorf("add a tp or gpus column, or tp8 or the like to the file's name",
			"its throughput is the whole server's, but that of %s is per GPU, and neither counts its GPUs", perGPU.where())
	}
	p.whole = p.whole || whole != nil
	return nil
}

// addRounds keeps what is new in each pair of launches.
func (p *paired) addRounds(launches []launch) {
	for i := 0; i < len(launches); i += 2 {
		arms := launches[i : i+2]
		used := map[tuner.PointID]bool{}
		for _, arm := range arms {
			for _, earlier := range launches[:i] {
				if shared := copied(arm, earlier); len(shared) > 0 {
					maps.Copy(used, shared)
					p.note("%s repeats figures given earlier, in %s; the same data is not another round.", arm.name, earlier.name)
					break
				}
			}
		}
		if len(copied(arms[0], arms[1])) > 0 {
			p.note("%s and %s hold the same figures.", arms[0].name, arms[1].name)
		}
		if round := p.roundOf(arms[0], arms[1], used); len(round.Control)+len(round.Candidate) > 0 {
			p.rounds = append(p.rounds, round)
		}
	}
}

// copiedShare is the share of common points that must be equal for a launch to
// be a copy. It allows for a corrected cell, and for a point that ties by chance.
const copiedShare = 0.8

// copied returns the points that two launches share, if one is the other saved
// again: reordered, rounded, cut short or in another format.
func copied(a, b launch) map[tuner.PointID]bool {
	shared, equal := map[tuner.PointID]bool{}, 0
	for id, row := range a.rows {
		if other, ok := b.rows[id]; ok && !row.Failed() && !other.Failed() {
			if shared[id] = true; sameFigures(row, other) {
				equal++
			}
		}
	}
	if float64(equal) < copiedShare*float64(len(shared)) {
		return nil
	}
	return shared
}

// coarsestRate bounds what is put down to rounding in a throughput, so that
// round figures such as 100 and 100.3 stay two measurements.
const coarsestRate = 9e-4

// sameFigures reports whether two rows differ by rounding alone.
func sameFigures(a, b Row) bool {
	compared := false
	for metric, x := range a.Metrics {
		y, ok := b.Metrics[metric]
		// Interactivity and input throughput are mostly derived from the rest.
		if !ok || metric == policies.Interactivity || metric == policies.InputThroughput || !metric.IsPerformance() {
			continue
		}
		slack := max(a.slack[metric], b.slack[metric])
		if metric.HigherIsBetter() {
			slack = min(slack, coarsestRate)
		}
		if compared = true; math.Abs(x-y) > (slack+1e-9)*max(x, y) {
			return false
		}
	}
	return compared || maps.Equal(a.Metrics, b.Metrics)
}

// roundOf leaves out the points whose figures an earlier round has used.
func (p *paired) roundOf(control, candidate launch, used map[tuner.PointID]bool) tuner.Round {
	partners := map[tuner.PointID]tuner.PointID{}
	for _, pair := range p.Pairs {
		partners[pair.Control.ID()] = pair.Candidate.ID()
		partners[pair.Candidate.ID()] = pair.Control.ID()
	}
	figures := func(arm, other launch) map[tuner.PointID]tuner.Metrics {
		all := map[tuner.PointID]tuner.Metrics{}
		for id, row := range arm.rows {
			if !used[id] && !used[partners[id]] {
				all[id] = row.comparableTo(other.rows[partners[id]])
			}
		}
		return all
	}
	return tuner.Round{Control: figures(control, candidate), Candidate: figures(candidate, control)}
}

// excuses reports whether the row's lack of a figure that another has comes
// from its format, and not from its run.
func (r Row) excuses(m policies.Metric, other Row) bool {
	if _, has := r.Metrics[m]; has || r.Failed() || slices.Contains(r.blank, m) {
		return false
	}
	statistic, latency, isLatency := m.Latency()
	otherFormat := r.kind != other.kind || r.sglang != other.sglang
	switch {
	case m == policies.Interactivity:
		return otherFormat
	case statistic == policies.Median && r.Metrics[policies.Mean.Of(latency)] > 0:
		return otherFormat || other.Metrics[policies.Mean.Of(latency)] > 0
	default:
		return otherFormat && (isLatency || m.IsCount())
	}
}

// comparableTo returns the row's metrics, less those that the other row's
// format has no place for, and with an interactivity that is the same statistic
// as the other row's, or none.
func (r Row) comparableTo(other Row) tuner.Metrics {
	metrics := maps.Clone(r.Metrics)
	maps.DeleteFunc(metrics, func(m policies.Metric, _ float64) bool { return other.excuses(m, r) })
	if r.basis == other.basis || other.basis == "" {
		return metrics
	}
	delete(metrics, policies.Interactivity)
	for _, statistic := range []policies.Statistic{policies.Mean, policies.Median} {
		if tpot := statistic.Of(policies.TPOT); r.Metrics[tpot] > 0 && other.Metrics[tpot] > 0 {
			metrics[policies.Interactivity] = 1 / r.Metrics[tpot]
		}
	}
	return metrics
}

// objective returns the metric to judge by. Total throughput stands in for
// output throughput where an arm has only that, as old InferenceX rows do.
func (p *paired) objective(want policies.Metric) (policies.Metric, error) {
	control, candidate := map[policies.Metric]bool{}, map[policies.Metric]bool{}
	for _, round := range p.rounds {
		collectMetrics(control, round.Control)
		collectMetrics(candidate, round.Candidate)
	}
	both := func(m policies.Metric) bool { return control[m] && candidate[m] }
	switch {
	case both(want) || len(control) == 0 || len(candidate) == 0:
		return want, nil
	case control[want] != candidate[want] && slices.Contains(p.blank, want):
		return want, nil
	case want == policies.Throughput && both(policies.TotalThroughput):
		p.note("Not both arms state output throughput, so total throughput is judged.")
		return policies.TotalThroughput, nil
	}
	var common []string
	for _, m := range slices.Sorted(maps.Keys(control)) {
		if both(m) {
			common = append(common, string(m))
		}
	}
	if len(common) == 0 {
		return want, input.Errorf("the control and the candidate have no metric in common; give both the same one, such as output_throughput")
	}
	return want, input.Errorf("the objective is %s, which not both arms state; add it, or set --objective to one of %s", want, strings.Join(common, ", "))
}

func collectMetrics(into map[policies.Metric]bool, arm map[tuner.PointID]tuner.Metrics) {
	for _, metrics := range arm {
		for m := range metrics {
			if m.IsPerformance() {
				into[m] = true
			}
		}
	}
}

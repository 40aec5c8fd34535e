package judge

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/stat"
)

const (
	// pointTolerance is how many times the mean's tolerance one point may stray.
	// Healthy points move by several per cent from night to night.
	pointTolerance = 3
	// A gap is a drift if it is this many times the standard deviation of the
	// launches that show it. If driftLooks launches do not get there, it is noise.
	driftClearance = 4
	driftLooks     = 3
)

// BaselineState is how a control stands against the official results, or the ledger.
type BaselineState string

// The states.
const (
	BaselineNone     BaselineState = "none"     // there are no official rows
	BaselineLinedUp  BaselineState = "lined-up" // points pair, and none of them is measured yet
	BaselineHeld     BaselineState = "held"
	BaselineDoubtful BaselineState = "doubtful" // the control is off: measure it once more
	BaselineDrift    BaselineState = "drift"    // it was off twice running, and by much the same
	BaselineUnsure   BaselineState = "unsure"   // it is off a ledger that rests on one launch, which stops nothing
	BaselineMismatch BaselineState = "mismatch" // nothing, or nothing unambiguous, pairs
)

// Baseline is the check of a control against the official results.
type Baseline struct {
	State       BaselineState   `json:"state"`
	Why         string          `json:"why"`
	Matched     []tuner.PointID `json:"matched,omitempty"`
	Retired     []tuner.PointID `json:"retired,omitempty"`     // published, but no longer in the recipe
	Unpublished []tuner.PointID `json:"unpublished,omitempty"` // in the recipe, without one clear official row
	// Gap is the geometric mean of the control's throughput over the official
	// one, less one; nil until a matched point is measured.
	Gap   *policies.Fraction `json:"gap"`
	Rows  []BaselineRow      `json:"rows,omitempty"` // the matched points
	Notes []string           `json:"notes,omitempty"`
}

// BaselineRow is one matched point. Its figures are tokens/s/GPU of Metric.
type BaselineRow struct {
	Point    tuner.Point        `json:"point"`
	Metric   policies.Metric    `json:"metric"`
	Official float64            `json:"official"`
	Measured float64            `json:"measured"` // 0 until measured
	Gap      *policies.Fraction `json:"gap"`
}

// CheckBaseline lines a recipe's points up with the official rows, and checks
// the launches of its control, oldest first, against them.
func CheckBaseline(
	r tuner.Recipe, o tuner.Official, controls [][]tuner.Measurement, n stat.Noise, p policies.Official,
) Baseline {
	b, rows := lineUp(r, o)
	if b.State != BaselineLinedUp {
		return b
	}
	// Rows that rest on one launch are shown, but have no say beside firmer ones.
	firm := false
	for _, control := range controls {
		for _, m := range control {
			i := slices.Index(b.Matched, m.Point.ID())
			firm = firm || i >= 0 && isFirm(o, rows[i])
		}
	}
	var launches []launchGap
	byRow := make([][]float64, len(b.Rows))
	for _, control := range controls {
		gaps := map[tuner.PointID]float64{}
		for _, m := range control {
			i := slices.Index(b.Matched, m.Point.ID())
			if i < 0 {
				continue
			}
			if gap, ok := throughputGap(m.Point, m.Metrics, rows[i].Metrics); ok {
				byRow[i] = append(byRow[i], gap)
				if !firm || isFirm(o, rows[i]) {
					gaps[b.Matched[i]] = gap
				}
			}
		}
		if len(gaps) > 0 {
			launches = append(launches, weighGaps(gaps, n, p.Tolerance))
		}
	}
	if len(launches) == 0 {
		if slices.ContainsFunc(controls, func(c []tuner.Measurement) bool { return len(c) > 0 }) {
			b.Why += " None of the measured results is a throughput at one of them."
		}
		return b
	}
	var means []float64
	for i, gaps := range byRow {
		if len(gaps) > 0 {
			mean := stat.Mean(gaps)
			b.Rows[i].Measured = b.Rows[i].Official * math.Exp(mean)
			b.Rows[i].Gap = new(stat.Axis(policies.Throughput).Gain(mean))
			means = append(means, mean)
		}
	}
	b.Gap = new(stat.Axis(policies.Throughput).Gain(stat.Mean(means)))
	gap := fmt.Sprintf("The control is %s from %s over %s",
		tuner.SignedPercent(*b.Gap), o.Name(), tuner.Counted(len(means), "point"))
	if !firm && launches[len(launches)-1].off != 0 {
		b.State = BaselineUnsure
		b.Why = gap + ", but no two launches bear that entry out, so it stops nothing."
		return b
	}
	b.rule(launches, gap)
	return b
}

// rule calls a drift only when launches running are off in the same direction,
// and agree with each other far better than with the official results.
func (b *Baseline) rule(launches []launchGap, gap string) {
	last := launches[len(launches)-1]
	run := offRun(launches)
	mean, scatter := stat.Mean(run), math.Sqrt(stat.VarianceOf(run).Value)
	switch {
	case last.off == 0 && len(launches) > 1 && launches[len(launches)-2].off != 0:
		b.State = BaselineHeld
		b.Why = fmt.Sprintf("%s; one launch was off, but the next was within the tolerance of %s.",
			gap, tuner.Percent(last.tolerance))
	case last.off == 0:
		b.State = BaselineHeld
		b.Why = fmt.Sprintf("%s, within the tolerance of %s.", gap, tuner.Percent(last.tolerance))
	case len(launches) == 1 || launches[len(launches)-2].off == 0:
		b.State = BaselineDoubtful
		b.Why = fmt.Sprintf("%s, and %s; one launch can be unlucky, so measure it once more.", gap, last.fault)
	case launches[len(launches)-2].off != last.off:
		b.State = BaselineHeld
		b.Why = gap + "; its launches fall on both sides, which is noise and not drift."
	case len(run) < 2 || math.Abs(mean) > driftClearance*scatter:
		b.State = BaselineDrift
		b.Why = fmt.Sprintf("%s, and %s, as in the launch before.", gap, last.fault)
	case len(run) < driftLooks:
		b.State = BaselineDoubtful
		b.Why = gap + ", but its launches differ too much from each other to call that a drift; measure it once more."
	default:
		b.State = BaselineHeld
		b.Why = fmt.Sprintf("%s, but its launches scatter by %.0f%% among themselves, "+
			"so a drift cannot be told from noise.", gap, 100*scatter)
	}
}

// offRun returns the gaps of the latest launches that are off in one direction,
// over those of the last one's faulty points that the one before it has too.
func offRun(launches []launchGap) []float64 {
	last := launches[len(launches)-1]
	before := launches[max(len(launches)-2, 0)]
	points := list.Filter(last.at, func(id tuner.PointID) bool { _, ok := before.gaps[id]; return ok })
	var run []float64
	for _, l := range slices.Backward(launches) {
		if l.off != last.off || len(points) == 0 {
			break
		}
		sum, complete := 0.0, true
		for _, id := range points {
			gap, ok := l.gaps[id]
			sum += gap
			complete = complete && ok
		}
		if complete {
			run = append(run, sum/float64(len(points)))
		}
	}
	return run
}

// launchGap is how one launch stands against the official results.
type launchGap struct {
	gaps      map[tuner.PointID]float64
	at        []tuner.PointID // the points that are off
	off       float64         // +1 above the tolerance, -1 below it, else 0
	fault     string
	tolerance policies.Fraction
}

func weighGaps(gaps map[tuner.PointID]float64, n stat.Noise, tolerance policies.Fraction) launchGap {
	ids := slices.Sorted(maps.Keys(gaps))
	worst, sum := ids[0], 0.0
	for _, id := range ids {
		if sum += gaps[id]; math.Abs(gaps[id]) > math.Abs(gaps[worst]) {
			worst = id
		}
	}
	gain := stat.Axis(policies.Throughput).Gain
	mean, single := gain(sum/float64(len(ids))), gain(gaps[worst])
	l := launchGap{gaps: gaps, tolerance: max(tolerance, n.UsualSwing(ids))}
	atPoint := max(pointTolerance*l.tolerance, n.UsualSwing([]tuner.PointID{worst}))
	switch {
	case max(mean, -mean) > l.tolerance:
		l.off = math.Copysign(1, float64(mean))
		l.at = ids
		l.fault = fmt.Sprintf("the latest launch is %s, beyond the tolerance of %s",
			tuner.SignedPercent(mean), tuner.Percent(l.tolerance))
	case max(single, -single) > atPoint:
		l.off = math.Copysign(1, float64(single))
		l.at = []tuner.PointID{worst}
		l.fault = fmt.Sprintf("the latest launch is %s at %s, beyond the %s allowed to one point",
			tuner.SignedPercent(single), worst, tuner.Percent(atPoint))
	}
	return l
}

// throughputGap returns the log ratio of measured to official throughput.
func throughputGap(p tuner.Point, measured, official tuner.Metrics) (float64, bool) {
	pair := armPair{control: official, candidate: measured}
	for _, m := range []policies.Metric{policies.Throughput, policies.TotalThroughput} {
		if a, b, ok := pair.readings(m); ok {
			return math.Log(b / a), true
		}
	}
	a, b := totalThroughput(p, official), totalThroughput(p, measured)
	return math.Log(b / a), a > 0 && b > 0
}

// totalThroughput returns the stated total, or what fixed lengths imply; else 0.
// Disaggregated results divide the two by different GPUs, so imply nothing.
func totalThroughput(p tuner.Point, ms tuner.Metrics) float64 {
	if total, ok := ms.Reading(policies.TotalThroughput); ok {
		return total
	}
	output, ok := ms.Reading(policies.Throughput)
	if !ok || p.Dataset != "" || p.ISL == 0 || p.OSL == 0 || p.Disaggregated() {
		return 0
	}
	return output * float64(p.ISL+p.OSL) / float64(p.OSL)
}

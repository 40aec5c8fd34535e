package judge

import (
	"maps"
	"math"

	"nightjar/policies"
	"nightjar/tuner"
)

const (
	// firmLaunches is how many launches must agree on a row of the ledger before it can stop an attempt.
	firmLaunches = 2
	// ledgerMemory caps the weight of earlier launches, so that a row follows a slow shift.
	ledgerMemory = 3
)

// isFirm reports whether a row is evidence enough to stop an attempt.
func isFirm(o tuner.Official, row tuner.OfficialRow) bool {
	return !o.IsLedger() || row.Launches >= firmLaunches
}

// Witnessed counts the launches whose throughput is within half the tolerance
// of a new row's. The mean of a slow launch and a sound one has no witness.
func Witnessed(row tuner.OfficialRow, launches []tuner.LaunchResult, tolerance policies.Fraction) tuner.OfficialRow {
	row.Launches = 0
	for _, l := range launches {
		for _, m := range tuner.AtFullLength(l.Measurements) {
			if m.Point.ID() == row.Point.ID() && isNear(row, m.Metrics, tolerance/2) {
				row.Launches++
			}
		}
	}
	return row
}

// MergeRows returns what the ledger holds once a new row meets the old one of its
// point. Rows that agree are pooled. Otherwise the new one stands, unless it
// would put a single launch in place of several.
func MergeRows(row tuner.OfficialRow, old tuner.OfficialRow, tolerance policies.Fraction) tuner.OfficialRow {
	if !isNear(old, row.Metrics, tolerance) {
		if old.Launches >= firmLaunches && row.Launches < firmLaunches {
			return old
		}
		return row
	}
	earlier := min(max(old.Launches, 1), ledgerMemory)
	weight := float64(earlier) / float64(earlier+max(row.Launches, 1))
	row.Metrics = maps.Clone(row.Metrics)
	for metric, value := range row.Metrics {
		if before, ok := old.Metrics[metric]; ok {
			row.Metrics[metric] = value + weight*(before-value)
		}
	}
	row.Launches = max(row.Launches, 1) + earlier
	return row
}

func isNear(row tuner.OfficialRow, measured tuner.Metrics, tolerance policies.Fraction) bool {
	gap, ok := throughputGap(row.Point, measured, row.Metrics)
	return ok && math.Abs(math.Expm1(gap)) <= float64(tolerance)
}

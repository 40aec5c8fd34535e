package tuner

import (
	"maps"
	"math"

	"nightjar/policies"
)

// LedgerSource is the Source of rows that Nightjar measured itself.
const LedgerSource = "the ledger"

const (
	// firmLaunches is how many launches must agree on a row of the ledger before it can stop an attempt.
	firmLaunches = 2
	// ledgerMemory caps the weight of earlier launches, so that a row follows a slow shift.
	ledgerMemory = 3
)

// IsLedger reports whether the rows are Nightjar's own, and so not official at all.
func (o Official) IsLedger() bool { return o.Source == LedgerSource }

// Name says what a control is checked against.
func (o Official) Name() string {
	if o.IsLedger() {
		return "Nightjar's own ledger"
	}
	return "the official results"
}

// firm reports whether a row is evidence enough to stop an attempt.
func (o Official) firm(row OfficialRow) bool { return !o.IsLedger() || row.Launches >= firmLaunches }

// Witnessed counts the launches whose throughput is within half the tolerance
// of a new row's. The mean of a slow launch and a sound one has no witness.
func (row OfficialRow) Witnessed(launches []LaunchResult, tolerance policies.Fraction) OfficialRow {
	row.Launches = 0
	for _, l := range launches {
		for _, m := range l.Measurements {
			if m.Point.ID() == row.Point.ID() && row.near(m.Metrics, tolerance/2) {
				row.Launches++
			}
		}
	}
	return row
}

// Over returns what the ledger holds once a new row meets the old one of its
// point. Rows that agree are pooled. Otherwise the new one stands, unless it
// would put a single launch in place of several.
func (row OfficialRow) Over(old OfficialRow, tolerance policies.Fraction) OfficialRow {
	if !old.near(row.Metrics, tolerance) {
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

func (row OfficialRow) near(measured Metrics, tolerance policies.Fraction) bool {
	gap, ok := throughputGap(row.Point, measured, row.Metrics)
	return ok && math.Abs(math.Expm1(gap)) <= float64(tolerance)
}

package judge_test

import (
	"strings"
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
	"nightjar/tuner/judge"
	"nightjar/tuner/stat"
)

func ledgerRow(throughput float64, launches int) tuner.OfficialRow {
	return tuner.OfficialRow{
		Point: tuner.Point{ISL: 8, OSL: 8, Conc: 1}, Metrics: tuner.Metrics{policies.Throughput: throughput}, Launches: launches,
	}
}

func launchAt(throughput float64) []tuner.Measurement {
	row := ledgerRow(throughput, 0)
	return []tuner.Measurement{{Point: row.Point, Metrics: row.Metrics}}
}

func TestTheLedgerNeedsTwoLaunchesToCallADrift(t *testing.T) {
	for launches, want := range []judge.BaselineState{judge.BaselineUnsure, judge.BaselineUnsure, judge.BaselineDrift} {
		row := ledgerRow(88, launches)
		ledger := tuner.Official{Source: tuner.LedgerSource, Rows: []tuner.OfficialRow{row}}
		b := judge.CheckBaseline(tuner.Recipe{Points: []tuner.Point{row.Point}}, ledger,
			[][]tuner.Measurement{launchAt(100), launchAt(100)}, stat.Noise{}, policies.Default().Official)
		if b.State != want || !strings.Contains(b.Why, "own ledger") || strings.Contains(b.Why, "official") {
			t.Errorf("on %d launches: %s, want %s: %s", launches, b.State, want, b.Why)
		}
	}
}

func TestOnlyLaunchesThatAgreeBearARowOut(t *testing.T) {
	for first, want := range map[float64]int{99: 2, 88: 0} {
		launches := []tuner.LaunchResult{{Measurements: launchAt(first)}, {Measurements: launchAt(100)}}
		if got := judge.Witnessed(ledgerRow((first+100)/2, 0), launches, 0.05).Launches; got != want {
			t.Errorf("launches at %g and 100: %d witnesses, want %d", first, got, want)
		}
	}
}

func TestANewRowOverAnOldOne(t *testing.T) {
	for name, tt := range map[string]struct{ old, next, want tuner.OfficialRow }{
		"two that agree are pooled":       {ledgerRow(100, 1), ledgerRow(98, 1), ledgerRow(99, 2)},
		"one launch gives way to another": {ledgerRow(88, 1), ledgerRow(100, 1), ledgerRow(100, 1)},
		"several outlast one":             {ledgerRow(100, 3), ledgerRow(88, 1), ledgerRow(100, 3)},
		"several give way to several":     {ledgerRow(100, 3), ledgerRow(88, 2), ledgerRow(88, 2)},
	} {
		got := judge.MergeRows(tt.next, tt.old, 0.05)
		if got.Launches != tt.want.Launches || got.Metrics[policies.Throughput] != tt.want.Metrics[policies.Throughput] {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

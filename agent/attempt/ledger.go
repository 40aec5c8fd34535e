package attempt

import (
	"slices"

	"nightjar/store"
	"nightjar/tuner"
	"nightjar/tuner/judge"
)

func rowsOf(t *store.Trial, arm tuner.Arm) []tuner.OfficialRow {
	if t.Judgement == nil {
		return nil
	}
	var rows []tuner.OfficialRow
	for _, p := range t.Judgement.Points {
		m := p.Of(arm)
		row := tuner.OfficialRow{Point: m.Point, Metrics: m.Metrics}
		if len(row.Metrics) > 0 && !row.Metrics.Failed() {
			rows = append(rows, row)
		}
	}
	return rows
}

// EnterLedger records one arm of the latest candidate as what the merged recipe last measured.
func (a *Attempt) EnterLedger(arm tuner.Arm) {
	for i := range a.Latest().Trials {
		if t := &a.Latest().Trials[i]; a.Subject(t.Key) != nil && (arm == tuner.Control || !isAddition(t)) {
			a.enterTrial(a.Subject(t.Key), t, arm)
		}
	}
}

func (a *Attempt) enterTrial(s *store.Subject, t *store.Trial, arm tuner.Arm) {
	tolerance := a.World.Config.Official.Tolerance
	before := s.Recipe.Fingerprint
	entry := store.Ledger{Fingerprint: before, Rows: rowsOf(t, arm)}
	side := t.Control
	launches, candidate := a.results(t.Key)
	if arm == tuner.Candidate {
		entry.Fingerprint = t.Fingerprint
		side = t.Candidate
		launches = candidate
	}
	drifted := s.Baseline.State == judge.BaselineDrift || s.Baseline.State == judge.BaselineDoubtful
	if len(entry.Rows) == 0 || drifted && !a.Accepts(store.AcceptDrift) {
		return
	}
	for i, row := range entry.Rows {
		row = judge.Witnessed(row, launches, tolerance)
		row.Image = side.Image
		row.Date = a.World.Now
		row.Run = "attempt " + a.ID.String()
		entry.Rows[i] = row
	}
	pools := entry.Fingerprint == before && !drifted // an accepted drift starts afresh
	touched := tuner.IDs(t.Control.Points)
	a.remember(t.Key, func(m *store.Memory) {
		rows := slices.Clone(entry.Rows)
		if old := m.Ledger; old != nil && old.Fingerprint == before {
			for _, row := range old.Rows {
				i := slices.IndexFunc(rows, func(r tuner.OfficialRow) bool { return r.Point.ID() == row.Point.ID() })
				switch {
				case !slices.Contains(touched, row.Point.ID()):
					rows = append(rows, row)
				case i >= 0 && pools:
					rows[i] = judge.MergeRows(rows[i], row, tolerance)
				}
			}
		}
		m.Ledger = &store.Ledger{Fingerprint: entry.Fingerprint, Rows: rows}
	})
}

package agent

import (
	"context"
	"slices"

	"nightjar/store"
	"nightjar/tuner"
)

// official returns the published results of a recipe, or the ledger's.
func (a *Agent) official(ctx context.Context, r tuner.Recipe, m store.Memory) (tuner.Official, error) {
	if a.p.Officials != nil {
		return a.p.Officials.Results(ctx, r)
	}
	o := tuner.Official{Source: tuner.LedgerSource}
	if m.Ledger != nil && m.Ledger.Fingerprint == r.Fingerprint {
		o.Rows = m.Ledger.Rows
	}
	return o, nil
}

func rowsOf(o *store.Outcome, arm tuner.Arm) []tuner.OfficialRow {
	if o.Judgement == nil {
		return nil
	}
	var rows []tuner.OfficialRow
	for _, p := range o.Judgement.Points {
		row := tuner.OfficialRow{Point: p.Point, Metrics: p.Control}
		if arm == tuner.Candidate {
			row.Metrics = p.Candidate
		}
		if len(row.Metrics) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// enterLedger records one arm of the latest candidate as what the merged recipe last measured.
func (a *Agent) enterLedger(t *task, arm tuner.Arm) {
	c := t.Latest()
	tolerance := a.p.Config.Official.Tolerance
	for i := range c.Outcomes {
		o := &c.Outcomes[i]
		s := t.Subject(o.Key)
		drifted := s.Baseline.State == tuner.BaselineDrift || s.Baseline.State == tuner.BaselineDoubtful
		entry := store.Ledger{Fingerprint: s.Recipe.Fingerprint, Rows: rowsOf(o, arm)}
		image := s.Recipe.Image
		launches, candidate := proofs(t, o.Key)
		if arm == tuner.Candidate {
			entry.Fingerprint, image = o.Fingerprint, o.Image
			launches = candidate
		}
		if len(entry.Rows) == 0 || drifted && !t.Accepts(store.AcceptDrift) {
			continue
		}
		for i := range entry.Rows {
			entry.Rows[i] = entry.Rows[i].Witnessed(launches, tolerance)
			entry.Rows[i].Image, entry.Rows[i].Date, entry.Rows[i].Run = image, a.now(), "attempt "+t.ID.String()
		}
		pools := entry.Fingerprint == s.Recipe.Fingerprint && !drifted // an accepted drift starts afresh
		t.remember(o.Key, func(m *store.Memory) {
			rows := slices.Clone(entry.Rows)
			if old := m.Ledger; old != nil && old.Fingerprint == s.Recipe.Fingerprint {
				for _, row := range old.Rows {
					i := slices.IndexFunc(rows, func(r tuner.OfficialRow) bool { return r.Point.ID() == row.Point.ID() })
					switch {
					case !slices.Contains(tuner.IDs(o.Points), row.Point.ID()): // the change left the point alone
						rows = append(rows, row)
					case i >= 0 && pools:
						rows[i] = rows[i].Over(row, tolerance)
					}
				}
			}
			m.Ledger = &store.Ledger{Fingerprint: entry.Fingerprint, Rows: rows}
		})
	}
}

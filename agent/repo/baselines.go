package repo

import (
	"context"

	"nightjar/agent/seam"
	"nightjar/store"
	"nightjar/tuner"
)

// Baselines serves the results that a recipe's control is checked against.
type Baselines struct {
	Officials seam.Officials // nil for Nightjar's own ledger
}

// Of returns the published results of a recipe, or the ledger's.
func (b Baselines) Of(ctx context.Context, r tuner.Recipe, m store.Memory) (tuner.Official, error) {
	if b.Officials != nil {
		return b.Officials.Results(ctx, r)
	}
	return m.LedgerOf(r), nil
}

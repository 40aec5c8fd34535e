// Package loadgen measures an OpenAI-compatible server under streaming load.
package loadgen

import (
	"context"
	"errors"
)

// Why a run ends without a measurement, beside bad input and a cancelled context.
var (
	ErrHung        = errors.New("the server hung")
	ErrUnreachable = errors.New("the server cannot be reached")
	ErrRefused     = errors.New("the server completed no request")
)

// Run makes one measurement.
func Run(_ context.Context, cfg Config) (Result, error) {
	return Result{}, errors.Join(cfg.Validate(), errors.ErrUnsupported)
}

// Greedy returns the server's greedy answers to the fixed smoke prompts.
func Greedy(_ context.Context, _ Server, _ API) ([]string, error) {
	return nil, errors.ErrUnsupported
}

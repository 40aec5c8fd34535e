package kubernetes

import (
	"context"

	"nightjar/internal/runners/jobdir"
	"nightjar/tuner"
)

// StartHalf does what Start has done if the daemon dies before the cluster's first answer.
func (r *Runner) StartHalf(ctx context.Context, job tuner.Job) error {
	return r.with(ctx, job.Key, func(dir jobdir.Dir) error {
		s, err := r.prepare(ctx, dir, job)
		if err == nil {
			_, _, err = r.create(ctx, s.Job)
		}
		return err
	})
}

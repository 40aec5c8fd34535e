package slurm

import (
	"context"
	"os"

	"nightjar/internal/runners/jobdir"
	"nightjar/policies"
	"nightjar/tuner"
)

// Rehearse asks Slurm whether it would take a round of a recipe, with the
// partition, account and resources of the settings. It submits nothing.
func (r *Runner) Rehearse(ctx context.Context, recipe tuner.Recipe) error {
	p, err := r.partition(ctx)
	if err != nil {
		return err
	}
	spec := jobdir.NewSpec(policies.SlurmRunner, r.cfg.Runner, tuner.Job{Key: "rehearsal", Recipe: recipe, Launches: make([]tuner.Launch, 2)})
	spec.Count = max(spec.Count, r.cfg.Runner.Slurm.GPUs)
	_, err = r.slurm(ctx, "sbatch", append(request(r.cfg.Runner.Slurm, jobdir.Dir(os.TempDir()), spec, p), "--test-only", "--wrap=true")...)
	return err
}

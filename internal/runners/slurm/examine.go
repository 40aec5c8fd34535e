package slurm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"nightjar/internal/checklist"
	"nightjar/internal/report"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/jobdir"
	"nightjar/internal/runners/process"
	"nightjar/internal/runners/workercheck"
	"nightjar/tuner"
)

// Examine tests what a login node can tell: only a job shows what the nodes have.
func (r *Runner) Examine(ctx context.Context, list checklist.List, base checklist.Base) {
	launches, ok := workercheck.Launches(list, r.cfg.Runner, base)
	if !ok {
		return
	}
	r.examineCluster(ctx, list, base.Recipes)
	if slices.ContainsFunc(launches, func(l workercheck.Launch) bool { return l.Contained }) {
		if engine, err := container.Choose(r.cfg.Runner.Containers.Engine, container.InAllocation); err != nil {
			list.Warn("containers", "neither enroot nor apptainer is installed here, so what the nodes have is unknown",
				"set runner.containers.engine to pyxis, apptainer or none")
		} else {
			list.Pass("containers", "%s; only a job can show that the nodes have it", engine)
		}
	}
	workercheck.Programs(list, base, launches, func(name string) checklist.Check {
		return checklist.Doubt("", name+" is not found on this host", "make sure that the nodes have it on PATH")
	})
}

func gpusOf(r tuner.Recipe) int {
	most := 1
	for _, p := range r.Points {
		most = max(most, p.GPUs())
	}
	return most
}

func (r *Runner) examineCluster(ctx context.Context, list checklist.List, recipes []tuner.Recipe) {
	const name = "Slurm"
	missing := slices.DeleteFunc([]string{"sbatch", "squeue", "sinfo", "scancel"}, process.Installed)
	if len(missing) > 0 {
		list.Refuse(name, "PATH lacks "+strings.Join(missing, ", "),
			"run Nightjar on a login node, with Slurm's commands on PATH")
		return
	}
	var largest tuner.Recipe
	if len(recipes) > 0 {
		largest = slices.MaxFunc(recipes, func(a, b tuner.Recipe) int { return cmp.Compare(gpusOf(a), gpusOf(b)) })
	}
	size := report.Count(max(gpusOf(largest), r.cfg.Runner.Slurm.GPUs), "GPU")
	err := checklist.Within(ctx, func(ctx context.Context) error { return r.rehearse(ctx, largest) })
	if err != nil {
		list.Fail(name, fmt.Errorf("a job of %s is refused: %w", size, err),
			"compare runner.slurm's partition, account, qos and gres with what sinfo shows, and check that scontrol ping answers")
		return
	}
	list.Pass(name, "it would take a job of %s; its nodes must see the state folder and %s",
		size, cmp.Or(r.cfg.Runner.Slurm.Worker, "this program"))
}

// rehearse asks Slurm whether it would take a round of a recipe, with the
// partition, account and resources of the settings. It submits nothing.
func (r *Runner) rehearse(ctx context.Context, recipe tuner.Recipe) error {
	p, err := r.partition(ctx)
	if err != nil {
		return err
	}
	spec := r.spec(tuner.Job{Key: "rehearsal", Recipe: recipe, Launches: make([]tuner.Launch, 2)})
	args := request(r.cfg.Runner.Slurm, jobdir.Dir(os.TempDir()), spec, p)
	_, err = r.slurm(ctx, "sbatch", append(args, "--test-only", "--wrap=true")...)
	return err
}

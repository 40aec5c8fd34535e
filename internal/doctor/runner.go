package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nightjar/agent"
	"nightjar/internal/recipes/inferencex"
	"nightjar/internal/report"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

func (e *exam) runner(ctx context.Context, parts agent.Parts, b base) {
	kind := e.Config.Runner.Kind
	if actions, ok := parts.Runner.(diagnoser); ok {
		if b.tree == nil {
			e.skip("Actions workflow", "it is read from the repository")
		} else {
			e.diagnose(ctx, actions)
		}
		return
	}
	if b.tree != nil && inferencex.Is(b.tree) {
		e.refuse("runner", fmt.Sprintf("the %s runner cannot launch InferenceX's recipes", kind), "set runner.kind to actions and forge.kind to github")
		return
	}
	launches := e.launches(b)
	if cluster, ok := parts.Runner.(rehearser); ok {
		e.slurm(ctx, cluster, b.recipes)
	} else {
		e.gpus(ctx, launches)
		e.hooks()
	}
	e.containers(ctx, launches)
	e.commands(b, launches)
}

// rehearser is the Slurm runner.
type rehearser interface {
	Rehearse(context.Context, tuner.Recipe) error
}

func gpusOf(r tuner.Recipe) int {
	most := 1
	for _, p := range r.Points {
		most = max(most, p.GPUs())
	}
	return most
}

func (e *exam) slurm(ctx context.Context, cluster rehearser, recipes []tuner.Recipe) {
	const name = "Slurm"
	if missing := slices.DeleteFunc([]string{"sbatch", "squeue", "sinfo", "scancel"}, process.Installed); len(missing) > 0 {
		e.refuse(name, "PATH lacks "+strings.Join(missing, ", "), "run Nightjar on a login node, with Slurm's commands on PATH")
		return
	}
	var largest tuner.Recipe
	if len(recipes) > 0 {
		largest = slices.MaxFunc(recipes, func(a, b tuner.Recipe) int { return cmp.Compare(gpusOf(a), gpusOf(b)) })
	}
	size := report.Count(max(gpusOf(largest), e.Config.Runner.Slurm.GPUs), "GPU")
	if err := within(ctx, func(ctx context.Context) error { return cluster.Rehearse(ctx, largest) }); err != nil {
		e.fail(name, fmt.Errorf("a job of %s is refused: %w", size, err), "compare runner.slurm's partition, account, qos and gres with what sinfo shows, and check that scontrol ping answers")
		return
	}
	e.pass(name, "it would take a job of %s; its nodes must see the state folder and %s", size, cmp.Or(e.Config.Runner.Slurm.Worker, "this program"))
}

func (e *exam) gpus(ctx context.Context, launches []launch) {
	const name = "GPUs"
	cfg := e.Config.Runner.GPUs
	vendor := gpu.Detect(cfg.Vendor)
	var found []gpu.GPU
	err := within(ctx, func(ctx context.Context) (err error) {
		found, err = gpu.List(ctx, vendor)
		return err
	})
	// A script may measure on another machine, and llama.cpp runs on CPUs.
	needed := slices.ContainsFunc(launches, func(l launch) bool {
		return l.Serve != "" && l.Engine != engines.LlamaCpp && l.Engine != engines.Other
	})
	switch guessed := cfg.Vendor == policies.AnyVendor && len(cfg.Devices) == 0; {
	case err != nil && !guessed:
		e.fail(name, err, "install or mend the driver and its tool, or correct runner.gpus.vendor")
	case len(found) > 0:
		e.devices(found, launches)
	case guessed && needed:
		e.warn(name, "neither nvidia-smi nor amd-smi shows a GPU here", "run Nightjar on the GPU machine or set runner.kind; if benchmarks need no GPU here, set runner.gpus.vendor to none")
	default:
		e.pass(name, "none is asked for, so jobs run on this machine as it is")
	}
	if len(found) > 0 || len(cfg.Devices) > 0 {
		if err := creatable(cfg.LockDir); err != nil {
			e.fail("GPU locks", err, "set runner.gpus.lock_dir to a local folder that every Nightjar of this machine can write")
		}
	}
}

func (e *exam) devices(found []gpu.GPU, launches []launch) {
	const name = "GPUs"
	cfg := e.Config.Runner.GPUs
	usable := cmp.Or(len(cfg.Devices), len(found))
	for _, device := range cfg.Devices {
		if !strings.HasPrefix(device, "MIG-") && !slices.ContainsFunc(found, func(g gpu.GPU) bool { return g.Is(device) }) {
			e.refuse(name, fmt.Sprintf("device %s is none of this machine's %s", device, report.Count(len(found), "GPU")), "correct runner.gpus.devices")
			return
		}
	}
	var large, busy []string
	for _, l := range launches {
		if l.GPUs > usable && (l.Serve != "" || len(cfg.Devices) > 0) {
			large = append(large, string(l.Key))
		}
	}
	for _, g := range found {
		if who := g.Busy(cfg.IdleMiB); who != "" && (len(cfg.Devices) == 0 || slices.ContainsFunc(cfg.Devices, g.Is)) {
			busy = append(busy, who)
		}
	}
	switch {
	case len(large) > 0:
		e.refuse(name, fmt.Sprintf("jobs may use %s, too few for %s", report.Count(usable, "GPU"), some(large)), "list more in runner.gpus.devices, or list those keys in recipes.exclude")
	case len(busy) > 0 && e.Config.Runner.Hooks.Drain == "":
		e.warn(name, some(busy), "unless that is a job of Nightjar's, free it by night with runner.hooks.drain, or list other GPUs in runner.gpus.devices")
	default:
		e.pass(name, "jobs may use %d of %d, and %d of those are busy now", usable, len(found), len(busy))
	}
}

// creatable checks that a folder can be written, or made.
func creatable(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return creatable(filepath.Dir(dir))
	}
	if err := unix.Access(dir+"/.", unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

func (e *exam) containers(ctx context.Context, launches []launch) {
	const name = "containers"
	cfg := e.Config.Runner
	launches = slices.DeleteFunc(slices.Clone(launches), func(l launch) bool { return !l.contained })
	if len(launches) == 0 {
		return
	}
	engine, err := container.Choose(cfg.Containers.Engine, cfg.Kind)
	switch {
	case cfg.Kind == policies.SlurmRunner && err != nil:
		e.warn(name, "neither enroot nor apptainer is installed here, so what the nodes have is unknown", "set runner.containers.engine to pyxis, apptainer or none")
		return
	case cfg.Kind == policies.SlurmRunner:
		e.pass(name, "%s; only a job can show that the nodes have it", engine)
		return
	case err != nil:
		e.add(worded(name, err.Error(), "install docker, podman or apptainer"))
		return
	}
	question := "version" // docker's asks the daemon too
	if engine == policies.Podman {
		question = "info"
	}
	if _, err := process.Output(ctx, patience, nil, string(engine), question); err != nil {
		e.fail(name, err, fmt.Sprintf("install and start %s and let this user use it, or set runner.containers.engine", engine))
		return
	}
	e.pass(name, "%s answers", engine)
	e.mounts(launches)
}

func (e *exam) mounts(launches []launch) {
	var shown []string
	for _, m := range e.Config.Runner.Containers.Mounts {
		_, inside, _ := m.Parts()
		if _, err := os.Stat(container.HostPath(m)); err != nil {
			e.fail("mount "+string(m), err, "make that folder, or correct runner.containers.mounts")
		}
		shown = append(shown, inside)
	}
	for _, l := range launches {
		if filepath.IsAbs(l.Model) && !slices.ContainsFunc(shown, func(dir string) bool {
			return strings.HasPrefix(l.Model+"/", strings.TrimSuffix(dir, "/")+"/")
		}) {
			e.warn("recipe "+string(l.Key), "no mount shows its model "+l.Model+" in the container", "unless the image holds the model, add its folder to runner.containers.mounts")
		}
	}
}

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nightjar/internal/checklist"
	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/report"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/gpu"
	"nightjar/internal/runners/process"
	"nightjar/internal/runners/workercheck"
	"nightjar/policies"
	"nightjar/policies/engines"
)

// Examine tests the GPUs, the hooks, the container engine and the recipes' programs.
func (r *Runner) Examine(ctx context.Context, checks checklist.List, base checklist.Base) {
	launches, ok := workercheck.Launches(checks, r.cfg.Runner, base)
	if !ok {
		return
	}
	e := exam{checks, r.cfg.Runner}
	e.gpus(ctx, launches)
	e.hooks()
	e.containers(ctx, launches)
	workercheck.Programs(checks, base, launches, func(name string) checklist.Check {
		const remedy = "install it and put it on PATH, or give the recipe an image that holds it"
		return checklist.Refusal("", name+" is not found", remedy)
	})
}

type exam struct {
	checklist.List
	cfg policies.Runner
}

func (e exam) gpus(ctx context.Context, launches []workercheck.Launch) {
	const name = "GPUs"
	cfg := e.cfg.GPUs
	var found []gpu.GPU
	err := checklist.Within(ctx, func(ctx context.Context) (err error) {
		_, found, err = gpu.Find(ctx, cfg)
		return err
	})
	// A script may measure on another machine, and llama.cpp runs on CPUs.
	needed := slices.ContainsFunc(launches, func(l workercheck.Launch) bool {
		return l.Serve != "" && l.Engine != engines.LlamaCpp && l.Engine != engines.Other
	})
	switch guessed := cfg.Vendor == policies.AnyVendor && len(cfg.Devices) == 0; {
	case err != nil:
		e.Fail(name, err, "install or mend the driver and its tool, or correct runner.gpus.vendor")
	case len(found) > 0:
		e.devices(found, launches)
	case guessed && needed:
		e.Warn(name, "neither nvidia-smi nor amd-smi shows a GPU here",
			"run Nightjar on the GPU machine or set runner.kind; if benchmarks need no GPU here, set runner.gpus.vendor to none")
	default:
		e.Pass(name, "none is asked for, so jobs run on this machine as it is")
	}
	if len(found) > 0 || len(cfg.Devices) > 0 {
		if err := creatable(cfg.LockDir); err != nil {
			e.Fail("GPU locks", err,
				"set runner.gpus.lock_dir to a local folder that every Nightjar of this machine can write")
		}
	}
}

func (e exam) devices(found []gpu.GPU, launches []workercheck.Launch) {
	const name = "GPUs"
	cfg := e.cfg.GPUs
	usable := cmp.Or(len(cfg.Devices), len(found))
	for _, device := range cfg.Devices {
		if !gpu.IsMIG(device) && !slices.ContainsFunc(found, func(g gpu.GPU) bool { return g.Is(device) }) {
			e.Refuse(name, fmt.Sprintf("device %s is none of this machine's %s", device, report.Count(len(found), "GPU")),
				"correct runner.gpus.devices")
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
		e.Refuse(name, fmt.Sprintf("jobs may use %s, too few for %s", report.Count(usable, "GPU"), checklist.Some(large)),
			"list more in runner.gpus.devices, or list those keys in recipes.exclude")
	case len(busy) > 0 && e.cfg.Hooks.Drain == "":
		e.Warn(name, checklist.Some(busy),
			"unless that is a job of Nightjar's, free it by night with runner.hooks.drain, or list other GPUs in runner.gpus.devices")
	default:
		e.Pass(name, "jobs may use %d of %d, and %d of those are busy now", usable, len(found), len(busy))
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

func (e exam) containers(ctx context.Context, launches []workercheck.Launch) {
	const name = "containers"
	launches = list.Filter(launches, func(l workercheck.Launch) bool { return l.Contained })
	if len(launches) == 0 {
		return
	}
	engine, err := container.Choose(e.cfg.Containers.Engine, container.OnHost)
	if err != nil {
		e.Add(checklist.Worded(name, err.Error(), "install docker, podman or apptainer"))
		return
	}
	question := "version" // docker's asks the daemon too
	if engine == policies.Podman {
		question = "info"
	}
	if _, err := process.Output(ctx, checklist.Patience, nil, string(engine), question); err != nil {
		e.Fail(name, err,
			fmt.Sprintf("install and start %s and let this user use it, or set runner.containers.engine", engine))
		return
	}
	e.Pass(name, "%s answers", engine)
	e.mounts(launches)
}

func (e exam) mounts(launches []workercheck.Launch) {
	var shown []string
	for _, m := range e.cfg.Containers.Mounts {
		_, inside, _ := m.Parts()
		if _, err := os.Stat(container.HostPath(m)); err != nil {
			e.Fail("mount "+string(m), err, "make that folder, or correct runner.containers.mounts")
		}
		shown = append(shown, inside)
	}
	for _, l := range launches {
		if filepath.IsAbs(l.Model) && !slices.ContainsFunc(shown, func(dir string) bool {
			return strings.HasPrefix(l.Model+"/", strings.TrimSuffix(dir, "/")+"/")
		}) {
			e.Warn("recipe "+string(l.Key), "no mount shows its model "+l.Model+" in the container",
				"unless the image holds the model, add its folder to runner.containers.mounts")
		}
	}
}

// hooks checks what can be checked without taking GPUs from their day job.
func (e exam) hooks() {
	hooks := e.cfg.Hooks
	for _, hook := range [][2]string{{"drain", hooks.Drain}, {"restore", hooks.Restore}} {
		key, line := hook[0], hook[1]
		if line == "" {
			continue
		}
		_, err := deploy.ParseShell(line)
		if err == nil {
			_, err = os.Stat(hooks.Dir)
		}
		if name := workercheck.Program(line); err == nil && name != "" {
			if strings.Contains(name, "/") && !filepath.IsAbs(name) {
				name = filepath.Join(hooks.Dir, name)
			}
			_, err = exec.LookPath(name)
		}
		if err != nil {
			e.Fail(key+" hook", err, fmt.Sprintf("correct runner.hooks.%s or runner.hooks.dir", key))
		} else {
			e.Pass(key+" hook", "it is well formed, and was not run")
		}
	}
	if hooks.Drain != "" && hooks.Restore == "" {
		e.Warn("restore hook", "there is none, so nothing undoes the drain hook", "set runner.hooks.restore")
	}
}

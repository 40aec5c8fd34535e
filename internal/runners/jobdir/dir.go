// Package jobdir is the folder through which a runner and its worker talk.
// Every file in it is written whole or not at all, so either side may die at
// any instant.
//
//	job.json        what to run
//	checkouts/      the arms' files, until the job ends
//	bin/            wrappers of docker and podman
//	lock            held for as long as the worker lives
//	claimed         made by the worker, and touched as its heartbeat
//	held.json       which GPUs the job has, and since when
//	launch-N.json   a launch's results so far
//	launch-N.log    its output
//	limit.json      the GPU time that it may have, if that has changed
//	cancel          asks the worker to stop
//	end.json        the final status
package jobdir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"

	"nightjar/internal/atomicfile"
	"nightjar/internal/bug"
	"nightjar/internal/git"
	"nightjar/internal/redact"
	"nightjar/internal/runners/container"
	"nightjar/internal/runners/process"
	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// Dir is the absolute path of one job's folder.
type Dir string

var validKey = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,199}$`)

// Of returns the folder of a job.
func Of(jobsDir string, key tuner.JobKey) (Dir, error) {
	if !validKey.MatchString(string(key)) {
		return "", fmt.Errorf("%q is not a job key", key)
	}
	path, err := filepath.Abs(filepath.Join(jobsDir, string(key)))
	return Dir(path), err
}

// Path returns the path of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Jobs returns the folder that holds this job and its siblings.
func (d Dir) Jobs() string { return filepath.Dir(string(d)) }

// Host is what a runner tells its worker about the place where it runs.
type Host struct {
	// Allocated says that a scheduler has given the job its GPUs, and knows whether
	// it lives. Otherwise the worker claims the GPUs, and holds the folder's lock.
	Allocated bool
	// WholeNode says that it has given every GPU of the node, however few were asked for.
	WholeNode bool `json:",omitempty"`
	// Engines are the container engines to look for if the settings name none.
	Engines []policies.ContainerEngine
	// InImage says that the worker itself runs in its launch's image.
	InImage bool
}

// Spec is a job, with the settings that were in force when it started.
type Spec struct {
	Job        tuner.Job
	Mark       process.Mark
	Host       Host
	Count      int // the GPUs that it asks for
	Timeouts   policies.Timeouts
	ReadyPath  string
	GPUs       policies.GPUs
	Hooks      policies.Hooks
	Containers policies.Containers

	Compilations engines.Compilations // log lines that spoil a measurement
	Recipes      map[string]Recipe    // by Side; the worker reads any other from its checkout
}

// NewSpec returns the spec of a job that is about to start.
func NewSpec(host Host, config policies.Config, job tuner.Job) Spec {
	known, err := engines.Load(config.Tuning)
	if err != nil { // the files have broken since they were checked at the start
		known = engines.Builtin()
	}
	cfg := config.Runner
	count := 1
	for _, launch := range job.Launches {
		points := launch.Points
		if len(points) == 0 {
			points = job.Recipe.Points
		}
		for _, p := range points {
			count = max(count, p.GPUs(), job.RecipeOf(launch).Devices)
		}
	}
	return Spec{
		Job: job, Mark: process.NewMark(), Host: host, Count: count,
		Timeouts: cfg.Timeouts, ReadyPath: cfg.ReadyPath, GPUs: cfg.GPUs, Hooks: cfg.Hooks, Containers: cfg.Containers,
		Compilations: known.Compilations,
	}
}

// Spec reads the job's spec.
func (d Dir) Spec() (Spec, error) {
	saved, err := Read[struct {
		Spec
		Runner string // in place of Host, in a job that was queued before an upgrade
	}](d.Path("job.json"))
	switch saved.Runner {
	case "local":
		saved.Host = Host{Engines: container.OnHost}
	case "slurm":
		saved.Host = Host{Allocated: true, Engines: container.InAllocation}
	}
	return saved.Spec, err
}

// Checkout returns where a launch's files are. Arms never share them, even at
// one commit, so that neither profits from what the other left there.
func (d Dir) Checkout(l tuner.Launch) string {
	return filepath.Join(d.Path("checkouts"), Side(l))
}

// Prepare writes what a worker needs, and may be repeated. The checkouts are
// made here, while no GPU is waiting.
func (d Dir) Prepare(ctx context.Context, clone *git.Clone, spec Spec) error {
	if err := os.RemoveAll(d.Path(string(Cancelled))); err != nil {
		return err
	}
	// The spec is written last, so the checkouts that an earlier one names are whole.
	made := map[string]bool{}
	earlier, _ := d.Spec()
	for _, launch := range earlier.Job.Launches {
		made[d.Checkout(launch)] = true
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for _, launch := range spec.Job.Launches {
		if dir := d.Checkout(launch); !made[dir] {
			made[dir] = true
			export := func() error { return clone.Export(ctx, launch.Commit, dir) }
			group.Go(func() error { return bug.Catch(export) })
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("checking out job %s: %w", spec.Job.Key, err)
	}
	// The worker takes the recipe's credentials from the checkouts, which go when the job ends.
	var err error
	if spec.Job, err = redact.Value(spec.Job); err != nil {
		return err
	}
	return Write(d.Path("job.json"), spec)
}

// Flag is a fact about a job, kept as an empty file.
type Flag string

// The flags.
const (
	Submitted Flag = "submitted" // the runner has handed the job over
	Claimed   Flag = "claimed"   // a worker has taken it, and no other will
	Cancelled Flag = "cancel"
)

// Raise records a flag, and reports whether it is new.
func (d Dir) Raise(f Flag) (bool, error) {
	file, err := os.OpenFile(d.Path(string(f)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, file.Close()
}

// Raised returns when a flag was raised, or the zero time.
func (d Dir) Raised(f Flag) time.Time {
	info, err := os.Stat(d.Path(string(f)))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Has reports whether a flag is raised.
func (d Dir) Has(f Flag) bool { return !d.Raised(f).IsZero() }

// Write replaces a file with a value's JSON, atomically. It does not sync: a
// file that a power cut tears reads as missing, and its work is done again.
func Write[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.WriteUnsynced(path, data)
}

// Read reads what Write wrote. A torn file is fs.ErrNotExist.
func Read[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(data, &value)
	if _, torn := errors.AsType[*json.SyntaxError](err); torn {
		err = fs.ErrNotExist
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// Remove deletes the folder. It is first moved aside, so that a crash cannot
// leave half a job that looks like one to resume.
func (d Dir) Remove() error {
	aside := filepath.Join(d.Jobs(), ".removing-"+filepath.Base(string(d)))
	if err := removeTree(aside); err != nil {
		return err
	}
	if err := os.Rename(string(d), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return removeTree(aside)
}

// removeTree also removes the read-only folders that package caches make.
func removeTree(root string) error {
	if os.RemoveAll(root) == nil {
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, e fs.DirEntry, _ error) error {
		if e != nil && e.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what remains
		}
		return nil
	})
	return os.RemoveAll(root)
}

package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"nightjar/internal/runners/process"
	"nightjar/policies"
)

// Pull fetches an image that a managed engine lacks.
func (e Engine) Pull(ctx context.Context, image string, timeout time.Duration) error {
	if _, err := process.Output(ctx, time.Minute, nil, string(e.Engine), "image", "inspect", "--", e.reference(image)); err == nil {
		return nil
	}
	if _, err := process.Output(ctx, timeout, nil, string(e.Engine), "pull", "--quiet", "--", e.reference(image)); err != nil {
		return fmt.Errorf("cannot pull %s: %w", image, err)
	}
	return nil
}

func (e Engine) list(ctx context.Context) (ids []string, err error) {
	out, err := process.Output(ctx, time.Minute, nil, string(e.Engine),
		"ps", "--all", "--quiet", "--filter", "label="+label+"="+e.Job.String())
	if err == nil && e.composedIn != "" {
		ids, err = e.composed(ctx)
	}
	return append(ids, strings.Fields(out)...), err
}

// Stop gives the job's containers a time to end in order. Remove deals with whatever that leaves.
func (e Engine) Stop(ctx context.Context, grace time.Duration) {
	if ids, _ := e.list(ctx); len(ids) > 0 {
		seconds := fmt.Sprint(int64((grace + time.Second - 1) / time.Second))
		words := append([]string{"stop", "-t", seconds}, ids...)
		_, _ = process.Output(ctx, grace+time.Minute, nil, string(e.Engine), words...)
	}
}

// Remove removes the job's containers from a managed engine, and reports
// whether there was any.
func (e Engine) Remove(ctx context.Context) (found bool, err error) {
	// Removal fails while --rm is at work on the same container, so only an
	// empty list counts as success.
	for try := 1; ; try++ {
		ids, listErr := e.list(ctx)
		if listErr != nil || len(ids) == 0 {
			return found, listErr
		}
		if try > 10 {
			return true, errors.Join(fmt.Errorf("container %s cannot be removed", ids[0]), err)
		}
		found = true
		if _, err = process.Output(ctx, 2*time.Minute, nil, string(e.Engine), append([]string{"rm", "--force"}, ids...)...); err != nil {
			_ = process.Pause(ctx, time.Duration(try)*100*time.Millisecond) // the next listing notices an ended context
		}
	}
}

var taskStep = regexp.MustCompile(`(?m)^\d+\.\d+$`) // not the batch script itself

// AwaitSteps waits until Slurm has ended the job steps that Pyxis ran. They
// are not the worker's descendants, and srun exits before they do.
func AwaitSteps(ctx context.Context) error {
	const patience = 5 * time.Minute
	for start := time.Now(); ; {
		out, err := process.Output(ctx, time.Minute, nil, "squeue", "--noheader", "--steps", "--jobs="+os.Getenv("SLURM_JOB_ID"), "--format=%i")
		if err == nil && !taskStep.MatchString(out) {
			return nil
		}
		if time.Since(start) > patience {
			return errors.Join(fmt.Errorf("a job step has not ended within %s", patience), err)
		}
		if err := process.Pause(ctx, 100*time.Millisecond+time.Since(start)/4); err != nil {
			return err
		}
	}
}

// pyxisFailure matches the plug-in's failures before the server runs, and not those of its clearing up.
// The first message is gone from release 0.24.
var pyxisFailure = regexp.MustCompile(`pyxis: (couldn't start container|container start (failed|error)|` +
	`failed to (import docker image|create container filesystem|start container))|` +
	`spank_pyxis\.so: task_init\(\) failed|unrecognized option '--container-image`)

// Refused reports whether an exit is the engine's own failure to run a
// container, not the server's. Pyxis and Apptainer have no status for that.
func (e Engine) Refused(status int, log string) bool {
	switch e.Engine {
	case policies.Pyxis:
		return pyxisFailure.MatchString(log)
	case policies.Apptainer:
		return status == 255 && strings.Contains(log, "FATAL: ")
	default:
		return status == 125
	}
}

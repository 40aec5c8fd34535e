package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"nightjar/internal/runners/gpu"
	"nightjar/policies"
)

// noteHardware records the launch's GPUs, and refuses a kind other than the recipe's.
func (l *launch) noteHardware(ctx context.Context) error {
	hardware, err := l.gpus.Describe(ctx)
	if err != nil {
		l.warn("the GPUs' model is unknown: " + err.Error())
	}
	l.result.Hardware = hardware
	if hardware.Contradicts(l.Job.Recipe.Hardware) {
		return fmt.Errorf("the recipe is for %s, but the job was given %s; run it on that kind, or mend its hardware",
			l.Job.Recipe.Hardware, hardware.Model)
	}
	return nil
}

// findAllocated finds the GPUs that a scheduler has given the job. Its node or image may lack their tool.
func (w *worker) findAllocated(ctx context.Context) error {
	vendor, gpus, err := gpu.Find(ctx, policies.GPUs{Vendor: w.GPUs.Vendor})
	w.gpus.Vendor = vendor
	if errors.Is(err, exec.ErrNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot tell whether the job's GPUs are free: %w", err)
	}
	w.watched = gpu.Set{Vendor: vendor, Devices: gpu.Allocated(vendor, gpus, os.LookupEnv)}
	return nil
}

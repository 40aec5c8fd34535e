package worker

import (
	"context"
	"fmt"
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

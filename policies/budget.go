package policies

import "time"

// Budget bounds what a night, and an attempt over all its nights, may spend.
type Budget struct {
	GPUHours        GPUHours      `yaml:"gpu_hours"`
	Wall            time.Duration `yaml:"wall"`
	Measurements    int           `yaml:"measurements"`
	AttemptGPUHours GPUHours      `yaml:"attempt_gpu_hours"`
}

func defaultBudget() Budget {
	return Budget{GPUHours: 200, Wall: 8 * time.Hour, Measurements: 2000, AttemptGPUHours: 600}
}

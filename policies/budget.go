package policies

import (
	"math"
	"strconv"
	"time"

	"nightjar/internal/input"
)

// Budget bounds what a night, and an attempt over all its nights, may spend.
type Budget struct {
	GPUHours        GPUHours      `yaml:"gpu_hours" doc:"Allocated GPU-hours per night."`
	Wall            time.Duration `yaml:"wall" doc:"How long a night may go on starting work."`
	Measurements    int           `yaml:"measurements" doc:"Measurements per night, each one point of one arm."`
	AttemptGPUHours GPUHours      `yaml:"attempt_gpu_hours" doc:"Allocated GPU-hours per attempt, over all its nights."`
	Price           Price         `yaml:"price_per_gpu_hour" doc:"What a GPU-hour costs, in any currency. If set, reports give the cost of a million tokens."`
}

// Price is what a GPU-hour costs.
type Price float64

// PerMillion spells the cost of a million tokens from a GPU that makes so many a second, to three digits.
func (p Price) PerMillion(tokens float64) string {
	if tokens <= 0 {
		return "–"
	}
	cost := float64(p) / (3600 * tokens) * 1e6
	return strconv.FormatFloat(cost, 'f', max(2-int(math.Floor(math.Log10(cost))), 0), 64)
}

func defaultBudget() Budget {
	return Budget{GPUHours: 200, Wall: 8 * time.Hour, Measurements: 2000, AttemptGPUHours: 600}
}

// Validate refuses a zero, which some would read as "no limit" and others as
// "nothing".
func (b Budget) Validate() error {
	const problem = "0 would let nothing run; write the most that may be spent, or stop nights with nightjar pause"
	switch {
	case b.GPUHours <= 0:
		return input.FieldError{Key: "gpu_hours", Problem: problem}
	case b.Wall <= 0:
		return input.FieldError{Key: "wall", Problem: problem}
	case b.Measurements <= 0:
		return input.FieldError{Key: "measurements", Problem: problem}
	case b.Price < 0:
		return input.FieldError{Key: "price_per_gpu_hour", Problem: "a price is not negative; write a number such as 2.5"}
	case b.AttemptGPUHours <= 0:
		return input.FieldError{Key: "attempt_gpu_hours", Problem: problem}
	}
	return nil
}

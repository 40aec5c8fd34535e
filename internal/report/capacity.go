package report

import (
	"fmt"

	"nightjar/policies"
	"nightjar/tuner"
)

// capacities says what each arm's capacity is, and between which loads it lies.
func capacities(j *tuner.Judgement) (notes []string) {
	if j.Objective != policies.Capacity {
		return nil
	}
	for _, r := range j.Points {
		if r.Gain != nil {
			notes = append(notes, fmt.Sprintf("Capacity on %s: the control's is %s; the candidate's is %s.",
				r.Point.Workload(), capacityOf(r.Point, r.Control), capacityOf(r.Point, r.Candidate)))
		}
	}
	return append(notes, "Each row shows its workload's lightest load, and the gain in that workload's capacity.")
}

func capacityOf(p tuner.Point, m tuner.Metrics) string {
	unit := "users"
	if p.Rate > 0 {
		unit = "requests/s"
	}
	failing, bracketed := m[policies.FailingLoad]
	if !bracketed {
		return fmt.Sprintf("at least %s output tok/s/GPU, a lower bound, since no load up to %g %s broke a limit",
			Figure(m[policies.Capacity]), m[policies.PassingLoad], unit)
	}
	return fmt.Sprintf("%s output tok/s/GPU, between %g and %g %s", Figure(m[policies.Capacity]), m[policies.PassingLoad], failing, unit)
}

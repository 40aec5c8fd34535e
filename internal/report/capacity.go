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
			notes = append(notes, fmt.Sprintf("On %s, the control's is %s; the candidate's is %s.",
				r.Point.Workload(), capacityOf(r.Point, r.Control), capacityOf(r.Point, r.Candidate)))
		}
	}
	return notes
}

func capacityOf(p tuner.Point, m tuner.Metrics) string {
	unit := "users"
	if p.Rate > 0 {
		unit = "requests/s"
	}
	failing, bracketed := m[policies.FailingLoad]
	if !bracketed {
		return fmt.Sprintf("at least %s output tok/s/GPU, a lower bound, since no load up to %s %s broke a limit",
			Figure(m[policies.Capacity]), exactly(m[policies.PassingLoad]), unit)
	}
	return fmt.Sprintf("%s output tok/s/GPU, between %s and %s %s",
		Figure(m[policies.Capacity]), exactly(m[policies.PassingLoad]), exactly(failing), unit)
}

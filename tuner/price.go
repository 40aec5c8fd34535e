package tuner

import (
	"fmt"

	"nightjar/policies"
)

// outputPerGPU returns the output tokens a second that a GPU's price buys, or 0 if that is unknown: the
// capacity if that is the objective, and else the throughput. Prefill GPUs must be paid for too.
func (ms Metrics) outputPerGPU(p Point, objective policies.Metric) float64 {
	output := ms[policies.Throughput]
	if objective == policies.Capacity {
		output = ms[policies.Capacity]
	}
	if p.Disaggregated() {
		output *= float64(p.Decode.GPUs()) / float64(p.GPUs())
	}
	return output
}

// Prices gives each arm's cost of a million output tokens, at each workload's capacity or else at its best point.
func (j Judgement) Prices(price policies.Price) (notes []string) {
	if price == 0 {
		return nil
	}
	var workloads []string
	control, candidate := map[string]float64{}, map[string]float64{}
	for _, r := range j.Points {
		name := r.Point.Workload()
		if _, seen := candidate[name]; !seen {
			workloads = append(workloads, name)
		}
		control[name] = max(control[name], r.Control.outputPerGPU(r.Point, j.Objective))
		partner := r.Point
		if r.Partner != nil {
			partner = *r.Partner
		}
		candidate[name] = max(candidate[name], r.Candidate.outputPerGPU(partner, j.Objective))
	}
	where := "best point"
	if j.Objective == policies.Capacity {
		where = "capacity"
	}
	for _, name := range workloads {
		if candidate[name] > 0 {
			notes = append(notes, fmt.Sprintf("A million output tokens of %s cost %s → %s, at each arm's %s and %g a GPU-hour.",
				name, price.PerMillion(control[name]), price.PerMillion(candidate[name]), where, price))
		}
	}
	return notes
}

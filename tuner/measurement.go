package tuner

import (
	"time"

	"nightjar/policies"
)

// Metrics are the figures of one measurement, in the units that
// policies.Metric states, and the counts of its work.
// One that was not measured is absent, never zero,
// and every value is finite.
type Metrics map[policies.Metric]float64

// Failed reports whether there is no rate or latency, but counts at most.
func (ms Metrics) Failed() bool {
	for m := range ms {
		if m.IsPerformance() {
			return false
		}
	}
	return true
}

func (ms Metrics) usable() bool { return !ms.Failed() && !ms.idle() }

// Measurement is one point of one arm, once.
type Measurement struct {
	Point   Point         `json:"point"`
	Metrics Metrics       `json:"metrics"`
	Took    time.Duration `json:"took,omitempty"` // how long the point held its GPUs
}

// Score is the result of an accuracy evaluation.
type Score struct {
	Task   string  `json:"task"`
	Value  float64 `json:"value"`           // from 0 to 1
	StdErr float64 `json:"stderr"`          // 0 if not reported
	Point  PointID `json:"point,omitempty"` // where it was evaluated, if that is known
	// Metric tells a task's scores apart, in the harness's words, such as "exact_match,strict-match".
	Metric string `json:"metric,omitempty"`
	// Percent is set if the harness wrote the task on a scale of 100.
	Percent bool `json:"percent,omitempty"`
}

// Official is what has been published for one recipe.
type Official struct {
	Source   string        `json:"source"` // where it came from, for a reader
	Rows     []OfficialRow `json:"rows"`
	Scores   []Score       `json:"scores,omitempty"`
	Evidence string        `json:"evidence,omitempty"` // the file that keeps the response
	Notes    []string      `json:"notes,omitempty"`    // why rows are missing or were left out
}

// OfficialRow is one published point. Fields that the source lacks are zero.
type OfficialRow struct {
	Point   Point     `json:"point"`
	Metrics Metrics   `json:"metrics"`
	Image   string    `json:"image,omitempty"`
	Date    time.Time `json:"date,omitzero"`
	Run     string    `json:"run,omitempty"` // the URL or name of the run that measured it
	// Launches counts, for a row of the ledger, the launches that bear its figures out.
	Launches int `json:"launches,omitempty"`
	// Ambiguous lists the recipe's points that the row could be, where it states
	// too little to tell which. Any other row has its point's full identity.
	Ambiguous []PointID `json:"ambiguous,omitempty"`
}

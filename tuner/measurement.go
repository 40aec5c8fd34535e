package tuner

import (
	"cmp"
	"math"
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

// Usable reports a measurement that has figures and produced tokens.
func (ms Metrics) Usable() bool { return !ms.Failed() && !ms.Idle() }

// Measurement is one point of one arm, once.
type Measurement struct {
	Point   Point         `json:"point"`
	Metrics Metrics       `json:"metrics"`
	Took    time.Duration `json:"took,omitempty"` // how long the point held its GPUs
	Length  Length        `json:"length,omitempty"`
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

// LedgerSource is the Source of rows that Nightjar measured itself.
const LedgerSource = "the ledger"

// IsLedger reports whether the rows are Nightjar's own, and so not official at all.
func (o Official) IsLedger() bool { return o.Source == LedgerSource }

// Name says what a control is checked against.
func (o Official) Name() string {
	if o.IsLedger() {
		return "Nightjar's own ledger"
	}
	return "the official results"
}

// RequestsPerSlot is how many times its concurrency a point usually sends.
const RequestsPerSlot = 10

// Reading returns a metric's value if it can be judged. Interactivity follows
// from TPOT where it is not stated.
func (ms Metrics) Reading(m policies.Metric) (float64, bool) {
	value, ok := ms[m]
	if !ok && m == policies.Interactivity {
		tpot := cmp.Or(ms[policies.Median.Of(policies.TPOT)], ms[policies.Mean.Of(policies.TPOT)])
		value = 1 / tpot
		ok = true
	}
	if m == policies.ErrorRate {
		return value, ok && value >= 0 && value <= 1
	}
	return value, ok && value > 0 && !math.IsInf(value, 0)
}

// Idle reports a measurement that produced no tokens, whatever its latencies say.
func (ms Metrics) Idle() bool {
	_, stated := ms[policies.Throughput]
	_, positive := ms.Reading(policies.Throughput)
	return stated && !positive
}

// Requests returns how many requests a measurement of p rests on.
func (ms Metrics) Requests(p Point) float64 {
	return cmp.Or(ms[policies.RequestsCompleted], RequestsPerSlot*float64(max(p.Conc, 1)))
}

package tuner

import "nightjar/policies"

// Cutoff says when a candidate's first launch has lost against the remembered
// control, so that the rest of its job is not worth running. judge.Cut applies it.
// It can end a trial, and never counts toward a pass.
type Cutoff struct {
	Metric policies.Metric  `json:"metric"`
	Marks  map[PointID]Mark `json:"marks"`
	// Ends are the points that must be measured first, since a change that
	// loses at one load may gain at another. Without them any loss is final.
	Ends []PointID `json:"ends,omitempty"`
	// Promise is the step at one point that keeps such a change going.
	Promise float64 `json:"promise"`
	// Least, if set, is the mean step that a whole launch must reach.
	Least *float64 `json:"least,omitempty"`
	// Recent says that the control ran within the last few hours.
	Recent bool `json:"recent,omitempty"`
}

// Mark is the remembered control at one point, on the axis of the metric.
type Mark struct {
	Level float64 `json:"level"`
	Lost  float64 `json:"lost"` // the step below which the point is clearly lost
}

package tuner

// Unpaired is a point that only one arm has. Its figures decide nothing.
type Unpaired struct {
	Point    Point    `json:"point"`
	Metrics  Metrics  `json:"metrics,omitempty"`
	Standing Standing `json:"standing,omitempty"` // of an added point
}

// Standing is where an added point lies among both arms' points of its
// workload, on the chart of throughput per GPU against interactivity.
type Standing string

// The standings.
const (
	OnFrontier Standing = "frontier"
	Dominated  Standing = "dominated"
	Unplaced   Standing = "unplaced" // it has no interactivity
	Unmeasured Standing = "unmeasured"
)

// Phrase words a standing for a reader.
func (s Standing) Phrase() string {
	switch s {
	case OnFrontier:
		return "on the frontier"
	case Dominated:
		return "behind the frontier"
	case Unplaced:
		return "with no latency to place it by"
	default:
		return "with no result"
	}
}

// Of returns one arm's point, with its rates as a result states them.
func (r PointResult) Of(arm Arm) Measurement {
	m := Measurement{Point: r.Point, Metrics: r.Control}
	if arm == Candidate {
		m.Metrics = r.Candidate
	}
	if r.Partner == nil {
		return m
	}
	if arm == Candidate {
		m.Point = *r.Partner
	}
	m.Metrics = m.Metrics.OverOwnGPUs(m.Point)
	return m
}

// Curve returns all of one arm's points that have figures, paired or not.
func (j Judgement) Curve(arm Arm) []Measurement {
	var curve []Measurement
	seen := map[PointID]bool{}
	add := func(m Measurement) {
		if !m.Metrics.Failed() && !seen[m.Point.ID()] {
			seen[m.Point.ID()] = true
			curve = append(curve, m)
		}
	}
	for _, r := range j.Points {
		add(r.Of(arm))
	}
	for _, u := range map[Arm][]Unpaired{Control: j.Lost, Candidate: j.Added}[arm] {
		add(Measurement{Point: u.Point, Metrics: u.Metrics})
	}
	return curve
}

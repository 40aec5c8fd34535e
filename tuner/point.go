package tuner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
)

// PointID identifies a point by what it means. Equal points have equal IDs,
// whichever file, row or image they come from.
type PointID string

// Point is a workload at one load on one topology. A zero field has its
// default, or is unknown in a result that does not state it.
type Point struct {
	ISL     int    `json:"isl,omitempty"`
	OSL     int    `json:"osl,omitempty"`
	Dataset string `json:"dataset,omitempty"` // a file of requests, or Agentic
	Shape   string `json:"shape,omitempty"`   // whatever else sets the traffic apart, such as a shared prefix

	Conc int     `json:"conc,omitempty"` // closed loop: requests in flight
	Rate float64 `json:"rate,omitempty"` // open loop: requests a second

	// Workers serve whole requests, or only prefill if Decode has any.
	Workers   Workers `json:"workers,omitzero"`
	Decode    Workers `json:"decode,omitzero"`
	MultiNode bool    `json:"multi_node,omitempty"`

	Speculation string `json:"speculation,omitempty"` // empty for none
	Offload     string `json:"offload,omitempty"`     // KV offloading; empty for none
}

// Agentic is the Dataset of points that replay agentic traces.
const Agentic = "agentic"

// Agentic reports whether any of the recipe's points replays agentic traces.
func (r Recipe) Agentic() bool {
	return slices.ContainsFunc(r.Points, func(p Point) bool { return p.Dataset == Agentic })
}

// Workers is a group of identical server instances. A recipe that states only
// a GPU count has that count as TP.
type Workers struct {
	Count       int  `json:"count,omitempty"`
	TP          int  `json:"tp,omitempty"`
	EP          int  `json:"ep,omitempty"`
	PP          int  `json:"pp,omitempty"`
	DCP         int  `json:"dcp,omitempty"`
	PCP         int  `json:"pcp,omitempty"`
	DPAttention bool `json:"dp_attention,omitempty"`
}

// GPUs counts the group's GPUs. Expert and decode-context parallelism add none.
func (w Workers) GPUs() int { return max(w.Count, 1) * w.TP * max(w.PP, 1) * max(w.PCP, 1) }

func (w Workers) name() string {
	var b strings.Builder
	if w.Count > 1 {
		fmt.Fprintf(&b, "%dx", w.Count)
	}
	fmt.Fprintf(&b, "tp%d", w.TP)
	for i, size := range []int{w.EP, w.PP, w.DCP, w.PCP} {
		if size > 1 {
			fmt.Fprintf(&b, "-%s%d", [...]string{"ep", "pp", "dcp", "pcp"}[i], size)
		}
	}
	if w.DPAttention {
		b.WriteString("-dpa")
	}
	return b.String()
}

// Disaggregated reports whether prefill and decode run on separate GPUs.
func (p Point) Disaggregated() bool { return p.Decode.TP > 0 }

// GPUs counts the GPUs that serve the point; 0 if its topology is unknown.
func (p Point) GPUs() int { return p.Workers.GPUs() + p.Decode.GPUs() }

// ID returns the point's identity, such as 8k1k/tp8-ep8/mtp/c64.
func (p Point) ID() PointID {
	parts := []string{p.Dataset}
	if p.Dataset == "" {
		parts[0] = lengths(p.ISL, p.OSL)
	} else if p.ISL != 0 || p.OSL != 0 {
		parts = append(parts, lengths(p.ISL, p.OSL))
	}
	add := func(when bool, part string) {
		if when {
			parts = append(parts, part)
		}
	}
	add(p.Shape != "", p.Shape)
	if p.Disaggregated() {
		parts = append(parts, p.Workers.name()+"+"+p.Decode.name())
	} else {
		add(p.Workers.TP > 0, p.Workers.name())
		add(p.MultiNode, "multinode")
	}
	add(p.Speculation != "", p.Speculation)
	add(p.Offload != "", "offload-"+p.Offload)
	add(p.Conc > 0 || p.Rate == 0, "c"+strconv.Itoa(p.Conc))
	add(p.Rate > 0, "r"+strconv.FormatFloat(p.Rate, 'g', -1, 64))
	return PointID(strings.Join(parts, "/"))
}

func lengths(isl, osl int) string {
	if isl > 0 && osl > 0 && isl%1024 == 0 && osl%1024 == 0 {
		return fmt.Sprintf("%dk%dk", isl/1024, osl/1024)
	}
	return fmt.Sprintf("%dx%d", isl, osl)
}

// ComparePoints orders points for reading: by workload, topology, then load.
func ComparePoints(a, b Point) int {
	x, y := a, b
	x.Conc, x.Rate = 0, 0
	y.Conc, y.Rate = 0, 0
	return cmp.Or(cmp.Compare(a.Dataset, b.Dataset), cmp.Compare(a.ISL, b.ISL), cmp.Compare(a.OSL, b.OSL),
		cmp.Compare(a.GPUs(), b.GPUs()), cmp.Compare(x.ID(), y.ID()), cmp.Compare(a.Conc, b.Conc),
		cmp.Compare(a.Rate, b.Rate))
}

// IDs returns the points' identities.
func IDs(points []Point) []PointID {
	ids := make([]PointID, len(points))
	for i, p := range points {
		ids[i] = p.ID()
	}
	return ids
}

// Pick returns those of the points that ids names, in the points' order.
func Pick(points []Point, ids []PointID) []Point {
	return list.Filter(points, func(p Point) bool { return slices.Contains(ids, p.ID()) })
}

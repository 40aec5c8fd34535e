package layout

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/policies"
	"nightjar/tuner"
)

// Idea is a change of layout or of loads that is worth a proof.
type Idea struct {
	Change  tuner.Change
	Points  []tuner.Point     // those of the recipe that its proof measures
	Promise policies.Fraction // its gain over the whole recipe, as far as that is known beforehand
	Why     string
}

const (
	// leastGain is what published figures must show on a ray. They are of different days, and err by about 1%.
	leastGain = 0.02
	// hunch is the promise of a layout that has no figures.
	hunch = 0.02
	// stillRising is the growth of throughput over the last doubling of the load, from which one more is tried.
	stillRising = 0.15
	// slowestUser, in tokens a second, is where a curve is of no more use to anyone.
	slowestUser = 10
)

func mostGPUs(points []tuner.Point) (n int) {
	for _, p := range points {
		n = max(n, p.GPUs())
	}
	return n
}

// allGPUs counts those of every replica.
func allGPUs(r tuner.Recipe) int { return mostGPUs(r.Points) * max(r.Replicas, 1) }

// Allowed returns an input error for a change of layout that only a person may ask for.
func Allowed(m tuner.Match) error {
	switch before, after := allGPUs(m.Control), allGPUs(m.Candidate); {
	case after > before, mostGPUs(m.Candidate.Points) > mostGPUs(m.Control.Points):
		return input.Errorf("this takes more GPUs than the recipe has, which only a person may ask for")
	case after < before && m.Control.Uniform:
		return input.Errorf("this leaves the deployment fewer GPUs and no more replicas, which only a person may ask for")
	default:
		return nil
	}
}

func onRay(p, q tuner.Point) bool {
	return p.Rate == 0 && q.Rate == 0 && p.Workload() == q.Workload() && p.Conc*q.GPUs() == q.Conc*p.GPUs()
}

// relaid returns p on the layout of q, if that is on its ray and is another of the same kind.
func relaid(p, q tuner.Point) (tuner.Point, bool) {
	ok := onRay(p, q) && p.Offload == q.Offload && p.Shape == "" && (p.Workers != q.Workers || p.Decode != q.Decode) &&
		(!p.MultiNode && !q.MultiNode || p.Disaggregated() && SameWorkers(p, q))
	p.Workers, p.Decode, p.Conc = q.Workers, q.Decode, q.Conc
	return p, ok && check(p.Workers) == nil
}

// rateAt returns the published throughput per GPU of a point's layout and load, with whatever speculation.
func rateAt(rows []tuner.OfficialRow, p tuner.Point) (float64, bool) {
	for _, row := range rows {
		q := row.Point
		if q.Speculation = p.Speculation; q == p && len(row.Ambiguous) == 0 && row.Metrics.Usable() {
			return row.Metrics.OverAllGPUs(q).Reading(policies.Throughput)
		}
	}
	return 0, false
}

// shown returns the gain of a move by the first results that have both its ends.
func shown(published [][]tuner.OfficialRow, move tuner.Pair) (float64, bool) {
	for _, rows := range published {
		ours, known := rateAt(rows, move.Control)
		if theirs, both := rateAt(rows, move.Candidate); known && both {
			return theirs/ours - 1, true
		}
	}
	return 0, false
}

// Layouts lists other layouts for the rows of a benchmark, on its GPUs or fewer, the best founded first.
// Published holds the recipe's own results and then its siblings', each by itself.
func Layouts(r tuner.Recipe, published [][]tuner.OfficialRow, siblings []tuner.Recipe) []Idea {
	// A ray that has two layouts already has been searched. The loads of a multi-node row cannot part ways.
	loads := rowsOf(r.Points)
	open := list.Filter(r.Points, func(p tuner.Point) bool {
		alone := len(list.Filter(r.Points, func(q tuner.Point) bool { return onRay(p, q) })) == 1
		return alone && (!p.MultiNode || len(loads[p.Row()]) == 1)
	})
	most := mostGPUs(r.Points)
	// A multi-node row is altered where it stands, so it stays within its own GPUs and meets no other row.
	fits := func(p, q tuner.Point, moves []tuner.Pair) bool {
		taken := loads[q.Row()] != nil || slices.ContainsFunc(moves, func(m tuner.Pair) bool {
			return m.Candidate.Row() == q.Row()
		})
		return q.GPUs() <= most && (!p.MultiNode || q.GPUs() <= p.GPUs() && !taken)
	}
	var ideas []Idea
	var moves []tuner.Pair
	total := 0.0
	for _, p := range open {
		best, gain := p, leastGain
		for _, row := range slices.Concat(published...) {
			if q, ok := relaid(p, row.Point); ok && fits(p, q, moves) {
				if g, _ := shown(published, tuner.Pair{Control: p, Candidate: q}); g > gain {
					best, gain = q, g
				}
			}
		}
		if best != p {
			moves = append(moves, tuner.Pair{Control: p, Candidate: best})
			total += math.Log1p(gain)
		}
	}
	if len(moves) > 0 {
		why := fmt.Sprintf("published results show a layout that is %.0f%% better at %s",
			100*math.Expm1(total/float64(len(moves))), tuner.Counted(len(moves), "point"))
		ideas = append(ideas, ideaOf(r, moves, math.Expm1(total/float64(len(r.Points))), why))
	}
	for _, s := range siblings {
		moves = nil
		for _, p := range open {
			theirs := list.Filter(s.Points, func(q tuner.Point) bool { return onRay(p, q) })
			if len(theirs) == 0 || slices.ContainsFunc(theirs, func(q tuner.Point) bool {
				return q.Workers == p.Workers && q.Decode == p.Decode
			}) {
				continue
			}
			q, ok := relaid(p, theirs[0])
			if _, known := shown(published, tuner.Pair{Control: p, Candidate: q}); ok && !known && fits(p, q, moves) {
				moves = append(moves, tuner.Pair{Control: p, Candidate: q})
			}
		}
		if len(moves) > 0 {
			why := fmt.Sprintf("%s has another layout at %s", s.Key, tuner.Counted(len(moves), "point"))
			ideas = append(ideas, ideaOf(r, moves, hunch*float64(len(moves))/float64(len(r.Points)), why))
		}
	}
	return ideas
}

// ideaOf spells moves as flags where every point takes the same layout, and otherwise as rows.
func ideaOf(r tuner.Recipe, moves []tuner.Pair, promise float64, why string) Idea {
	idea := Idea{Change: tuner.Change{Rows: Moving(r.Points, moves)}, Promise: policies.Fraction(promise), Why: why}
	for _, move := range moves {
		idea.Points = append(idea.Points, move.Control)
	}
	from, to := moves[0].Control.Workers, moves[0].Candidate.Workers
	flags := tuner.Change{Set: map[string]string{}}
	for name, values := range map[string][2]string{
		"tp":      {strconv.Itoa(from.TP), strconv.Itoa(to.TP)},
		"ep":      {strconv.Itoa(max(from.EP, 1)), strconv.Itoa(max(to.EP, 1))},
		"dp-attn": {strconv.FormatBool(from.DPAttention), strconv.FormatBool(to.DPAttention)},
	} {
		if values[0] != values[1] {
			flags.Set[name] = values[1]
		}
	}
	own, _ := Split(r.Points, flags)
	if after, err := Apply(r.Points, own); err == nil &&
		maps.EqualFunc(Between(r.Points, after), idea.Change.Rows, slices.Equal) {
		idea.Change = flags
	}
	return idea
}

// Extensions lists the heavier loads to add to a benchmark: twice the heaviest of each workload
// whose published throughput is still rising there, the steepest first.
func Extensions(r tuner.Recipe, rows []tuner.OfficialRow) []Idea {
	var ideas []Idea
	for _, end := range r.Points {
		heavier := slices.ContainsFunc(r.Points, func(p tuner.Point) bool {
			return p.Workload() == end.Workload() && p.LoadPerGPU() > end.LoadPerGPU()
		})
		loads := rowsOf(r.Points)[end.Row()]
		if heavier || end.Rate > 0 || end.MultiNode || len(loads) < 2 {
			continue
		}
		before, next := end, end
		before.Conc, next.Conc = loads[len(loads)-2], 2*end.Conc
		rise, known := shown([][]tuner.OfficialRow{rows}, tuner.Pair{Control: before, Candidate: end})
		rise = math.Pow(1+rise, 1/math.Log2(float64(end.Conc)/float64(before.Conc))) - 1
		further, tried := shown([][]tuner.OfficialRow{rows}, tuner.Pair{Control: end, Candidate: next})
		slow := slices.ContainsFunc(rows, func(row tuner.OfficialRow) bool {
			speed, timed := row.Metrics.Reading(policies.Interactivity)
			return row.Point == end && (!timed || speed*(1+rise)/2 < slowestUser)
		})
		if !known || rise < stillRising || slow || tried && further < leastGain {
			continue
		}
		ideas = append(ideas, Idea{
			Change: tuner.Change{Rows: tuner.Rows{end.Row(): append(loads, next.Conc)}},
			Points: []tuner.Point{end},
			// No point that the recipe has gains, so a wider range counts for little.
			Promise: policies.Fraction(hunch * rise / float64(len(r.Points))),
			Why:     fmt.Sprintf("the throughput of %s still rises by %.0f%% as its load doubles", end.Row(), 100*rise),
		})
	}
	slices.SortStableFunc(ideas, func(a, b Idea) int { return cmp.Compare(b.Promise, a.Promise) })
	return ideas
}

// Touched limits a pairing to what a change of rows calls into question: the points that move or that altered says run
// differently. Where there are none, the nearest to each added point shows that the rest of the curve is as it was.
func Touched(p tuner.Pairing, altered func(tuner.Point) bool) tuner.Pairing {
	all := p.Pairs
	p.Pairs = list.Filter(all, func(pair tuner.Pair) bool { return pair.Moved() || altered(pair.Control) })
	if len(p.Pairs) > 0 || len(all) == 0 {
		return p
	}
	for _, added := range p.Added {
		distance := func(pair tuner.Pair) float64 {
			d := math.Abs(math.Log2(pair.Control.LoadPerGPU() / added.LoadPerGPU()))
			if pair.Control.Workload() != added.Workload() {
				d += mostRanks
			}
			return d
		}
		nearest := slices.MinFunc(all, func(a, b tuner.Pair) int { return cmp.Compare(distance(a), distance(b)) })
		p.Pairs = list.AppendNew(p.Pairs, nearest)
	}
	return p
}

// WhereItWins gives a layout that crosses the recipe's own only the points at which it gained and broke no guard.
// The result is a new candidate, and needs a proof of its own.
func WhereItWins(r tuner.Recipe, j tuner.Judgement) (tuner.Change, bool) {
	var moves []tuner.Pair
	for _, p := range j.Points {
		broken := slices.ContainsFunc(p.Guards, func(g tuner.Guard) bool { return g.State == tuner.GuardBroken })
		if p.Partner != nil && p.Gain != nil && p.Gain.Value > leastGain && !broken && p.Fault == "" {
			moves = append(moves, tuner.Pair{Control: p.Point, Candidate: *p.Partner})
		}
	}
	return tuner.Change{Rows: Moving(r.Points, moves)}, len(moves) > 0 && len(moves) < len(j.Points)
}

// Below gives a layout that failed at one of its points only the lighter loads of that row, and its other rows.
func Below(r tuner.Recipe, pairs []tuner.Pair, failed tuner.PointID) (tuner.Change, bool) {
	i := slices.IndexFunc(pairs, func(p tuner.Pair) bool { return p.Moved() && p.Candidate.ID() == failed })
	if i < 0 {
		return tuner.Change{}, false
	}
	at := pairs[i].Candidate
	moves := list.Filter(pairs, func(p tuner.Pair) bool {
		return p.Moved() && (p.Candidate.Row() != at.Row() || p.Candidate.Conc < at.Conc)
	})
	return tuner.Change{Rows: Moving(r.Points, moves)}, len(moves) > 0
}

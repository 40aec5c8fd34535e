// Package layout works out what a change does to a recipe's rows, and which other layouts and loads are worth a proof.
//
// A row is a workload on one layout, with its loads. A ray is a workload at some number of users per GPU.
// Layouts are only ever compared on a ray.
package layout

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/tuner"
)

// mostRanks bounds any kind of parallelism.
const mostRanks = 4096

// fields are the flags that stand for a field of a row.
var fields = map[string]tuner.Field{
	"tp": tuner.FieldTP, "tp-size": tuner.FieldTP, "tensor-parallel-size": tuner.FieldTP,
	"ep": tuner.FieldEP, "ep-size": tuner.FieldEP, "expert-parallel-size": tuner.FieldEP,
	"dp-attn": tuner.FieldDPAttention,
}

// Split parts a change to a recipe whose rows state its layout: what is made in the rows, and the rest.
func Split(points []tuner.Point, c tuner.Change) (rows, rest tuner.Change) {
	rows.Rows = c.Rows
	c.Rows = nil
	multiNode := slices.ContainsFunc(points, func(p tuner.Point) bool { return p.MultiNode })
	stated := func(name, value string) bool {
		if multiNode {
			return ofWorkers(name) && !tuner.FollowsPoint(value)
		}
		return fields[strings.ReplaceAll(strings.ToLower(name), "_", "-")] != "" && !tuner.FollowsPoint(value)
	}
	for _, step := range c.Steps() {
		own := maps.Clone(step.Set)
		if maps.DeleteFunc(own, func(name, value string) bool { return !stated(name, value) }); len(own) > 0 {
			rows.Parts = append(rows.Parts, tuner.Part{When: step.When, Set: own})
		}
	}
	if len(rows.Parts) == 0 {
		return rows, c
	}
	return rows, c.Each(func(c tuner.Change) tuner.Change {
		c.Set = maps.Clone(c.Set)
		maps.DeleteFunc(c.Set, stated)
		return c
	})
}

// Apply returns the points that the first half of a Split leaves. A new layout keeps the users of each GPU.
func Apply(points []tuner.Point, rows tuner.Change) ([]tuner.Point, error) {
	after := slices.Clone(points)
	for _, part := range rows.Parts {
		if slices.ContainsFunc(part.When, func(c tuner.Clause) bool { return c.Field.OfRow() }) {
			return nil, input.Errorf("a layout cannot be limited to %s; name the rows with --row", part.When)
		}
		if !slices.ContainsFunc(points, part.When.Holds) {
			return nil, input.Errorf("no point meets the condition %s; see the points with nightjar recipes", part.When)
		}
		for i, p := range points {
			if !part.When.Holds(p) {
				continue
			}
			var err error
			if p.MultiNode {
				after[i], err = withWorkers(after[i], part.Set)
			} else {
				after[i].Workers, err = withFlags(after[i].Workers, part.Set)
			}
			if err != nil {
				return nil, err
			}
			after[i] = after[i].AtShareOf(p)
		}
	}
	named := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(rows.Rows)) {
		shapes, err := shapesOf(name, slices.Concat(points, after))
		if err != nil {
			return nil, err
		}
		met := len(rows.Rows[name]) > 0
		for _, p := range shapes {
			if other := named[p.Row()]; other != "" {
				return nil, input.Errorf("%s and %s both name the row %s; keep one", other, name, p.Row())
			}
			named[p.Row()] = name
			met = met || slices.ContainsFunc(points, func(q tuner.Point) bool { return q.Row() == p.Row() })
			after = list.Filter(after, func(q tuner.Point) bool { return q.Row() != p.Row() })
			for _, p.Conc = range rows.Rows[name] {
				after = append(after, p)
			}
		}
		if !met {
			return nil, input.Errorf("there is no row %s to drop; the nearest is %s", name, nearest(name, points))
		}
	}
	if len(after) == 0 {
		return nil, input.Errorf("the change would leave no point; keep a row")
	}
	return list.AppendNew(nil, after...), nil
}

func nearest(name string, points []tuner.Point) string {
	var names []string
	for _, p := range points {
		names = list.AppendNew(names, p.Row())
	}
	return input.Nearest(name, names)
}

func withFlags(w tuner.Workers, set map[string]string) (tuner.Workers, error) {
	was, experts := w, 0
	for _, name := range slices.Sorted(maps.Keys(set)) {
		field := fields[strings.ReplaceAll(strings.ToLower(name), "_", "-")]
		n, err := input.Count(set[name])
		switch value := strings.ToLower(set[name]); {
		case field == tuner.FieldDPAttention && value != tuner.On && value != tuner.Off:
			return w, input.Errorf("%s is %q; write true or false", name, set[name])
		case field == tuner.FieldDPAttention:
			w.DPAttention = value == tuner.On
		case err != nil || n < 1 || n > mostRanks:
			return w, input.Errorf("%s is %q; write a whole number from 1 to %d", name, set[name], mostRanks)
		case field == tuner.FieldTP:
			w.TP = n
		default:
			experts = n
		}
	}
	if was.EP > 1 && (was.EP == was.TP || was.EP > w.TP) {
		w.EP = w.TP // the experts were spread over all its GPUs, and stay so
	}
	w.EP = overOne(cmp.Or(experts, w.EP))
	return w, check(w)
}

func overOne(n int) int {
	if n > 1 {
		return n
	}
	return 0
}

func check(w tuner.Workers) error {
	switch name := (tuner.Point{Dataset: " ", Workers: w}).Row()[2:]; {
	case w.TP < 1 || max(w.Count, w.TP, w.EP, w.PP, w.DCP, w.PCP) > mostRanks:
		return input.Errorf("a layout's sizes are whole numbers from 1 to %d, as in tp8-ep8", mostRanks)
	case w.GPUs()/max(w.Count, 1)%max(w.EP, 1) != 0 || w.TP%max(w.DCP, 1) != 0:
		return input.Errorf("%s is no layout: ep and dcp must divide tp", name)
	default:
		return nil
	}
}

var (
	lengthsWord = regexp.MustCompile(`^(?:(\d{1,5})k(\d{1,5})k|(\d{1,8})x(\d{1,8}))$`)
	workersWord = regexp.MustCompile(
		`^(?:(\d{1,5})x)?tp(\d{1,5})(?:-ep(\d{1,5}))?(?:-pp(\d{1,5}))?(?:-dcp(\d{1,5}))?(?:-pcp(\d{1,5}))?(-dpa)?$`)
)

func number(text string) int {
	n, _ := strconv.Atoi(text) // a few digits, or none
	return n
}

// workersOf reads a layout as a point's name has it. It returns none for any other word.
func workersOf(word string) tuner.Workers {
	m := workersWord.FindStringSubmatch(word)
	if m == nil {
		return tuner.Workers{}
	}
	size := func(i int) int { return overOne(number(m[i])) }
	return tuner.Workers{
		Count: size(1), TP: number(m[2]), EP: size(3), PP: size(4), DCP: size(5), PCP: size(6), DPAttention: m[7] != "",
	}
}

// shapesOf returns a point of each row that a name stands for. Without a workload it is for all, without a layout
// for all of its workload's, and a new row speculates if all the others do.
func shapesOf(name string, points []tuner.Point) ([]tuner.Point, error) {
	var own []tuner.Point
	for _, p := range points {
		if p.Conc = 0; p.Rate == 0 && p.Row() == name {
			return []tuner.Point{p}, nil
		} else if p.Rate == 0 && p.Workload() == name {
			own = list.AppendNew(own, p)
		}
	}
	if len(own) > 0 {
		return own, nil
	}
	wrong := input.Errorf("%q names no row; write one as its points are named, less the load, such as %s",
		name, nearest(name, points))
	var shape tuner.Point
	if !slices.ContainsFunc(points, func(p tuner.Point) bool { return p.Speculation != points[0].Speculation }) {
		shape.Speculation = points[0].Speculation
	}
	for word := range strings.SplitSeq(strings.ToLower(name), "/") {
		lengths := lengthsWord.FindStringSubmatch(word)
		first, second, disaggregated := strings.Cut(word, "+")
		switch {
		case word == "multinode":
			shape.MultiNode = true
		case word == tuner.Agentic:
			shape.Dataset = word
		case word == "mtp" || word == "draft_model":
			shape.Speculation = word
		case strings.HasPrefix(word, "offload-"):
			shape.Offload = strings.TrimPrefix(word, "offload-")
		case lengths != nil:
			shape.ISL = 1024*number(lengths[1]) + number(lengths[3])
			shape.OSL = 1024*number(lengths[2]) + number(lengths[4])
			if shape.ISL*shape.OSL == 0 {
				return nil, wrong
			}
		case workersWord.MatchString(first) && (!disaggregated || workersWord.MatchString(second)):
			shape.Workers, shape.Decode = workersOf(first), workersOf(second)
			shape.MultiNode = shape.MultiNode || disaggregated || shape.Workers.Count > 0
			if err := cmp.Or(check(shape.Workers), check(cmp.Or(shape.Decode, shape.Workers))); err != nil {
				return nil, err
			}
		default:
			return nil, wrong
		}
	}
	for _, p := range points {
		q := shape
		if q.Dataset == "" && q.ISL == 0 {
			q.Dataset, q.ISL, q.OSL, q.Shape = p.Dataset, p.ISL, p.OSL, p.Shape
		}
		if strings.HasPrefix(q.Shape, tuner.AlternativeShape) {
			q.Shape = ""
		}
		if q.MultiNode && !p.MultiNode {
			return nil, wrong
		}
		if q.MultiNode = p.MultiNode; q.Workers.TP == 0 {
			q.Workers, q.Decode = p.Workers, p.Decode
		}
		own = list.AppendNew(own, q)
	}
	return own, nil
}

// Between returns the rows that make one set of points of another.
func Between(before, after []tuner.Point) tuner.Rows {
	was, rows := rowsOf(before), rowsOf(after)
	for name, loads := range was {
		if _, kept := rows[name]; !kept {
			rows[name] = []int{}
		} else if slices.Equal(loads, rows[name]) {
			delete(rows, name)
		}
	}
	return rows
}

func rowsOf(points []tuner.Point) tuner.Rows {
	rows := tuner.Rows{}
	for _, p := range points {
		rows[p.Row()] = slices.Sorted(slices.Values(list.AppendNew(rows[p.Row()], p.Conc)))
	}
	return rows
}

// Moving returns the rows that put some points on other layouts, and leave the rest.
func Moving(points []tuner.Point, moves []tuner.Pair) tuner.Rows {
	after := slices.Clone(points)
	for _, move := range moves {
		if i := slices.Index(points, move.Control); i >= 0 {
			after[i] = move.Candidate
		}
	}
	return Between(points, after)
}

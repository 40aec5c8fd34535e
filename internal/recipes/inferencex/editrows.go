package inferencex

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"

	"nightjar/internal/input"
	"nightjar/internal/list"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	rows "nightjar/tuner/layout"
)

// change makes any change to recipes that the tree has: first to their rows, then to the rest.
func (s *stages) change(keys []tuner.Key, c tuner.Change) error {
	before := s.pointsOf(keys)
	own, rest := rows.Split(before, c)
	for _, part := range own.Parts {
		moves := slices.ContainsFunc(part.When, func(clause tuner.Clause) bool {
			return !slices.Contains([]tuner.Field{tuner.FieldISL, tuner.FieldOSL, tuner.FieldOffload}, clause.Field)
		})
		if moves && slices.ContainsFunc(rest.Steps(), func(p tuner.Part) bool {
			return p.When.String() == part.When.String()
		}) {
			return input.Errorf("%s picks other points once the layout has changed; "+
				"put the other settings in a part of their own, whose condition is on the new layout", part.When)
		}
	}
	for _, key := range keys {
		if own.Empty() {
			break
		}
		if err := s.editRows(key, own); err != nil {
			return err
		}
	}
	if err := s.set(keys, rest); err != nil {
		return err
	}
	return s.checkLabels(keys, before)
}

// checkLabels refuses a new point that would be published as speculating, on a server that does not.
func (s *stages) checkLabels(keys []tuner.Key, before []tuner.Point) error {
	for _, key := range keys {
		for _, p := range s.recipe(key).served {
			known := slices.ContainsFunc(before, func(q tuner.Point) bool { return q.Speculation == p.Speculation })
			if !known && p.Speculation != "" && !flagsOf(p.settings).drafts() {
				return refusal(fault{file: p.source.file, text: "it would not speculate at " + p.Row() +
					"; give the flags in the same change, or write a twin with nightjar new"}, key)
			}
		}
	}
	return nil
}

func (r *repository) pointsOf(keys []tuner.Key) (points []tuner.Point) {
	for _, key := range keys {
		points = append(points, r.entries[key].points()...)
	}
	return points
}

// editRows gives an entry the points that a change leaves it, and brings its files in step.
func (s *stages) editRows(key tuner.Key, change tuner.Change) error {
	old, others := s.recipe(key), s.entries
	if len(old.faults) > 0 {
		return refusal(old.faults[0], key)
	}
	refuse := func(format string, args ...any) error {
		return refusal(fault{old.master, old.Line, fmt.Sprintf(format, args...)}, key)
	}
	want, err := rows.Apply(old.points(), change)
	if err != nil {
		return refuse("%v", err)
	}
	changed := rows.Between(old.points(), want)
	if len(changed) == 0 {
		return nil
	}
	for _, p := range want {
		if size := s.nodeSize(old.entry); !p.MultiNode && p.GPUs() > size && !slices.Contains(old.points(), p) {
			return refuse("%s takes %d GPUs, and a node has %d", p.Row(), p.GPUs(), size)
		}
	}
	err = s.rewriteYAML(old.master, func(root *yamlfile.Node) error {
		return writeRows(root.Get(string(key)), old.entry, want)
	})
	if err = cmp.Or(err, s.padRows(key)); err != nil {
		return err
	}
	for other, e := range others {
		if other != key && !slices.Equal(e.points(), s.entries[other].points()) {
			return refuse("%s shares its rows through a YAML anchor; write them out", other)
		}
	}
	if e := s.entries[key]; len(e.faults) > 0 {
		return refuse("afterwards %s", e.faults[0].text)
	} else if len(rows.Between(e.points(), want)) > 0 {
		return refuse("its rows do not read back; make the change by hand")
	}
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if len(changed[name]) == 0 {
			s.note([]tuner.Key{key}, "Stop running "+name)
		} else {
			s.note([]tuner.Key{key}, "Run "+name+" at concurrency "+tuner.LoadsText(changed[name]))
		}
	}
	return s.keepInStep(old)
}

// scenarioLists returns where an entry lists its fixed-sequence scenarios, and its agentic ones.
func scenarioLists(entry *yamlfile.Node) (fixed, agentic *yamlfile.Node) {
	if fixed = entry.Get("seq-len-configs"); !fixed.Exists() {
		fixed = entry.Get("scenarios", "fixed-seq-len")
	}
	return fixed, entry.Get("scenarios", "agentic-coding")
}

// rowNodes returns the places of a sound entry's rows, in their order.
func rowNodes(entry *yamlfile.Node) []*yamlfile.Node {
	var nodes []*yamlfile.Node
	for _, scenarios := range append([]*yamlfile.Node{entry.Get("seq-len-configs")},
		entry.Get("scenarios").Entries()...) {
		for _, scenario := range scenarios.Items() {
			nodes = append(nodes, scenario.Get("search-space").Items()...)
		}
	}
	return nodes
}

// distance orders the points that a new one could be modelled on.
func distance(p, to tuner.Point) float64 {
	return distanceBy(p, to,
		p.Dataset == to.Dataset, p.Offload == to.Offload, p.Workload() == to.Workload(), p.Speculation == to.Speculation,
		p.Row() == to.Row(), p.Workers == to.Workers, p.Workers.DPAttention == to.Workers.DPAttention)
}

// distanceBy orders points by some likenesses, the weightiest first, and then by their loads per GPU.
func distanceBy(p, to tuner.Point, likenesses ...bool) (d float64) {
	for _, same := range likenesses {
		if d *= 2; !same {
			d++
		}
	}
	return 100*d + math.Abs(math.Log2(p.LoadPerGPU()/to.LoadPerGPU()))
}

func nearestPoint(points []tuner.Point, to tuner.Point) tuner.Point {
	return slices.MinFunc(points, func(a, b tuner.Point) int { return cmp.Compare(distance(a, to), distance(b, to)) })
}

// writeRows keeps each row's loads that are still wanted. A new load joins the row of its nearest, and a new
// layout is a copy of the nearest row, or takes its place if that has no load left.
func writeRows(entry *yamlfile.Node, e *entry, want []tuner.Point) error {
	nodes, before := rowNodes(entry), e.points()
	if len(nodes) != len(e.rows) {
		return entry.Errorf("its scenarios and search spaces are not all lists; write them as lists")
	}
	rowOf := func(p tuner.Point) int {
		return slices.IndexFunc(e.rows, func(r *row) bool { return slices.Contains(r.points, p) })
	}
	loads := make([][]int, len(nodes))
	// A multi-node row's flags are made for its loads, so there a new layout keeps a row for each that it comes from.
	type newRow struct {
		p, near tuner.Point
		loads   []int
	}
	var fresh []newRow
	for _, p := range want {
		near := nearestPoint(before, p)
		if near.Row() == p.Row() {
			loads[rowOf(near)] = append(loads[rowOf(near)], p.Conc)
			continue
		}
		known := near.Dataset == p.Dataset && (near.Offload == p.Offload || p.Offload == "")
		if p.MultiNode {
			near, known = nearestOfItsKind(before, want, p)
		}
		if !known {
			return entry.Errorf("no row shows how to run %s; write the first of its kind by hand", p.Row())
		}
		i := slices.IndexFunc(fresh, func(r newRow) bool {
			return r.p.Row() == p.Row() && (!p.MultiNode || rowOf(r.near) == rowOf(near))
		})
		if i < 0 {
			i, fresh = len(fresh), append(fresh, newRow{p: p, near: near})
		}
		fresh[i].loads = append(fresh[i].loads, p.Conc)
	}
	var errs []error
	reused := map[int]bool{}
	places := make([]*yamlfile.Node, len(fresh))
	for n, r := range fresh {
		var err error
		if i := rowOf(r.near); len(loads[i]) == 0 && !reused[i] && r.near.Workload() == r.p.Workload() {
			reused[i], places[n] = true, nodes[i]
		} else if places[n], err = copyRow(entry, nodes[i], r.near, r.p); err != nil {
			return err
		}
	}
	for n, r := range fresh {
		slices.Sort(r.loads)
		errs = append(errs, setShape(places[n], r.p), setLoads(places[n], r.loads))
	}
	for i, at := range slices.Backward(nodes) {
		was := rows.Between(nil, e.rows[i].points)
		switch slices.Sort(loads[i]); {
		case reused[i], len(was) == 1 && slices.Equal(was[e.rows[i].points[0].Row()], loads[i]):
		case len(loads[i]) > 0:
			errs = append(errs, setLoads(at, loads[i]))
		case len(at.Parent().Items()) > 1:
			errs = append(errs, at.Delete())
		case len(at.Parent().Parent().Parent().Items()) > 1:
			errs = append(errs, at.Parent().Parent().Delete())
		default:
			errs = append(errs, at.Parent().Parent().Parent().Delete())
		}
	}
	return errors.Join(errs...)
}

func whole(n int) yamlfile.Value { return yamlfile.Auto(strconv.Itoa(n)) }

// copyRow appends a copy of the row of near to the search space for p, and returns its place.
func copyRow(entry, row *yamlfile.Node, near, p tuner.Point) (*yamlfile.Node, error) {
	space := row.Parent()
	if near.Workload() != p.Workload() {
		fixed, _ := scenarioLists(entry)
		i := slices.IndexFunc(fixed.Items(), func(n *yamlfile.Node) bool {
			return n.Get("isl").Text() == strconv.Itoa(p.ISL) && n.Get("osl").Text() == strconv.Itoa(p.OSL)
		})
		if i < 0 {
			err := fixed.Append(yamlfile.Map(yamlfile.Pair{Key: "isl", Value: whole(p.ISL)},
				yamlfile.Pair{Key: "osl", Value: whole(p.OSL)}, yamlfile.Pair{Key: "search-space",
					Value: yamlfile.List(row.Value())}))
			return fixed.Index(len(fixed.Items()) - 1).Get("search-space").Index(0), err
		}
		space = fixed.Index(i).Get("search-space")
	}
	err := space.Append(row.Value())
	return space.Index(len(space.Items()) - 1), err
}

// setShape writes a point's layout into a row.
func setShape(row *yamlfile.Node, p tuner.Point) error {
	workers := row
	for _, role := range []string{"worker", "prefill"} {
		if row.Get(role).Exists() {
			workers = row.Get(role)
		}
	}
	errs := []error{
		setWorkers(workers, p.Workers),
		setField(row.Get("spec-decoding"), cmp.Or(p.Speculation, "none"), "none"),
		setField(row.Get("kv-offloading"), cmp.Or(p.Offload, "none"), "none"),
	}
	if p.Disaggregated() {
		errs = append(errs, setWorkers(row.Get("decode"), p.Decode))
	}
	if p.Offload == "" {
		errs = append(errs, row.Get("kv-offload-backend").Delete())
	}
	return errors.Join(errs...)
}

func setWorkers(at *yamlfile.Node, w tuner.Workers) error {
	size := func(name string, n int, usual string) error {
		return setField(at.Get(name), strconv.Itoa(max(n, 1)), usual)
	}
	return errors.Join(size("num-worker", w.Count, "1"), size("tp", w.TP, ""), size("ep", w.EP, "1"), size("pp", w.PP, "1"),
		size("dcp-size", w.DCP, "1"), size("pcp-size", w.PCP, "1"),
		setField(at.Get("dp-attn"), strconv.FormatBool(w.DPAttention), "false"))
}

// setField writes a field's usual value only where it has another.
func setField(at *yamlfile.Node, value, usual string) error {
	if cmp.Or(at.Text(), usual) == value {
		return nil
	}
	return at.Set(yamlfile.Auto(value))
}

// setLoads keeps a row's range where the loads still double, and otherwise lists them.
func setLoads(row *yamlfile.Node, loads []int) error {
	first, last := loads[0], loads[len(loads)-1]
	var doubling []int
	for load := first; load < last; load *= 2 {
		doubling = append(doubling, load)
	}
	if !row.Get("conc-list").Exists() && slices.Equal(append(doubling, last), loads) {
		return errors.Join(row.Get("conc-start").Set(whole(first)), row.Get("conc-end").Set(whole(last)))
	}
	return errors.Join(row.Get("conc-list").Set(wholes(loads)), row.Get("conc-start").Delete(),
		row.Get("conc-end").Delete())
}

func wholes(loads []int) yamlfile.Value {
	var values []yamlfile.Value
	for _, load := range list.AppendNew(nil, loads...) {
		values = append(values, whole(load))
	}
	return yamlfile.List(values...).Flow()
}

var tightRow = regexp.MustCompile(`^(\s*- \{)(\S.*\S)(\})$`)

// padRows puts blanks inside the braces of an entry's rows, where they are new and the file has such.
func (s *stages) padRows(key tuner.Key) error {
	e := s.entries[key]
	return s.rewrite(e.master, func(text []byte) ([]byte, error) {
		lines := bytes.Split(text, []byte("\n"))
		original, _ := readFile(s.base, e.master) // it has been read before
		for _, r := range e.rows {
			if line := lines[r.Line-1]; bytes.Contains(original.text, []byte("- { ")) && !bytes.Contains(original.text, line) {
				lines[r.Line-1] = tightRow.ReplaceAll(line, []byte("$1 $2 $3"))
			}
		}
		return bytes.Join(lines, []byte("\n")), nil
	})
}

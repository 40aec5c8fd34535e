package inferencex

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/yamlfile"
	"nightjar/tuner"
	rows "nightjar/tuner/layout"
)

// This file edits multi-node rows. Each runs a srt-slurm recipe that states its workers, nodes and loads once more.

// nearestOfItsKind returns the point whose row a new multi-node point is modelled on: the one that it replaces,
// or else the most alike that serves the same traffic in the same way.
func nearestOfItsKind(before, want []tuner.Point, p tuner.Point) (tuner.Point, bool) {
	kind := list.Filter(before, func(q tuner.Point) bool {
		return q.Workload() == p.Workload() && q.Speculation == p.Speculation && q.Offload == p.Offload &&
			q.Disaggregated() == p.Disaggregated()
	})
	distance := func(q tuner.Point) float64 {
		return distanceBy(q, p, !slices.Contains(want, q) && p.AtShareOf(q) == p, rows.SameWorkers(p, q),
			p.Decode.DPAttention == q.Decode.DPAttention, p.Workers.DPAttention == q.Workers.DPAttention)
	}
	if len(kind) == 0 {
		return p, false
	}
	return slices.MinFunc(kind, func(a, b tuner.Point) int { return cmp.Compare(distance(a), distance(b)) }), true
}

// followRows brings in step the recipes of each row that is not as it was.
func (s *stages) followRows(old *recipe) error {
	// A new layout leaves its model's file first, so that the model can then be edited where it stands.
	for _, relaid := range []bool{true, false} {
		for i := range s.entries[old.key].rows {
			p := s.firstOf(old.key, i)
			models := list.Filter(old.served, func(q served) bool { return q.source == p.source })
			if len(models) == 0 || slices.ContainsFunc(models, func(q served) bool { return sameRow(q.row, p.row) }) {
				continue
			}
			same := slices.ContainsFunc(models, func(q served) bool { return q.Workers == p.Workers && q.Decode == p.Decode })
			if same == relaid {
				continue
			}
			was := models[0].Point
			if same {
				was = p.Point
			}
			if err := s.followRow(old, i, was); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameRow(a, b *row) bool {
	return slices.EqualFunc(a.points, b.points, func(p, q tuner.Point) bool {
		p.Shape = q.Shape // which only numbers the points that repeat another
		return p == q
	})
}

// firstOf returns the first point of a row, as the tree now serves it.
func (s *stages) firstOf(key tuner.Key, row int) served {
	rec := s.recipe(key)
	return rec.served[slices.IndexFunc(rec.served, func(p served) bool { return p.row == rec.rows[row] })]
}

// followRow writes a row's workers and loads into its recipes, which were made for the workers of was.
func (s *stages) followRow(old *recipe, i int, was tuner.Point) error {
	p := s.firstOf(old.key, i)
	relaid := p.Workers != was.Workers || p.Decode != was.Decode
	if len(p.variants) == 0 && (relaid || p.source.external) {
		return refusal(fault{old.master, p.row.Line, "the row runs " + p.source.file +
			", which is no srt-slurm recipe of this repository; make the change by hand"}, old.key)
	}
	for n := range p.variants {
		if v := s.firstOf(old.key, i).variants[n]; !relaid && len(v.loadPaths()) == 0 {
			continue
		}
		if err := s.ownVariant(old.key, i, n); err != nil {
			return err
		}
		p := s.firstOf(old.key, i)
		v := p.variants[n]
		err := s.rewriteYAML(v.file, func(root *yamlfile.Node) error {
			block := blockOf(root, v)
			if !relaid {
				return writeLoads(block, v, p.row)
			}
			return cmp.Or(s.writeWorkers(block, old, v, was, p), writeLoads(block, v, p.row))
		})
		if err != nil {
			return err
		}
	}
	if stated := p.row.Get("num-nodes"); relaid && stated.Set() {
		return s.rewriteYAML(old.master, func(root *yamlfile.Node) error {
			v, size := p.variants[0], s.nodeSize(old.entry)
			more := v.nodes(p.Workers, size) + v.nodes(p.Decode, size) - v.nodes(was.Workers, size) - v.nodes(was.Decode, size)
			return rowNodes(root.Get(string(old.key)))[i].Get("num-nodes").Set(whole(stated.Int(0) + more))
		})
	}
	return nil
}

// ownVariant gives a row a copy of its nth recipe, beside the original, if an edit of that could reach another row.
func (s *stages) ownVariant(key tuner.Key, i, n int) error {
	p := s.firstOf(key, i)
	v := p.variants[n]
	reached := func(other *variant) bool {
		return other.file == v.file && (other.block == v.block || v.block == baseBlock)
	}
	if !v.zipped() && !slices.ContainsFunc(s.usersOf(v.file), func(rec *recipe) bool {
		return slices.ContainsFunc(rec.served, func(q served) bool {
			return q.row != p.row && slices.ContainsFunc(q.variants, reached)
		})
	}) {
		return nil
	}
	stem := notInName.ReplaceAllString(p.Row(), "-")
	named := func() string { return path.Join(path.Dir(v.file), stem+path.Ext(v.file)) }
	for taken, first := 2, stem; s.exists(named()); taken++ {
		stem = first + "-" + strconv.Itoa(taken)
	}
	var err error
	if v.block == "" {
		err = s.copyFile(v.file, named())
	} else {
		err = s.write(map[string][]byte{named(): []byte(valueFor(v.Value).Document())})
	}
	if err == nil && v.Get("name").Set() {
		err = s.rewriteYAML(named(), func(root *yamlfile.Node) error { return root.Get("name").Set(yamlfile.String(stem)) })
	}
	return cmp.Or(err, s.rewriteYAML(s.entries[key].master, func(root *yamlfile.Node) error {
		var errs []error
		for _, ref := range recipeRefs(rowNodes(root.Get(string(key)))[i]) {
			m := recipeRef.FindStringSubmatch(ref.Text())
			if path.Base(m[2]+m[3]) == path.Base(v.file) && (m[4] == "" || m[4] == ":"+v.selector()) {
				errs = append(errs, ref.Set(yamlfile.String(m[1]+path.Join(path.Dir(m[2]), stem)+m[3])))
			}
		}
		return errors.Join(errs...)
	}))
}

func perWorker(w tuner.Workers) int { return w.GPUs() / max(w.Count, 1) }

// nodes returns how many srt-slurm needs for some workers. A small worker is never split between two.
func (v *variant) nodes(w tuner.Workers, size int) int {
	size = max(v.Get("resources", "gpus_per_node").Int(size), 1)
	each, count := perWorker(w), max(w.Count, 1)
	if each == 0 || each >= size || v.Get("resources", "spread_workers").Bool() {
		return count * ((each + size - 1) / size)
	}
	return (count + size/each - 1) / (size / each)
}

// writeWorkers gives each role of a recipe the workers of a point, with their GPUs, nodes and flags.
func (s *stages) writeWorkers(block *yamlfile.Node, old *recipe, v *variant, was tuner.Point, p served) error {
	size := v.Get("resources", "gpus_per_node").Int(s.nodeSize(old.entry))
	var errs []error
	for _, r := range v.roles {
		from, to := was.Workers, p.Workers
		if r.name == "decode" {
			from, to = was.Decode, p.Decode
		}
		paths := [][]string{{"resources", r.name + "_workers"}, {"resources", "gpus_per_" + r.name}, {"resources", r.name + "_nodes"}}
		if v.Get("roles", r.name).Set() {
			paths = [][]string{{"roles", r.name, "workers"}, {"roles", r.name, "gpus"}, {"roles", r.name, "nodes"}}
		}
		sizes := func(w tuner.Workers) []int { return []int{max(w.Count, 1), perWorker(w), v.nodes(w, size)} }
		// Where it is not stated, a worker gets an even share of its role's nodes, and those may be in the master.
		implied := []bool{to.Count <= 1, to.GPUs() == v.nodes(to, size)*size, p.row.Get("num-nodes").Set()}
		for i, at := range paths {
			stated := v.Get(at...)
			if stated.Set() && stated.String() != strconv.Itoa(sizes(from)[i]) {
				return block.Get(at...).Errorf("it is %s where the row %s comes to %d; make the change by hand",
					stated, was.Row(), sizes(from)[i])
			}
			if from != to && (stated.Set() || !implied[i]) {
				errs = append(errs, setNumber(block.Get(at...), sizes(to)[i]))
			}
		}
		errs = append(errs, writeLayout(block, old.engine(), r, from, to))
	}
	// Some aggregated recipes tell the client by how many GPUs to divide.
	if at := []string{"benchmark", "env", "TP"}; v.Get(at...).Set() {
		if p.Disaggregated() || max(p.Workers.Count, was.Workers.Count) > 1 {
			return block.Get(at...).Errorf("it counts the GPUs of one worker; make the change by hand")
		}
		errs = append(errs, block.Get(at...).Set(yamlfile.String(strconv.Itoa(p.Workers.TP))))
	}
	return errors.Join(errs...)
}

func setNumber(at *yamlfile.Node, n int) error {
	if at.Text() == strconv.Itoa(n) {
		return nil
	}
	return at.Set(whole(n))
}

// loadPaths returns the places in which a recipe repeats the loads of its row.
func (v *variant) loadPaths() [][]string {
	all := [][]string{{"benchmark", "concurrencies"}, {"benchmark", "env", "CONC"}, {"frontend", "env", "CONC"}}
	return list.Filter(all, func(at []string) bool { return v.Get(at...).Set() })
}

func writeLoads(block *yamlfile.Node, v *variant, r *row) error {
	var loads []int
	for _, p := range r.points {
		loads = append(loads, p.Conc)
	}
	var errs []error
	for _, at := range v.loadPaths() {
		value := yamlfile.String(strings.ReplaceAll(tuner.LoadsText(loads), ",", "x"))
		if v.Get(at...).Is(plain.List) {
			value = wholes(loads)
		}
		if at[1] == "env" && len(loads) > 1 {
			return block.Get(at...).Errorf("it holds one load, and %s would have %d; give the row one",
				r.points[0].Row(), len(loads))
		}
		errs = append(errs, block.Get(at...).Set(value))
	}
	return errors.Join(errs...)
}

package inferencex

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nightjar/internal/list"
	"nightjar/internal/recipes/deploy"
	"nightjar/internal/recipes/inferencex/plain"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/internal/yamlfile"
	"nightjar/policies/engines"
	"nightjar/tuner"
)

// keepInStep has a recipe's script or srt-slurm files serve the rows that it now has.
func (s *stages) keepInStep(old *recipe) error {
	steps := []func(*recipe) error{s.followInScript, s.addVariants, s.dropVariants}
	if old.multiNode() {
		steps = []func(*recipe) error{s.followRows}
	}
	for _, step := range steps {
		if err := step(old); err != nil {
			return err
		}
	}
	next := s.recipe(old.key)
	faults := slices.Concat(newFaults(old.outOfStep(), next.outOfStep()),
		newFaults(old.unreadable(true), next.unreadable(true)))
	if len(faults) == 0 && len(next.gaps) > len(old.gaps) {
		faults = append(faults, next.gaps[len(next.gaps)-1].fault)
	}
	if len(faults) > 0 {
		return refusal(fault{faults[0].file, 0, "afterwards " + faults[0].text}, old.key)
	}
	return nil
}

// layoutFlags returns the flags that give a server its layout, less those that it has right.
// Sizes are written by size, which may let them follow the point.
func layoutFlags(engine engines.Engine, has tuner.Settings, w tuner.Workers,
	size func(string, int) string) []tuner.Part {
	f := flagsOf(has)
	var parts []tuner.Part
	set := func(when, name, value string) {
		condition, _ := tuner.ParseCondition(when) // those below are sound
		name, _ = spelling(name, engine, has)
		parts = append(parts, tuner.Part{When: condition, Set: map[string]string{name: value}})
	}
	toggle := func(name string, want bool, on, off string) {
		if f.on(script.Normal(name)) != want {
			set(map[bool]string{true: on, false: off}[want], name, strconv.FormatBool(want))
		}
	}
	tp, dp := f.size("tensor-parallel-size", "tp-size", "tp"), f.size("data-parallel-size", "dp-size", "dp")
	ep := f.size("expert-parallel-size", "moe-expert-parallel-size", "ep-size", "ep")
	spread := engine == engines.VLLM && w.DPAttention
	if spread && tp >= 0 && dp >= 0 && (dp <= 1 || max(tp, 1)*dp != w.TP) {
		set("dp-attn", "tensor-parallel-size", "1")
		set("dp-attn", "data-parallel-size", size("$TP", w.TP))
	} else if !spread && tp >= 0 && max(tp, 1) != w.TP && engine != engines.Other {
		set(map[bool]string{true: "not dp-attn"}[dp > 1], "tensor-parallel-size", size("$TP", w.TP))
	}
	switch engine {
	case engines.VLLM:
		if !spread && dp > 1 {
			set("not dp-attn", "data-parallel-size", "1")
		}
		toggle("enable-expert-parallel", w.EP > 1, "ep>1", "ep<=1")
	case engines.ATOM:
		toggle("enable-expert-parallel", w.EP > 1, "ep>1", "ep<=1")
		toggle("enable-dp-attention", w.DPAttention, "dp-attn", "not dp-attn")
	case engines.SGLang:
		if ep >= 0 && max(ep, 1) != max(w.EP, 1) {
			set(map[bool]string{true: "ep>1"}[ep == 0], "expert-parallel-size", size("$EP", w.EP))
		}
		toggle("enable-dp-attention", w.DPAttention, "dp-attn", "not dp-attn")
		if w.DPAttention && (dp == 0 || dp == 1 || dp > w.TP) {
			set("dp-attn", "data-parallel-size", size("$TP", w.TP))
		} else if !w.DPAttention && dp > 1 {
			set("not dp-attn", "data-parallel-size", "1")
		}
	case engines.TensorRTLLM:
		if ep > 0 && ep != max(w.EP, 1) {
			set("", "moe_expert_parallel_size", size("$EP", w.EP))
		}
		toggle("enable_attention_dp", w.DPAttention, "dp-attn", "not dp-attn")
	default:
	}
	return parts
}

// followInScript has a script take from the master what it had fixed, or had no flag for.
func (s *stages) followInScript(old *recipe) error {
	var change tuner.Change
	for _, p := range s.recipe(old.key).served {
		known := slices.ContainsFunc(old.served, func(q served) bool { return q.Workers == p.Workers })
		if known || p.run == nil || p.run.Server == nil {
			continue
		}
		parts := layoutFlags(old.engine(), p.settings, p.Workers, func(variable string, _ int) string { return variable })
		change = change.With(tuner.Change{Parts: parts})
	}
	return s.set([]tuner.Key{old.key}, change)
}

var notInName = regexp.MustCompile(`\W+`)

// addVariants gives each new point that no variant serves an override of its own, after that of the nearest point.
func (s *stages) addVariants(old *recipe) error {
	for _, p := range s.recipe(old.key).served {
		models := list.Filter(old.served, func(q served) bool {
			return q.source.file == p.source.file && len(q.variants) > 0
		})
		if len(p.variants) > 0 || len(models) == 0 || slices.Contains(old.points(), p.Point) {
			continue
		}
		var points []tuner.Point
		for _, q := range models {
			points = append(points, q.Point)
		}
		near := models[slices.Index(points, nearestPoint(points, p.Point))]
		v := near.variants[0]
		if v.block == "" || p.source.selector != "" {
			return refusal(fault{file: v.file, text: fmt.Sprintf("it has no variant for %s, and its row picks among no "+
				"overrides; add one by hand", p.ID())}, old.key)
		}
		doc, err := s.yaml(v.file)
		if err != nil {
			return err
		}
		err = s.rewriteYAML(v.file, func(root *yamlfile.Node) error {
			block := root.Get("override_" + notInName.ReplaceAllString(string(p.ID()), "_"))
			return s.writeVariant(block, doc.Get(v.block), old, near, p)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stages) writeVariant(block *yamlfile.Node, model *plain.Value, old *recipe, near, p served) error {
	v := near.variants[0]
	var errs []error
	set := func(text string, path ...string) { errs = append(errs, block.Get(path...).Set(yamlfile.Auto(text))) }
	loads := strings.ReplaceAll(model.Get("benchmark", "env", "CONC").String(), `"`, "")
	var copyOf func(at *plain.Value) yamlfile.Value
	copyOf = func(at *plain.Value) yamlfile.Value {
		switch {
		case at.Is(plain.Map):
			var pairs []yamlfile.Pair
			for _, item := range at.Items {
				if v.zipped() && item.Is(plain.List) && len(item.Items) > 0 {
					one := *item.Items[min(v.index, len(item.Items)-1)]
					if len(item.Items) > 1 && strings.ReplaceAll(item.String(), `"`, "") == loads {
						one.Text = strconv.Itoa(p.Conc) // it has followed the load so far
					}
					pairs = append(pairs, yamlfile.Pair{Key: item.Key, Value: valueFor(&one)})
				} else {
					pairs = append(pairs, yamlfile.Pair{Key: item.Key, Value: copyOf(item)})
				}
			}
			return yamlfile.Map(pairs...)
		default:
			return valueFor(at)
		}
	}
	errs = append(errs, block.Set(copyOf(model)))
	env := s.inputs(old.entry, p.row, p.Point).Env
	for _, name := range []string{"CONC", "KV_OFFLOADING", "TOTAL_CPU_DRAM_GB", "ISL", "OSL"} {
		if name == "CONC" || v.Get("benchmark", "env", name).Set() {
			errs = append(errs, block.Get("benchmark", "env", name).Set(yamlfile.String(env[name])))
		}
	}
	if v.Get("roles", "agg", "gpus").Set() {
		set(strconv.Itoa(p.GPUs()), "roles", "agg", "gpus")
	}
	return errors.Join(append(errs, writeLayout(block, old.engine(), v.roles[0], near.Workers, p.Workers))...)
}

// writeLayout gives a role of a srt-slurm recipe the flags for other workers than it has.
func writeLayout(block *yamlfile.Node, engine engines.Engine, r role, from, to tuner.Workers) error {
	if from.Count = to.Count; from == to {
		return nil
	}
	var errs []error
	set := func(name, value string) {
		name, given := spelling(name, engine, r.Settings)
		if !given && engine == engines.TensorRTLLM {
			name = deploy.TensorRTName(name)
		}
		errs = append(errs, block.Get(r.args...).Get(name).Set(yamlfile.Auto(value)))
	}
	size := func(_ string, n int) string { return strconv.Itoa(max(n, 1)) }
	for _, part := range layoutFlags(engine, r.Settings, to, size) {
		for name, value := range part.Set {
			set(name, value)
		}
	}
	if engine == engines.SGLang && from.DPAttention && to.DPAttention &&
		flagsOf(r.Settings).size("data-parallel-size", "dp-size", "dp") == from.TP {
		set("data-parallel-size", size("", to.TP))
	}
	if from.PP != to.PP {
		set("pipeline-parallel-size", size("", to.PP))
	}
	return errors.Join(errs...)
}

// valueFor returns what has been read, to be written again.
func valueFor(v *plain.Value) yamlfile.Value {
	var pairs []yamlfile.Pair
	var items []yamlfile.Value
	for _, item := range v.Items {
		items = append(items, valueFor(item))
		pairs = append(pairs, yamlfile.Pair{Key: item.Key, Value: items[len(items)-1]})
	}
	return map[plain.Kind]yamlfile.Value{
		plain.Null: yamlfile.Nothing(), plain.String: yamlfile.String(v.Text), plain.Literal: yamlfile.Auto(v.Text),
		plain.List: yamlfile.List(items...).Flow(), plain.Map: yamlfile.Map(pairs...),
	}[v.Kind]
}

// usersOf returns the recipes that run a file.
func (r *repository) usersOf(name string) (users []*recipe) {
	for _, key := range r.keys() {
		if slices.Contains(r.files(r.entries[key]), name) {
			users = append(users, r.resolve(r.entries[key]))
		}
	}
	return users
}

// dropVariants removes the overrides that have lost their last point.
func (s *stages) dropVariants(old *recipe) error {
	for _, v := range old.variantsUsed() {
		if v.block == "" || v.block == baseBlock {
			continue
		}
		uses := usesOf(v.file, s.usersOf(v.file))
		if len(uses) == 0 || slices.ContainsFunc(uses, func(u *use) bool { return u.block == v.block }) {
			continue
		}
		if err := s.rewriteYAML(v.file, func(root *yamlfile.Node) error { return root.Get(v.block).Delete() }); err != nil {
			return err
		}
	}
	return nil
}

// blockOf returns the place in which a variant has the last word.
func blockOf(root *yamlfile.Node, v *variant) *yamlfile.Node {
	if v.block == "" {
		return root
	}
	return root.Get(v.block)
}

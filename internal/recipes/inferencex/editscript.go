package inferencex

import (
	"fmt"
	"slices"

	"nightjar/internal/list"
	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

func (ed *edit) rewriteScript(name string, users []*recipe) ([]byte, error) {
	s, err := ed.script(name)
	if err != nil {
		return nil, err
	}
	change, err := ed.changeFor(name, users)
	if err != nil {
		return nil, err
	}
	var named, variables []string
	for _, step := range ed.change.Steps() {
		named = slices.Concat(named, sortedKeys(step.Set), sortedKeys(step.Env))
		variables = slices.Concat(variables, sortedKeys(step.Env), step.UnsetEnv)
	}
	for _, flag := range named {
		if role, _ := tuner.CutRole(flag); role != "" {
			return nil, fmt.Errorf("it has no %s role of its own", role)
		}
	}
	var cases []script.Case
	var known []tuner.Settings
	for _, rec := range users {
		if rec.engine() != users[0].engine() {
			return nil, fmt.Errorf("%s runs another engine from the same script", rec.key)
		}
		for _, p := range rec.served {
			if p.source.file == name {
				cases = append(cases, ed.cases(rec, p)...)
				known = append(known, p.settings)
			}
		}
	}
	for _, variable := range variables {
		if _, given := cases[0].Inputs.Env[variable]; given {
			return nil, fmt.Errorf("%s comes from the workflow and the master config, not from the script", variable)
		}
	}
	return s.Edit(users[0].engine(), respell(change, users[0].engine(), known), cases)
}

// cases returns a point, its evaluation, and its neighbours across the edges
// of the change's condition.
func (ed *edit) cases(rec *recipe, p served) []script.Case {
	eval := ed.inputs(rec.entry, p.row, p.Point)
	eval.Env["EVAL_ONLY"] = "true"
	eval.Env["RUN_EVAL"] = "true"
	eval.Env["EVAL_MAX_MODEL_LEN"] = "16384"
	cases := []script.Case{{Inputs: p.inputs, Point: p.Point}, {Inputs: eval, Point: p.Point, Purpose: script.Evaluated}}
	var probes []tuner.Point
	for _, step := range ed.change.Steps() {
		for _, clause := range step.When {
			probes = list.AppendNew(probes, neighbours(p.Point, clause)...)
		}
	}
	for _, probe := range probes {
		cases = append(cases, script.Case{Inputs: ed.inputs(rec.entry, p.row, probe), Point: probe, Purpose: script.Probed})
	}
	return cases
}

// neighbours returns a point moved to either side of a clause.
func neighbours(p tuner.Point, clause tuner.Clause) []tuner.Point {
	var all []tuner.Point
	numbers := map[tuner.Field]*int{
		tuner.FieldConc: &p.Conc, tuner.FieldISL: &p.ISL, tuner.FieldOSL: &p.OSL, tuner.FieldTP: &p.Workers.TP,
		tuner.FieldEP: &p.Workers.EP, tuner.FieldPP: &p.Workers.PP,
		tuner.FieldDCP: &p.Workers.DCP, tuner.FieldPCP: &p.Workers.PCP,
	}
	switch number := numbers[clause.Field]; {
	case number != nil:
		for *number = max(clause.Value-1, 1); *number <= min(clause.Value, maxLength)+1; *number++ {
			all = append(all, p)
		}
	case clause.Field == tuner.FieldDPAttention:
		p.Workers.DPAttention = !p.Workers.DPAttention
		all = append(all, p)
	case clause.Field == tuner.FieldOffload && p.Dataset == tuner.Agentic:
		for _, p.Offload = range []string{"", "dram"} {
			all = append(all, p)
		}
	}
	return all
}

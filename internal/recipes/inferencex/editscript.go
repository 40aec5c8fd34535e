package inferencex

import (
	"fmt"
	"slices"

	"nightjar/internal/recipes/inferencex/script"
	"nightjar/tuner"
)

func (ed *edit) rewriteScript(name string, users []*recipe) ([]byte, error) {
	s, err := ed.script(name)
	if err != nil {
		return nil, err
	}
	for _, flag := range slices.Concat(sortedKeys(ed.change.Set), sortedKeys(ed.change.Env)) {
		if role, _ := splitRole(flag); role != "" {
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
	for _, variable := range slices.Concat(sortedKeys(ed.change.Env), ed.change.UnsetEnv) {
		if _, given := cases[0].Inputs.Env[variable]; given {
			return nil, fmt.Errorf("%s comes from the workflow and the master config, not from the script", variable)
		}
	}
	return s.Edit(users[0].engine(), respell(ed.change.With(ed.acceptance[name]), users[0].engine(), known), cases)
}

// cases returns a point, its evaluation, and its neighbours across the edges
// of the change's condition.
func (ed *edit) cases(rec *recipe, p served) []script.Case {
	eval := ed.inputs(rec.entry, p.row, p.Point)
	eval.Env["EVAL_ONLY"] = "true"
	eval.Env["RUN_EVAL"] = "true"
	eval.Env["EVAL_MAX_MODEL_LEN"] = "16384"
	cases := []script.Case{{Inputs: p.inputs, Point: p.Point}, {Inputs: eval, Point: p.Point, Purpose: script.Evaluated}}
	for _, clause := range ed.change.When {
		for _, value := range []int{clause.Value - 1, clause.Value, clause.Value + 1} {
			probe := p.Point
			fields := map[tuner.Field]*int{tuner.FieldConc: &probe.Conc, tuner.FieldISL: &probe.ISL, tuner.FieldOSL: &probe.OSL, tuner.FieldTP: &probe.Workers.TP, tuner.FieldEP: &probe.Workers.EP}
			if value < 1 {
				continue
			} else if field := fields[clause.Field]; field != nil {
				*field = value
			} else {
				probe.Workers.DPAttention = !probe.Workers.DPAttention
			}
			cases = append(cases, script.Case{Inputs: ed.inputs(rec.entry, p.row, probe), Point: probe, Purpose: script.Probed})
		}
	}
	return cases
}

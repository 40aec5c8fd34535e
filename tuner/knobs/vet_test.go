package knobs_test

import (
	"strings"
	"testing"

	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestAnotherModelIsMeasuredOnlyWithAnEval(t *testing.T) {
	r := tuner.Recipe{Engine: engines.VLLM, Points: []tuner.Point{{ISL: 8, OSL: 8, Conc: 1}}}
	for _, change := range []tuner.Change{
		{Set: map[string]string{"model": "org/small"}},
		{Set: map[string]string{"model_path": "org/small"}},
		{Env: map[string]string{"MODEL_ID": "org/small"}},
	} {
		r.Eval = false
		if _, err := knobs.Vet(r, change, engines.Builtin()); err == nil || !strings.Contains(err.Error(), "an eval") {
			t.Errorf("%s without an eval: %v", change, err)
		}
		r.Eval = true
		cautions, err := knobs.Vet(r, change, engines.Builtin())
		if err != nil || !strings.Contains(strings.Join(cautions, " "), "another model") {
			t.Errorf("%s with an eval: %q, %v", change, cautions, err)
		}
	}
}

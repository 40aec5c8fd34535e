package native_test

import (
	"fmt"
	"strings"
	"testing"

	"nightjar/tuner"
)

func TestPartsAndFollowingValuesBecomeOverrides(t *testing.T) {
	low := tuner.Condition{{Field: tuner.FieldConc, Op: tuner.Less, Value: 64}}
	after, err := edited(files{recipeFile: head + "args: {a: 1, j: '{\"x\":1,\"y\":2}'}\nenv: {B: 2}\n"}, tuner.Change{
		Set:   pairs{"slots": "$((CONC*2))", "length": "$((ISL+OSL))"},
		Parts: []tuner.Part{{When: low, Unset: []string{"a", "j.x"}, UnsetEnv: []string{"B"}, Env: pairs{"C": "$CONC"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	r := read(t, after)
	for i, want := range []string{
		`{map[j:{"y":2} length:2048 slots:8] map[C:4]}`, `{map[a:1 j:{"x":1,"y":2} length:2048 slots:128] map[B:2]}`,
	} {
		if got := fmt.Sprint(r.At(r.Points[i].ID())); got != want {
			t.Errorf("point %d has %s in\n%s", i, got, after[recipeFile])
		}
	}
}

func TestADeploymentCannotFollowTheLoad(t *testing.T) {
	_, err := edited(sourced("args: args", "args: [--a, x]\n"), tuner.Change{Set: pairs{"a": "$CONC"}})
	if err == nil || !strings.Contains(err.Error(), "same flags at every load") {
		t.Error(err)
	}
}

func TestAValueDoesNotFollowASizeThatThePointLacks(t *testing.T) {
	recipe := files{recipeFile: head + "args: {tensor-parallel-size: 2, enable-expert-parallel: true}\n"}
	if _, err := edited(recipe, tuner.Change{Set: pairs{"a": "$EP"}}); err == nil {
		t.Error("$EP was taken for 1")
	}
	after, err := edited(recipe, tuner.Change{Set: pairs{"a": "$TP"}})
	if err != nil || read(t, after).Settings.Args["a"] != "2" {
		t.Errorf("%v\n%s", err, after[recipeFile])
	}
}

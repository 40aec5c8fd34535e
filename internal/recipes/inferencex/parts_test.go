package inferencex_test

import (
	"maps"
	"strings"
	"testing"

	"nightjar/agent/seam"
	"nightjar/internal/recipes/inferencex"
	fixture "nightjar/internal/test/inferencextest"
	"nightjar/tuner"
)

// Every setting of every recipe can be made to follow the point, and be removed from some points alone.
func TestPartsReachExactlyTheirPoints(t *testing.T) {
	t.Parallel()
	made := 0
	for _, files := range []repo{fixture.Files(), fixture.Newest()} {
		for key, r := range read(t, files.tree()) {
			if !r.Editable || r.ImageOnly || r.SharedSettings || r.Agentic() {
				continue
			}
			low := tuner.Condition{{Field: tuner.FieldConc, Op: tuner.AtMost, Value: r.Points[0].Conc}}
			after, _ := files.edit(t, tuner.Change{
				Set: pairs("slots", "$((CONC*2))", "gone", "7"), Env: pairs("RANKS", "r${TP}x", "GONE", "1"),
				Parts: []tuner.Part{{When: low, Unset: []string{"gone"}, UnsetEnv: []string{"GONE"}, Set: pairs("slots", "$CONC")}},
			}, seam.PullLink{Number: 1}, key)
			got := read(t, after.tree())[key]
			for _, p := range r.Points {
				want, slots := r.At(p.ID()), "$CONC"
				if !low.Holds(p) {
					want.Args["gone"], want.Env["GONE"], slots = "7", "1", "$((CONC*2))"
				}
				want.Args["slots"], _ = tuner.ValueAt(slots, p)
				want.Env["RANKS"], _ = tuner.ValueAt("r${TP}x", p)
				at := got.At(p.ID())
				if p.Disaggregated() {
					at.Env = want.Env // each role has its own TP
				}
				if !maps.Equal(at.Args, want.Args) || !maps.Equal(at.Env, want.Env) {
					t.Errorf("%s at %s has\n%v, not\n%v\n%s", key, p.ID(), at, want, diff(files, after))
				}
			}
			made++
		}
	}
	if made < 6 {
		t.Errorf("only %d recipes were edited", made)
	}
}

func TestAScriptGetsItsOwnVariables(t *testing.T) {
	t.Parallel()
	files := repo(fixture.Files())
	for _, test := range []struct {
		change tuner.Change
		want   string
	}{
		{tuner.Change{Set: pairs("slots", "$CONC")}, `--slots "$CONC"`},
		{tuner.Change{Set: pairs("slots", "$((CONC * EP))")}, `--slots "$((CONC * ${EP_SIZE:-1}))"`},
		{tuner.Change{Set: pairs("config", `{"size":$CONC}`)}, `--config '{"size":'"$CONC"'}'`},
		{tuner.Change{Env: pairs("A", "1"), When: when("not dp-attn")}, `"${DP_ATTENTION:-false}" != "true"`},
		{tuner.Change{Env: pairs("A", "1"), When: when("kv-offloading=none,conc>8")}, `"${KV_OFFLOADING:-none}" == "none" &&`},
	} {
		if after, _ := files.edit(t, test.change, seam.PullLink{}, fixture.Branching); !strings.Contains(diff(files, after), test.want) {
			t.Errorf("%s made\n%s", test.change, diff(files, after))
		}
	}
}

func TestWhatCannotFollowThePointIsRefused(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		key    tuner.Key
		change tuner.Change
		want   string
	}{
		{fixture.Disaggregated, tuner.Change{Set: pairs("slots", "$CONC")}, "serves both"},
		{fixture.Branching, tuner.Change{Set: pairs("slots", "$((CONC/(TP-TP)))")}, "has no value"},
		{fixture.Branching, tuner.Change{Parts: []tuner.Part{{When: when("kv-offload-backend=hicache"), Unset: []string{"a"}}}}, "no point"},
	} {
		_, err := inferencex.Format{}.Edit(repo(fixture.Files()).tree(), []tuner.Key{test.key}, test.change, seam.PullLink{})
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: %v", test.change, err)
		}
	}
}

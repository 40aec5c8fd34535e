package layout_test

import (
	"fmt"
	"testing"

	"nightjar/policies"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/layout"
)

func at(tp, conc int) tuner.Point {
	return tuner.Point{ISL: 1024, OSL: 1024, Conc: conc, Workers: tuner.Workers{TP: tp}}
}

func row(tp, conc int, rate float64) tuner.OfficialRow {
	speed := rate * float64(tp) / float64(conc)
	return tuner.OfficialRow{Point: at(tp, conc),
		Metrics: tuner.Metrics{policies.Throughput: rate, policies.Interactivity: speed}}
}

func changes(ideas []layout.Idea) (all string) {
	for _, idea := range ideas {
		all += fmt.Sprintf("[%s]", idea.Change)
	}
	return all
}

func TestLayoutsAreComparedOnRaysAndNeverTakeMoreGPUs(t *testing.T) {
	r := tuner.Recipe{Points: []tuner.Point{at(4, 8), at(4, 16), at(4, 32)}}
	own := []tuner.OfficialRow{
		row(4, 8, 100), row(4, 16, 160), row(4, 32, 240),
		row(2, 4, 80), row(2, 8, 161), row(2, 16, 300), row(2, 32, 450), row(8, 16, 200),
	}
	sibling := tuner.Recipe{Key: "sibling", Points: []tuner.Point{at(2, 4), at(1, 4)}}
	got := changes(layout.Layouts(r, [][]tuner.OfficialRow{own}, []tuner.Recipe{sibling}))
	// The sibling's TP2 is known to lose, and only its TP1 is news.
	if want := "[--row 1k1k/tp2=16 --row 1k1k/tp4=8,16][--row 1k1k/tp1=4 --row 1k1k/tp4=8,32]"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestOnlyARisingEndIsExtended(t *testing.T) {
	r := tuner.Recipe{Points: []tuner.Point{at(4, 8), at(4, 16)}}
	for name, test := range map[string]struct {
		rows []tuner.OfficialRow
		want string
	}{
		"rising":       {[]tuner.OfficialRow{row(4, 8, 100), row(4, 16, 160)}, "[--row 1k1k/tp4=8,16,32]"},
		"flat":         {[]tuner.OfficialRow{row(4, 8, 100), row(4, 16, 105)}, ""},
		"too slow":     {[]tuner.OfficialRow{row(4, 8, 20), row(4, 16, 32)}, ""},
		"tried before": {[]tuner.OfficialRow{row(4, 8, 100), row(4, 16, 160), row(4, 32, 150)}, ""},
		"unknown":      {nil, ""},
	} {
		if got := changes(layout.Extensions(r, test.rows)); got != test.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestADeploymentKeepsItsGPUs(t *testing.T) {
	r := tuner.Recipe{Engine: engines.VLLM, Points: []tuner.Point{at(4, 8), at(4, 16)}}
	r.Settings.Args = map[string]string{"tensor-parallel-size": "4"}
	check := func(r tuner.Recipe, want string) {
		t.Helper()
		if got := changes(layout.ByFlags(r, nil, engines.Builtin())); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	deployed, listed, single := r, r, r
	deployed.Uniform = true
	listed.Tune = []tuner.Choice{{Name: "tensor-parallel-size", Values: []string{"1", "8"}}}
	single.Points = []tuner.Point{at(4, 1)}
	check(r, "[--set tensor-parallel-size=2]")
	check(deployed, "[--set data-parallel-size=2 --set tensor-parallel-size=2]")
	replicated := deployed
	replicated.Replicas = 3
	check(replicated, "[--set tensor-parallel-size=2][--set data-parallel-size=2 --set tensor-parallel-size=2]")
	check(listed, "[--set tensor-parallel-size=1]")
	check(single, "")

	smaller := tuner.Recipe{Points: []tuner.Point{at(2, 4), at(2, 8)}}
	if layout.Allowed(tuner.NewMatch(r, smaller)) != nil || layout.Allowed(tuner.NewMatch(deployed, smaller)) == nil ||
		layout.Allowed(tuner.NewMatch(smaller, r)) == nil {
		t.Error("a night may take fewer GPUs, but for a deployment's, and never more")
	}
	for replicas, allowed := range map[int]bool{0: false, 3: false, 6: true, 7: false} {
		smaller.Replicas = replicas
		if err := layout.Allowed(tuner.NewMatch(replicated, smaller)); (err == nil) != allowed {
			t.Errorf("%d replicas of 2 GPUs in place of 3 of 4: %v", replicas, err)
		}
	}
}

func TestASiblingShowsARatioOfPrefillToDecode(t *testing.T) {
	ratio := func(prefill, decode, conc int) tuner.Point {
		p := at(4, conc)
		p.MultiNode = true
		p.Workers.Count, p.Decode = prefill, tuner.Workers{Count: decode, TP: 4}
		return p
	}
	r := tuner.Recipe{Points: []tuner.Point{ratio(2, 4, 96), ratio(2, 2, 512)}}
	sibling := tuner.Recipe{Points: []tuner.Point{ratio(3, 3, 96), ratio(4, 4, 1024)}}
	ideas := layout.Layouts(r, nil, []tuner.Recipe{sibling})
	if got := changes(ideas); got != "[--row 1k1k/2xtp4+4xtp4=none --row 1k1k/3xtp4+3xtp4=96]" {
		t.Fatalf("got %s", got)
	}
	after, err := layout.Apply(r.Points, ideas[0].Change)
	if pairing := tuner.PairPoints(r.Points, after); err != nil || len(pairing.Pairs) != 2 || !pairing.Moved() {
		t.Errorf("got %v, %v", after, err)
	}
}

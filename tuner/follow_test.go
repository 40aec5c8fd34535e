package tuner_test

import (
	"testing"

	"nightjar/tuner"
)

var followed = tuner.Point{ISL: 8192, OSL: 1024, Conc: 48, Workers: tuner.Workers{TP: 4}, Offload: "dram"}

func TestAValueFollowsThePoint(t *testing.T) {
	for value, want := range map[string]string{
		"$CONC": "48", "${TP}x$EP": "4x1", "$((CONC*2))": "96", "$(( ($ISL + ${OSL}) / TP ))": "2304",
		"$((CONC>64?CONC:64))": "64", `{"a":[$CONC]}`: `{"a":[48]}`, "5$": "5$", "$((CONC-(TP)))": "44",
		"[$CONC]": "[48]", "1,$CONC": "1,48", "ep": "ep", "tp-4": "tp-4", "2*4": "2*4", "concat": "concat", "{}": "{}",
	} {
		if err := (tuner.Change{Set: map[string]string{"a": value}}).CheckValues(); err != nil {
			t.Errorf("%s is refused: %v", value, err)
		}
		if got, err := tuner.ValueAt(value, followed); got != want || err != nil {
			t.Errorf("%s is %s, %v", value, got, err)
		}
	}
	for _, value := range []string{
		"$conc", "$CONCURRENCY", "$(nproc)", "${CONC:-4}", "$((CONC*1.5))", "$((CONC=2))", "$((CONC*X))", "$((CONC*2)",
		"$((010))", "$((CONC++))", "$((CONC) + (2))", "$CONC/$HOME", "$(())",
		"$CONC*2", "2 * ${CONC}", "$ISL+$OSL", "$((CONC*2))+1", "CONC*2", "((CONC*2))", "conc", "=conc", "=2*tp", "{CONC}", "$[CONC/2]",
	} {
		if err := (tuner.Change{Parts: []tuner.Part{{Env: map[string]string{"A": value}}}}).CheckValues(); err == nil {
			t.Errorf("%s is accepted", value)
		}
	}
}

func FuzzValue(f *testing.F) {
	f.Add("a$((CONC > 4 ? ${TP} : 1))$ISL")
	f.Fuzz(func(t *testing.T, value string) {
		terms, err := tuner.Terms(value)
		joined := ""
		for _, term := range terms {
			joined += term.Text
			_, _ = term.At(followed)
		}
		if err == nil && joined != value {
			t.Errorf("%q splits into %q", value, joined)
		}
	})
}

func TestAConditionTestsAnyFieldOfARow(t *testing.T) {
	for text, want := range map[string]bool{
		"not dp-attn": true, "dp-attn=false": true, "!dp-attn, not conc>=64": true, "not dp-attn!=true": false,
		"kv-offloading=dram": true, "KV_Offloading != dram": false, "spec-decoding=none": true, "decode.tp>=1": false, "pp=1": true,
		"conc>4 AND tp=4": true, "conc>4 && tp=8": false,
	} {
		c, err := tuner.ParseCondition(text)
		again, _ := tuner.ParseCondition(c.String())
		if err != nil || c.Holds(followed) != want || again.Holds(followed) != want {
			t.Errorf("%s reads as %s, %v", text, c, err)
		}
	}
}

func TestALaterChangeWinsOverAPart(t *testing.T) {
	c := tuner.Change{Parts: []tuner.Part{{When: tuner.Condition{{Field: tuner.FieldDPAttention}}, Set: map[string]string{"a": "1", "b": "2"}}}}
	got := c.With(tuner.Change{Unset: []string{"a"}}).String()
	if got != `--unset a --change [{"when":"dp-attn","set":{"b":"2"}}]` || len(c.Parts[0].Set) != 2 {
		t.Error(got)
	}
}

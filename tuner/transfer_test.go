package tuner_test

import (
	"fmt"
	"testing"
	"time"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestHintsPutWinsBeforeHabitsAndSkipStrangers(t *testing.T) {
	r := deepseek("mem-fraction-static=0.8")
	sibling := deepseek("mem-fraction-static=0.8", "scheduler-recv-interval=10", "kv-cache-dtype=fp8_e4m3", "port=1", "quirk=1")
	sibling.Key, sibling.Hardware = "sibling", "mi300x"
	stranger := served(policies.SGLang, "", "Qwen/Qwen3-8B", "tokenizer-worker-num=4")
	stranger.Hardware = "h100"
	wins := []tuner.Win{
		{Recipe: served(policies.VLLM, "", r.Model), Change: setting("max-num-seqs=64"), Gain: 0.5},
		{Recipe: sibling, Change: setting("chunked-prefill-size=32768", "$SGLANG_SIMULATE_ACC_LEN=3"), Gain: 0.02},
	}
	hints := func() string {
		return fmt.Sprint(tuner.Hints(r, []tuner.Recipe{r, sibling, stranger}, wins, policies.Builtin()))
	}
	if got := hints(); got != "[--set chunked-prefill-size=32768 --set scheduler-recv-interval=10]" {
		t.Errorf("got %s", got)
	}
	r.Tune = []tuner.Choice{{Name: "quirk", Values: []string{"1", "2"}}}
	if got := hints(); got != "[--set quirk=1]" {
		t.Errorf("within a tune list, got %s", got)
	}
}

func TestRankGoesByGainForCostAndStarvesNobody(t *testing.T) {
	const day = 24 * time.Hour
	proposal := func(key tuner.Key, cost policies.GPUHours, idle time.Duration) tuner.Proposal {
		return tuner.Proposal{Recipes: []tuner.Recipe{{Key: key}}, Change: setting("a=1"), Cost: cost, Idle: idle, Attempted: true}
	}
	for idle, want := range map[time.Duration]string{day: "cheap middling dear ", 31 * day: "dear cheap middling "} {
		got := ""
		for _, p := range tuner.Rank([]tuner.Proposal{proposal("dear", 500, idle), proposal("cheap", 1, day), proposal("middling", 10, day)}) {
			got += string(p.Recipes[0].Key) + " "
		}
		if got != want {
			t.Errorf("with the dear one idle for %v, got %s", idle, got)
		}
	}
}

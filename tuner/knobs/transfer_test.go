package knobs_test

import (
	"fmt"
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestHintsPutWinsBeforeHabitsAndSkipStrangers(t *testing.T) {
	r := tunertest.DeepSeek("mem-fraction-static=0.8")
	sibling := tunertest.DeepSeek("mem-fraction-static=0.8", "scheduler-recv-interval=10", "kv-cache-dtype=fp8_e4m3", "port=1", "quirk=1")
	sibling.Key, sibling.Hardware = "sibling", "mi300x"
	stranger := tunertest.Served(engines.SGLang, "", "Qwen/Qwen3-8B", "tokenizer-worker-num=4")
	stranger.Hardware = "h100"
	wins := []knobs.Win{
		{Recipe: tunertest.Served(engines.VLLM, "", r.Model), Change: tunertest.Setting("max-num-seqs=64"), Gain: 0.5},
		{Recipe: sibling, Change: tunertest.Setting("chunked-prefill-size=32768", "$SGLANG_SIMULATE_ACC_LEN=3"), Gain: 0.02},
	}
	hints := func() string {
		return fmt.Sprint(knobs.Hints(r, []tuner.Recipe{r, sibling, stranger}, wins, engines.Builtin()))
	}
	if got := hints(); got != "[--set chunked-prefill-size=32768 --set scheduler-recv-interval=10]" {
		t.Errorf("got %s", got)
	}
	r.Tune = []tuner.Choice{{Name: "quirk", Values: []string{"1", "2"}}}
	if got := hints(); got != "[--set quirk=1]" {
		t.Errorf("within a tune list, got %s", got)
	}
}

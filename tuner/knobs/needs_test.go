package knobs_test

import (
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
)

func TestKnobsAreWithheldWhereTheyWouldFailOrDoNothing(t *testing.T) {
	const (
		vllm, sglang = engines.VLLM, engines.SGLang
		rocm, moe    = "lmsysorg/sglang:v0.5.16-rocm720", "deepseek-ai/DeepSeek-R1"
		captured     = "max-cudagraph-capture-size"
	)
	for _, c := range []struct {
		engine       engines.Engine
		image, model string
		flags        []string
		knob         engines.Setting
		offered      bool
	}{
		{sglang, "", moe, nil, "$SGLANG_USE_AITER", true},
		{sglang, rocm, moe, nil, "$SGLANG_USE_AITER", false},
		{sglang, rocm, moe, []string{"$SGLANG_USE_AITER=0"}, "$SGLANG_USE_AITER", true},
		{sglang, rocm, moe, nil, "scheduler-recv-interval", true},
		{sglang, rocm, moe, []string{"enable-dp-attention=true"}, "scheduler-recv-interval", false},
		{sglang, rocm, moe, []string{"enable-dp-attention=true", "scheduler-recv-interval=10"}, "scheduler-recv-interval", true},
		{vllm, "", moe, []string{`compilation-config={"mode": 3}`}, captured, true},
		{vllm, "", moe, []string{`compilation-config={"max_cudagraph_capture_size": 512}`}, captured, false},
		{vllm, "", moe, []string{`cc={"cudagraph_capture_sizes": [1, 2]}`}, captured, false},
		{vllm, "", moe, []string{"compilation-config.max_cudagraph_capture_size=512"}, captured, false},
		{vllm, "", moe, nil, "gpu-memory-utilization", true},
		{vllm, "", moe, []string{"kv-cache-memory-bytes=10G"}, "gpu-memory-utilization", false},
		{vllm, "", moe, nil, "moe-backend", true},
		{vllm, "", "deepseek-ai/DeepSeek-R1-Distill-Llama-70B", nil, "moe-backend", false},
		{vllm, "", "deepseek-ai/DeepSeek-R1-0528-Qwen3-8B", nil, "moe-backend", false},
	} {
		r := tunertest.Served(c.engine, c.image, c.model, c.flags...)
		r.Hardware = "mi355x"
		if _, offered := knobNamed(r, c.knob); offered != c.offered {
			t.Errorf("%s on %s in %q with %q: offered is %t", c.knob, c.model, c.image, c.flags, offered)
		}
	}
}

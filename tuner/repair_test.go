package tuner_test

import (
	"strings"
	"testing"

	"nightjar/policies"
	"nightjar/tuner"
)

func TestDiagnose(t *testing.T) {
	const oom, repairable = "torch.OutOfMemoryError: CUDA out of memory.", tuner.CauseRepairable
	vllm := served(policies.VLLM, "", "m", "gpu_memory_utilization=0.9", "swap-space=4")
	for _, c := range []struct {
		tuner.Recipe
		log    string
		cause  tuner.Cause
		repair string
	}{
		{vllm, oom + "\nEngine core initialization failed", repairable, "--set gpu_memory_utilization=0.85"},
		{vllm, "ValueError: No available memory for the cache blocks.", repairable, "--set gpu_memory_utilization=0.95"},
		{vllm, "usage: vllm\nvllm: error: unrecognized arguments: --swap-space 4", repairable, "--unset swap-space"},
		{vllm, "vllm: error: unrecognized arguments: --other", tuner.CauseIncompatible, ""},
		{vllm, "Free memory on device is less than desired GPU memory utilization\n" + oom, tuner.CauseInfrastructure, ""},
		{vllm, "TLS handshake timeout, retrying\n" + oom, repairable, "--set gpu_memory_utilization=0.85"},
		{vllm, "Engine core initialization failed", tuner.CauseUnknown, ""},
		{deepseek(), "Watchdog timeout (300 s)", tuner.CauseAmbiguous, ""},
		{deepseek(), "HIP out of memory", repairable, "--set mem-fraction-static=0.8"},
		{deepseek("mem-fraction-static=0.95"), "Loaded weights leave no GPU memory", tuner.CauseIncompatible, ""},
		{deepseek("cuda-graph-max-bs=512"), oom + "\nCapture cuda graph failed", repairable, "--set cuda-graph-max-bs=256"},
		{deepseek("cuda-graph-max-bs=512"), "error: ambiguous option: --cuda-graph-max-bs could match --cuda-graph-max-bs-decode", repairable, "--rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{deepseek(), "When enabling two batch overlap, moe_a2a_backend cannot be 'none'.", tuner.CauseIncompatible, ""},
		{served(policies.TensorRTLLM, "", "m"), "CUDA runtime error in ::cudaMallocAsync(ptr, n): out of memory", repairable, "--set kv_cache_free_gpu_memory_fraction=0.85"},
		{served(policies.TensorRTLLM, "", "m", "free_gpu_memory_fraction=0.8"), oom, repairable, "--set free_gpu_memory_fraction=0.75"},
		{served(policies.TensorRTLLM, "", "m", "kv_cache_config.free_gpu_memory_fraction=0.8"), oom, repairable, "--set kv_cache_config.free_gpu_memory_fraction=0.75"},
		{served(policies.LlamaCpp, "", "m", "ub=2048"), "failed to allocate compute pp buffers", repairable, "--set ub=1024"},
		{served(policies.LlamaCpp, "", "m", "fa=true"), `error while handling argument "-fa": expected value`, repairable, "--set fa=on"},
		{served(policies.OtherEngine, "", "m", "mem-fraction-static=0.9"), oom, repairable, "--set mem-fraction-static=0.85"},
		{served(policies.OtherEngine, "", "m"), oom, tuner.CauseIncompatible, ""},
	} {
		d := tuner.Diagnose(c.Recipe, tuner.Change{Image: "new:latest"}, tuner.Failure{Kind: tuner.NoStart, Excerpt: c.log}, policies.Builtin())
		if d.Cause != c.cause || strings.TrimPrefix(d.Repair.String(), "--image new:latest ") != c.repair {
			t.Errorf("%q: got %s and %q, want %s and %q", c.log, d.Cause, d.Repair, c.cause, c.repair)
		}
	}
}

func TestARenameThatCameTooEarlyIsTakenBack(t *testing.T) {
	change := tuner.Change{Image: "new:1", Rename: map[string]string{"cuda-graph-max-bs": "cuda-graph-max-bs-decode"}}
	failure := tuner.Failure{Kind: tuner.NoStart, Excerpt: "unrecognized arguments: --cuda-graph-max-bs-decode 64"}
	if d := tuner.Diagnose(deepseek("cuda-graph-max-bs=64"), change, failure, policies.Builtin()); d.Repair.String() != "--image new:1" {
		t.Errorf("got %+v", d)
	}
}

func FuzzDiagnose(f *testing.F) {
	f.Add("unrecognized arguments: --cuda-graph-max-bs\nCUDA out of memory")
	f.Add("a.b\nExtra inputs are not permitted\xff")
	r := deepseek("cuda-graph-max-bs=64", "enable-ep-moe=true")
	f.Fuzz(func(t *testing.T, log string) {
		d := tuner.Diagnose(r, tuner.Change{Image: "new:1"}, tuner.Failure{Kind: tuner.Crashed, Excerpt: log}, policies.Builtin())
		if _, err := tuner.Vet(r, d.Repair, policies.Builtin()); err != nil || d.Repair.Empty() == (d.Cause == tuner.CauseRepairable) {
			t.Fatalf("got %+v, %v", d, err)
		}
	})
}

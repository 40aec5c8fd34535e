package knobs_test

import (
	"strings"
	"testing"

	"nightjar/internal/test/tunertest"
	"nightjar/policies/engines"
	"nightjar/tuner"
	"nightjar/tuner/knobs"
)

func TestDiagnose(t *testing.T) {
	const oom, repairable = "torch.OutOfMemoryError: CUDA out of memory.", knobs.CauseRepairable
	vllm := tunertest.Served(engines.VLLM, "", "m", "gpu_memory_utilization=0.9", "swap-space=4")
	for _, c := range []struct {
		tuner.Recipe
		log    string
		cause  knobs.Cause
		repair string
	}{
		{vllm, oom + "\nEngine core initialization failed", repairable, "--set gpu_memory_utilization=0.85"},
		{vllm, "ValueError: No available memory for the cache blocks.", repairable, "--set gpu_memory_utilization=0.95"},
		{vllm, "usage: vllm\nvllm: error: unrecognized arguments: --swap-space 4", repairable, "--unset swap-space"},
		{vllm, "vllm: error: unrecognized arguments: --other", knobs.CauseIncompatible, ""},
		{vllm, "Free memory on device is less than desired GPU memory utilization\n" + oom, knobs.CauseInfrastructure, ""},
		{vllm, "TLS handshake timeout, retrying\n" + oom, repairable, "--set gpu_memory_utilization=0.85"},
		{vllm, "Engine core initialization failed", knobs.CauseUnknown, ""},
		{vllm, "ImportError: libnvinfer.so.10: cannot open shared object file", knobs.CauseAmbiguous, ""},
		{vllm, "OSError: libopt.so: cannot open shared object file\n" + oom, repairable, "--set gpu_memory_utilization=0.85"},
		{tunertest.DeepSeek(), "Watchdog timeout (300 s)", knobs.CauseAmbiguous, ""},
		{tunertest.DeepSeek(), "HIP out of memory", repairable, "--set mem-fraction-static=0.8"},
		{tunertest.DeepSeek("mem-fraction-static=0.95"), "Loaded weights leave no GPU memory", knobs.CauseIncompatible, ""},
		{tunertest.DeepSeek("cuda-graph-max-bs=512"), oom + "\nCapture cuda graph failed", repairable, "--set cuda-graph-max-bs=256"},
		{tunertest.DeepSeek("cuda-graph-max-bs=512"), "error: ambiguous option: --cuda-graph-max-bs could match --cuda-graph-max-bs-decode", repairable, "--rename cuda-graph-max-bs=cuda-graph-max-bs-decode"},
		{tunertest.DeepSeek(), "When enabling two batch overlap, moe_a2a_backend cannot be 'none'.", knobs.CauseIncompatible, ""},
		{tunertest.Served(engines.TensorRTLLM, "", "m"), "CUDA runtime error in ::cudaMallocAsync(ptr, n): out of memory", repairable, "--set kv_cache_free_gpu_memory_fraction=0.85"},
		{tunertest.Served(engines.TensorRTLLM, "", "m", "free_gpu_memory_fraction=0.8"), oom, repairable, "--set free_gpu_memory_fraction=0.75"},
		{tunertest.Served(engines.TensorRTLLM, "", "m", "kv_cache_config.free_gpu_memory_fraction=0.8"), oom, repairable, "--set kv_cache_config.free_gpu_memory_fraction=0.75"},
		{tunertest.Served(engines.LlamaCpp, "", "m", "ub=2048"), "failed to allocate compute pp buffers", repairable, "--set ub=1024"},
		{tunertest.Served(engines.LlamaCpp, "", "m", "fa=true"), `error while handling argument "-fa": expected value`, repairable, "--set fa=on"},
		{tunertest.Served(engines.Other, "", "m", "mem-fraction-static=0.9"), oom, repairable, "--set mem-fraction-static=0.85"},
		{tunertest.Served(engines.Other, "", "m"), oom, knobs.CauseIncompatible, ""},
	} {
		d := knobs.Diagnose(c.Recipe, tuner.Change{Image: "new:latest"}, tuner.Failure{Kind: tuner.NoStart, Excerpt: c.log}, engines.Builtin())
		if d.Cause != c.cause || strings.TrimPrefix(d.Repair.String(), "--image new:latest ") != c.repair {
			t.Errorf("%q: got %s and %q, want %s and %q", c.log, d.Cause, d.Repair, c.cause, c.repair)
		}
	}
}

func TestARaisedMemoryFractionIsBlamedOnItself(t *testing.T) {
	for _, c := range []struct {
		flags, change, free string
		want                knobs.Cause
	}{
		{"", "gpu-memory-utilization=0.95", "(22.1/23.6 GiB)", knobs.CauseIncompatible},
		{"gpu_memory_utilization=0.8", "gpu_memory_utilization=0.9", "", knobs.CauseIncompatible},
		{"", "gpu-memory-utilization=0.95", "(3.25/23.6 GiB)", knobs.CauseInfrastructure},
		{"", "gpu-memory-utilization=0.85", "(19.9/23.6 GiB)", knobs.CauseInfrastructure},
		{"gpu-memory-utilization=0.95", "max-num-seqs=8", "(22.1/23.6 GiB)", knobs.CauseInfrastructure},
	} {
		log := "ValueError: Free memory on device cuda:0 " + c.free + " on startup is less than desired GPU memory utilization"
		failure := tuner.Failure{Kind: tuner.NoStart, Excerpt: log}
		d := knobs.Diagnose(flagged(engines.VLLM, c.flags), tunertest.Setting(c.change), failure, engines.Builtin())
		if d.Cause != c.want {
			t.Errorf("%s on %q with %s free: %+v", c.change, c.flags, c.free, d)
		}
	}
}

func TestARenameThatCameTooEarlyIsTakenBack(t *testing.T) {
	change := tuner.Change{Image: "new:1", Rename: map[string]string{"cuda-graph-max-bs": "cuda-graph-max-bs-decode"}}
	failure := tuner.Failure{Kind: tuner.NoStart, Excerpt: "unrecognized arguments: --cuda-graph-max-bs-decode 64"}
	if d := knobs.Diagnose(tunertest.DeepSeek("cuda-graph-max-bs=64"), change, failure, engines.Builtin()); d.Repair.String() != "--image new:1" {
		t.Errorf("got %+v", d)
	}
}

func FuzzDiagnose(f *testing.F) {
	f.Add("unrecognized arguments: --cuda-graph-max-bs\nCUDA out of memory")
	f.Add("a.b\nExtra inputs are not permitted\xff")
	r := tunertest.DeepSeek("cuda-graph-max-bs=64", "enable-ep-moe=true")
	f.Fuzz(func(t *testing.T, log string) {
		d := knobs.Diagnose(r, tuner.Change{Image: "new:1"}, tuner.Failure{Kind: tuner.Crashed, Excerpt: log}, engines.Builtin())
		if _, err := knobs.Vet(r, d.Repair, engines.Builtin()); err != nil || d.Repair.Empty() == (d.Cause == knobs.CauseRepairable) {
			t.Fatalf("got %+v, %v", d, err)
		}
	})
}

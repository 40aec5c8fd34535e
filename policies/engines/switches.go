package engines

import (
	"slices"
	"strings"
)

// negatable lists the switches that are on, or left to the engine, unless their
// no- form is given. Other switches are off when left out, and many have no such
// form. SGLang names most of its own disable-NAME, and most of TensorRT-LLM's are keys with values.
var negatable = map[Engine][]string{
	VLLM: strings.Fields(`async-scheduling dcp-q-replicate disable-cascade-attn disable-hybrid-kv-cache-manager
		disable-nccl-for-dp-synchronization enable-batch-sharded-sampling enable-chunked-prefill
		enable-extensible-kv-cache enable-flashinfer-autotune enable-log-deltas enable-prefix-caching
		mm-device-do-normalize scheduler-reserve-full-isl use-tqdm-on-load`),
	SGLang:      {"dcp-replicate-q-proj", "enable-tp-lm-head-all-to-all"},
	TensorRTLLM: {"telemetry"},
	ATOM:        {"enable_prefix_caching"},
	LlamaCpp: strings.Fields(`cache-idle-slots cache-prompt cont-batching escape jinja kv-offload kv-unified mmap
		mmproj-auto mmproj-offload models-autoload op-offload prefill-assistant repack slots ui warmup webui`),
}

// llamaShort are the short forms of llama.cpp's switches that are not off by default.
var llamaShort = map[string]string{"cb": "cont-batching", "kvo": "kv-offload", "e": "escape", "rea": "reasoning"}

// llamaAuto take on, off or auto, and are not off by default.
var llamaAuto = []string{"flash-attn", "fit", "reasoning"}

// TurnOff returns the flag and value that turn off a switch which stays on when
// it is left out. The value is "true" for a flag that takes none.
func (e Engine) TurnOff(name string) (flag, value string, needed bool) {
	long := string(Builtin().Canonical(e, Setting(name)))
	if full, ok := llamaShort[long]; ok && e == LlamaCpp {
		long = full
	}
	if e == LlamaCpp && slices.Contains(llamaAuto, long) {
		return name, "off", true
	}
	for _, own := range negatable[e] {
		if strings.ReplaceAll(own, "_", "-") == long {
			return "no-" + own, "true", true
		}
	}
	return "", "", false
}

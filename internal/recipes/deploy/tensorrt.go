package deploy

import (
	"slices"
	"strings"
)

var (
	// trtllmOptions are on trtllm-serve's command line. The rest of its
	// settings can only be keys of its config file.
	trtllmOptions = strings.Fields(`backend chat_template cp_size custom_tokenizer ep_size extra_llm_api_options
		gpus_per_node host kv_cache_free_gpu_memory_fraction log_level max_batch_size max_beam_width max_num_tokens
		max_seq_len num_postprocess_workers port pp_size reasoning_parser revision served_model_name tokenizer
		tool_parser tp_size trust_remote_code kv_cache_dtype free_gpu_memory_fraction tensor_parallel_size
		pipeline_parallel_size context_parallel_size moe_expert_parallel_size`)
	// trtllmKeys are the keys that people also spell with dashes.
	trtllmKeys = strings.Fields(`allreduce_strategy attn_backend disable_overlap_scheduler enable_attention_dp
		enable_autotuner enable_chunked_prefill enable_iter_perf_stats enable_lm_head_tp_in_adp print_iter_log
		stream_interval`)
)

// IsTensorRTOption reports whether trtllm-serve takes a setting on its command line.
func IsTensorRTOption(name string) bool { return slices.Contains(trtllmOptions, name) }

// IsTensorRTKey reports whether a setting is known as a key of TensorRT-LLM's config file.
func IsTensorRTKey(name string) bool {
	return strings.Contains(name, ".") || slices.Contains(trtllmKeys, name)
}

// TensorRTName returns a setting's name as TensorRT-LLM spells it, if it is one of its own.
func TensorRTName(name string) string {
	if own := strings.ReplaceAll(name, "-", "_"); IsTensorRTKey(own) || IsTensorRTOption(own) {
		return own
	}
	return name
}

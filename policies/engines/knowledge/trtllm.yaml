engine: trtllm
keyed: true
# Dynamo's runtime images bear Dynamo's version, so they do not match.
version: 'tensorrt-llm/release:(\d+\.\d+\.\d+(?:rc\d+)?)'
aliases:
  free_gpu_memory_fraction: kv_cache_free_gpu_memory_fraction
  tp_size: tensor_parallel_size
  pp_size: pipeline_parallel_size
  cp_size: context_parallel_size

# Expert parallelism and attention DP reuse these ranks.
gpus:
  factors: [tensor_parallel_size, pipeline_parallel_size, context_parallel_size]

limits:
  - {name: max_num_tokens, default: 8192, unless: enable_chunked_prefill, what: the length of a prompt}

# Few settings are flags of trtllm-serve. The rest need its configuration file.
# Its two newest flags are taken to start at 1.3.0.
knobs:
  - name: kv_cache_dtype
    values: [fp8]
    default: auto
    needs: [{config_file: false, since: 1.3.0}]
    risk: lossy
    gain: 5%
    why: halves the KV cache, so more requests fit and attention reads less
  - name: kv_cache_config.dtype
    values: [fp8]
    default: auto
    needs: &file [{config_file: true}]
    risk: lossy
    gain: 5%
    why: halves the KV cache, so more requests fit and attention reads less
  - name: cuda_graph_config.enable_padding
    values: [true]
    default: false
    needs: *file
    gain: 4%
    why: pads a batch to the next captured graph, so that none runs without one
  - name: moe_config.backend
    values: [TRTLLM, CUTLASS]
    needs: [{config_file: true, hardware: &blackwell ["b[123]00*", "gb[23]00*"], moe: true, precision: ["*fp4"]}]
    risk: numerics
    gain: 4%
    why: the fastest expert kernel depends on the GPU, the precision and the batch
  - name: moe_config.backend
    values: [TRTLLM, DEEPGEMM]
    needs: [{config_file: true, hardware: *blackwell, moe: true, precision: [fp8]}]
    risk: numerics
    gain: 4%
    why: the fastest expert kernel depends on the GPU, the precision and the batch
  - name: max_batch_size
    values: [=conc, =2*conc]
    default: 2048
    gain: 3%
    why: a limit below the load makes requests queue, and one far above it wastes memory
  - name: max_num_tokens
    values: [=2*seq, =4*seq]
    default: 8192
    # Without chunks, it also bounds the prompts that the server accepts.
    needs: [{benchmark: true}, {has: {enable_chunked_prefill: "*"}}]
    gain: 3%
    why: bounds the tokens of one step, and must hold a whole prompt
  - name: cuda_graph_config.max_batch_size
    values: [=conc]
    needs: *file
    conflicts: [cuda_graph_config.batch_sizes]
    gain: 3%
    why: larger batches run without a graph
  - name: enable_attention_dp
    values: [true]
    default: false
    # A benchmark's points state their own topology.
    needs:
      - {moe: true, min_gpus: 4, benchmark: false, config_file: true}
      - {moe: true, min_gpus: 4, benchmark: false, since: 1.3.0}
    risk: numerics
    gain: 3%
    why: stops the KV cache from being copied to every rank
    caution: it tends to lose at low concurrency
  - name: kv_cache_config.free_gpu_memory_fraction
    values: [0.7, 0.8, 0.9]
    default: 0.9
    needs: *file
    conflicts: [kv_cache_free_gpu_memory_fraction]
    gain: 2%
    why: trades KV cache against headroom
  - name: kv_cache_free_gpu_memory_fraction
    values: [0.7, 0.8, 0.9]
    default: 0.9
    needs: [{config_file: false}, {has: {kv_cache_free_gpu_memory_fraction: "*"}}]
    conflicts: [kv_cache_config.free_gpu_memory_fraction]
    gain: 2%
    why: trades KV cache against headroom
  - name: attention_dp_config.enable_balance
    values: [true]
    default: false
    needs: [{config_file: true, dp_attention: true}]
    gain: 2%
    why: lines prefills up across data-parallel ranks
    caution: it can lengthen the time to first token
  - name: moe_config.use_low_precision_moe_combine
    values: [true]
    default: false
    needs: [{config_file: true, moe: true, hardware: *blackwell, precision: [fp4, nvfp4], min_gpus: 2}]
    risk: lossy
    gain: 2%
    why: compresses the experts' results between GPUs
  - name: allreduce_strategy
    values: [MNNVL]
    default: AUTO
    needs: [{config_file: true, hardware: ["gb[23]00*"], min_gpus: 2}]
    risk: numerics
    gain: 2%
    why: reduces over the rack's NVLink fabric
  - name: num_postprocess_workers
    values: [4, 8]
    default: 0
    gain: 1.5%
    why: detokenises on spare cores
  - name: stream_interval
    values: [10, 50]
    default: 1
    needs: [{config_file: true, benchmark: true}]
    gain: 1.5%
    why: sends several tokens in each chunk, which spares the CPU
    caution: it distorts inter-token latency
  - name: enable_chunked_prefill
    values: [true]
    default: false
    gain: 1.5%
    why: splits long prompts, so that they stall decoding less
  - name: kv_cache_config.enable_block_reuse
    values: [false]
    default: true
    needs: *file
    gain: 1%
    why: spares the upkeep of a cache that the traffic never hits
  - name: kv_cache_config.tokens_per_block
    values: [64, 128]
    default: 32
    # A size that the recipe sets may be the model's only one.
    needs: [{config_file: true, lacks: {kv_cache_config.tokens_per_block: "*"}}]
    gain: 1%
    why: larger KV blocks shorten the block tables
  - name: scheduler_config.capacity_scheduler_policy
    values: [MAX_UTILIZATION, GUARANTEED_NO_EVICT]
    default: GUARANTEED_NO_EVICT
    needs: *file
    gain: 2%
    why: admits requests by the cache that they use now, not by all that they may need
    caution: a request may be paused when the cache fills
  - name: disable_overlap_scheduler
    values: [false]
    default: false
    needs: *file
    gain: 3%
    why: without it, the next step is prepared while the GPU runs this one

speculation:
  settings: ["speculative-config*"]
  switches: [speculative_config.decoding_type]
  depth: speculative_config.max_draft_len
  depths: [1, 2, 3]
  chain: [{has: {speculative_config.max_draft_len: "*"}, lacks: {speculative_config.eagle_choices: "*"}}]
  head: {speculative_config.decoding_type: MTP}
  has_head: [{config_file: true, models: ["*deepseek-r1*", "*deepseek-v3*", "*deepseek-v4*", "*glm-4.[5-7]*", "*glm-5*", "*qwen3.5*", "!*r1*qwen*", "!*r1*llama*", "!*distill*", "!*glm-4.?v*"]}]

renames:
  - {old: pytorch_backend_config.*, new: "*", from: 1.3.0rc7}
  - {old: speculative_config.num_nextn_predict_layers, new: speculative_config.max_draft_len, from: 1.3.0rc16}

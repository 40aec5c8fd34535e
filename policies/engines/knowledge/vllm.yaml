engine: vllm
version: 'vllm(?:-openai[a-z-]*)?:(?:v|.*vllm_)(\d+\.\d+\.\d+(?:rc\d+)?)'
aliases:
  tp: tensor-parallel-size
  pp: pipeline-parallel-size
  dp: data-parallel-size
  ep: enable-expert-parallel
  q: quantization
  cc: compilation-config
  sc: speculative-config
  pcp: prefill-context-parallel-size
  n: nnodes
abbreviated: [tensor-parallel-size, pipeline-parallel-size, data-parallel-size, prefill-context-parallel-size, nnodes, max-model-len, max-logprobs, limit-mm-per-prompt, language-model-only]
variables: {data-parallel-size: $VLLM_DP_SIZE}

# Expert and decode-context parallelism reuse these ranks.
gpus:
  factors: [tensor-parallel-size, pipeline-parallel-size, data-parallel-size, prefill-context-parallel-size]
  nodes: nnodes
  among: device-ids

knobs:
  - name: $VLLM_ROCM_USE_AITER
    values: [1]
    default: 0
    needs: [{hardware: &amd ["mi[0-9]*", "*rocm*"]}]
    risk: numerics
    gain: 8%
    why: is the master switch for AMD's tuned kernels
  - name: enforce-eager
    values: [false]
    default: false
    risk: numerics
    gain: 8%
    why: without it, decoding runs from captured graphs
  - name: kv-cache-dtype
    values: [fp8]
    default: auto
    risk: lossy
    gain: 5%
    why: halves the KV cache, so more requests fit and attention reads less
  - name: max-num-seqs
    values: [=conc, =2*conc, =4*conc]
    raises: {max-num-batched-tokens: =value}
    gain: 4%
    why: a limit below the load makes requests queue, and one far above it wastes graph memory
  - name: max-num-batched-tokens
    values: [4096, 8192, 16384, 32768]
    needs: [{lacks: {no-enable-chunked-prefill: "*"}}]
    gain: 4%
    why: larger steps prefill faster, smaller ones stall decoding less
  - name: enable-dbo
    values: [true]
    needs:
      - has: {enable-expert-parallel: "*", data-parallel-size: "*", all2all-backend: "deepep*"}
        lacks: {data-parallel-size: "1"}
      - has: {enable-expert-parallel: "*", data-parallel-size: "*", all2all-backend: "nixl*"}
        lacks: {data-parallel-size: "1"}
    risk: numerics
    gain: 4%
    why: hides one micro-batch's communication behind the other's compute
    caution: it tends to lose at low concurrency
  - name: attention-backend
    values: [TRITON_ATTN, ROCM_AITER_FA]
    needs: [{hardware: *amd, since: 0.13.0 2025-12-19, models: ["*qwen*", "*llama*", "*gpt-oss*", "*minimax*", "*mistral*"]}]
    conflicts: [attention-config.backend]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: attention-backend
    values: [FLASH_ATTN, FLASHINFER]
    needs: [{hardware: ["h[12]00*", "gh200*", "b[123]00*", "gb[23]00*"], since: 0.13.0 2025-12-19, models: ["*qwen*", "*llama*", "*mistral*"]}]
    conflicts: [attention-config.backend]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: moe-backend
    values: [aiter]
    default: auto
    needs: [{hardware: *amd, since: 0.18.0 2026-03-20, moe: true}]
    risk: numerics
    gain: 3%
    why: uses AMD's fused expert kernels
  - name: enable-expert-parallel
    values: [true]
    # A benchmark's points state their own topology.
    needs: [{moe: true, min_gpus: 2, benchmark: false}]
    risk: numerics
    gain: 3%
    why: gives each GPU whole experts in place of a slice of all
    caution: it tends to lose at low concurrency
  - name: $VLLM_ROCM_QUICK_REDUCE_QUANTIZATION
    values: [INT6, INT4]
    needs: [{hardware: *amd, min_gpus: 2}]
    risk: lossy
    gain: 2.5%
    why: compresses the all-reduce
    caution: InferenceX asks for a three-arm accuracy study of a low-precision all-reduce
  - name: gpu-memory-utilization
    values: [0.85, 0.9, 0.95]
    default: 0.92
    conflicts: [kv-cache-memory-bytes, kv-cache-memory, num-gpu-blocks-override]
    gain: 2%
    why: trades KV cache against headroom
  - name: max-cudagraph-capture-size
    values: [=conc, 1024, 2048]
    needs: [{since: 0.11.1 2025-11-18, lacks: {compilation-config: "*cudagraph_capture_size*"}}]
    conflicts: [enforce-eager, cudagraph-capture-sizes, cuda-graph-sizes, compilation-config.cudagraph_capture_sizes, compilation-config.max_cudagraph_capture_size]
    gain: 2%
    why: larger batches run without a graph, and unused graphs waste memory
  - name: async-scheduling
    values: [true]
    needs: [{since: 0.10.0 2025-07-24, until: 0.14.0 2026-01-20, speculation: false}]
    gain: 2%
    why: schedules the next step while the GPU runs this one; later releases do so by default
  - name: stream-interval
    values: [10, 32]
    default: 1
    needs: [{benchmark: true, since: 0.11.1 2025-11-18}]
    gain: 1.5%
    why: sends several tokens in each chunk, which spares the CPU
    caution: it distorts inter-token latency
  - name: block-size
    values: [32, 64]
    default: 16
    needs: [{lacks: {block-size: "*"}}]
    gain: 1%
    why: larger KV blocks shorten the block tables; a size that the recipe sets may be the model's only one
  - name: no-enable-prefix-caching
    values: [true]
    conflicts: [enable-prefix-caching]
    gain: 1%
    why: spares the upkeep of a cache that the traffic never hits
  - name: moe-backend
    values: [flashinfer_trtllm, flashinfer_cutlass]
    default: auto
    needs: [{hardware: &blackwell ["b[123]00*", "gb[23]00*"], since: 0.18.0 2026-03-20, moe: true, precision: ["*fp4", fp8]}]
    risk: numerics
    gain: 3%
    why: the fastest expert kernel depends on the GPU, the precision and the batch
  - name: compilation-config.cudagraph_mode
    values: [FULL_AND_PIECEWISE, FULL_DECODE_ONLY]
    default: FULL_AND_PIECEWISE
    needs: [{since: 0.11.0 2025-10-02}]
    conflicts: [enforce-eager]
    risk: numerics
    gain: 2%
    why: graphs for mixed batches save launches, and cost memory
  - name: compilation-config.pass_config.fuse_allreduce_rms
    values: [true]
    needs: [{hardware: &nvidia ["h[12]00*", "gh200*", "b[123]00*", "gb[23]00*"], min_gpus: 2, since: 0.13.0 2025-12-19, dp_attention: false}]
    conflicts: [enforce-eager]
    risk: numerics
    gain: 1.5%
    why: fuses the all-reduce with the norm after it
  - name: attention-config.use_trtllm_attention
    values: [true]
    needs:
      - {hardware: *blackwell, since: 0.13.0 2025-12-19, has: {attention-config.backend: FLASHINFER}}
      - {hardware: *blackwell, since: 0.13.0 2025-12-19, has: {attention-backend: FLASHINFER}}
    risk: numerics
    gain: 2%
    why: makes FlashInfer use the attention kernels built for Blackwell at every batch size
  - name: attention-config.use_prefill_query_quantization
    values: [true]
    needs: [{hardware: *blackwell, has: {attention-config.mla_prefill_backend: FLASHINFER, kv-cache-dtype: "fp8*"}}]
    risk: lossy
    gain: 2%
    why: prefills with 8-bit queries
  - name: attention-config.indexer_kv_dtype
    values: [fp8]
    needs: [{hardware: *blackwell, models: ["*minimax-m3*", "minimaxm3*"], since: 0.25.0 2026-07-10}]
    risk: lossy
    gain: 2%
    why: halves the cache that sparse attention's indexer reads
  - name: no-enable-flashinfer-autotune
    values: [true, false]
    default: false
    needs: [{hardware: *nvidia, moe: true, since: 0.18.0 2026-03-20}]
    conflicts: [enable-flashinfer-autotune]
    risk: numerics
    gain: 1.5%
    why: autotuning picks kernels at the start, and may pick worse ones than the defaults
  - name: performance-mode
    values: [interactivity, throughput]
    default: balanced
    needs: [{since: 0.18.0 2026-03-20}]
    gain: 1.5%
    why: moves the defaults for graphs and batch sizes towards light or heavy load
  - name: linear-backend
    values: [flashinfer_cutlass]
    default: auto
    needs: [{hardware: *blackwell, precision: ["*fp4"], since: 0.24.0 2026-06-11}]
    risk: numerics
    gain: 1.5%
    why: the fastest kernel for quantised linear layers depends on their shapes
  - name: no-async-scheduling
    values: [true, false]
    default: false
    needs: [{since: 0.14.0 2026-01-20}]
    conflicts: [async-scheduling]
    gain: 1%
    why: scheduling a step ahead usually pays, but delays each new request by that step
  - name: language-model-only
    values: [true]
    needs: [{benchmark: true, since: 0.18.0 2026-03-20, models: ["*qwen3.[56]*", "*qwen*-vl*", "*kimi-k2.[5-9]*", "*kimi-k3*", "*minimax-m3*", "*gemma-[34]*"]}]
    gain: 1%
    why: leaves the image encoder's memory to the KV cache

speculation:
  settings: ["speculative-config*", spec-method, spec-model, spec-tokens]
  switches: [speculative-config, speculative-config.method, speculative-config.model, spec-method, spec-tokens]
  depth: speculative-config.num_speculative_tokens
  depths: [1, 2, 3]
  chain: [{has: {speculative-config.num_speculative_tokens: "*"}, lacks: {speculative-config: "*token_tree*", speculative-config.method: "d[fs][lp]a*"}}]
  head: {speculative-config.method: mtp}
  has_head: [{since: 0.11.1 2025-11-18, lacks: {pipeline-parallel-size: "[2-9]*"}, models: ["*deepseek-r1*", "*deepseek-v3*", "*deepseek-v4*", "*glm-4.[5-7]*", "*glm-5*", "*qwen3-next*", "*qwen3.[56]*", "*mimo-7b*", "!*r1*qwen*", "!*r1*llama*", "!*distill*", "!*glm-4.?v*"]}]

# A version beside a date is the first release taken to hold that day's change.
renames:
  - {old: num-scheduler-steps, from: 0.10.1 2025-08-12}
  - {old: max-seq-len-to-capture, from: 0.11.0 2025-09-24}
  - {old: cuda-graph-sizes, new: cudagraph-capture-sizes, from: 0.13.0 2025-12-19}
  - {old: $VLLM_ATTENTION_BACKEND, new: attention-backend, from: 0.15.0 2026-01-21}
  - {old: $VLLM_ALL2ALL_BACKEND, new: all2all-backend, from: 0.16.0 2026-02-03}
  - {old: disable-log-requests, from: 0.17.0 2026-03-01, note: requests are not logged by default}
  - {old: swap-space, from: 0.18.0 2026-03-07}
  - {old: $VLLM_USE_FLASHINFER_MOE_FP8, from: &moe_env 0.24.0 2026-06-11, note: &moe_note --moe-backend now chooses the kernel}
  - {old: $VLLM_USE_FLASHINFER_MOE_FP4, from: *moe_env, note: *moe_note}
  - {old: $VLLM_USE_FLASHINFER_MOE_FP16, from: *moe_env, note: *moe_note}

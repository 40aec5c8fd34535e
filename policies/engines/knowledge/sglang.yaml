engine: sglang
version: 'sgl[^:]*:(?:v|sglang-v?)(\d+\.\d+\.\d+(?:rc\d+)?)'
aliases:
  tensor-parallel-size: tp-size
  tp: tp-size
  data-parallel-size: dp-size
  dp: dp-size
  expert-parallel-size: ep-size
  ep: ep-size
  pipeline-parallel-size: pp-size
  pp: pp-size
abbreviated: [tensor-parallel-size, tp-size, pipeline-parallel-size, pp-size, data-parallel-size, dp-size, nnodes, enable-dp-attention, context-length, max-total-tokens]

# DP attention divides the tensor-parallel ranks, and adds none.
gpus:
  factors: [tp-size, pp-size, dp-size]
  shared: {dp-size: enable-dp-attention}
  nodes: nnodes
  first: base-gpu-id
  step: gpu-id-step

knobs:
  - name: enable-two-batch-overlap
    values: [true, false]
    default: false
    # Only these model families implement it. It needs an all-to-all backend
    # or, from July 2026, DP attention.
    needs:
      - models: &overlapped ["*deepseek*", "dsr1*", "dsv*", "*qwen3-*-a[0-9]*b*", "*qwen3*moe*", "*mimo-v2*", "!*r1*qwen*", "!*r1*llama*"]
        has: {moe-a2a-backend: "*"}
        lacks: {moe-a2a-backend: none}
      - {models: *overlapped, dp_attention: true, since: 0.5.15 2026-07-05}
    risk: numerics
    gain: 5%
    why: hides one micro-batch's communication behind the other's compute
    caution: it tends to lose at low concurrency
  - name: $SGLANG_USE_AITER
    values: [1]
    default: 0
    # SGLang's ROCm images set it themselves.
    needs:
      - {hardware: &amd ["mi[0-9]*", "*rocm*"], image: false}
      - {hardware: *amd, has: {$SGLANG_USE_AITER: "0"}}
    risk: numerics
    gain: 5%
    why: uses AMD's tuned kernels
  - name: kv-cache-dtype
    values: [fp8_e4m3]
    default: auto
    risk: lossy
    gain: 5%
    why: halves the KV cache, so more requests fit and attention reads less
  - name: attention-backend
    values: [aiter, triton]
    needs: [{hardware: *amd}]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: attention-backend
    values: [fa3, flashinfer]
    needs: [{hardware: ["h100*", "h200*", "h20*", "gh200*"]}]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: attention-backend
    values: [trtllm_mla, flashinfer]
    needs: [{hardware: &blackwell ["b[123]00*", "gb[23]00*"], models: ["*deepseek-r1*", "*deepseek-v3*", "dsr1*", "*kimi-k2*", "kimik2*", "!*r1*qwen*", "!*r1*llama*"]}]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: attention-backend
    values: [trtllm_mha, flashinfer]
    needs: [{hardware: *blackwell, models: ["*qwen*", "*llama*", "*gpt-oss*"]}]
    risk: numerics
    gain: 3%
    why: the fastest attention kernel depends on the model and the GPU
  - name: moe-runner-backend
    values: [flashinfer_trtllm]
    default: auto
    needs: [{hardware: *blackwell, precision: ["*fp4", fp8], moe: true}]
    risk: numerics
    gain: 3%
    why: uses fused expert kernels built for Blackwell
  - name: chunked-prefill-size
    values: [8192, 16384, 32768, 65536]
    raises: {max-prefill-tokens: =value}
    gain: 3%
    why: larger chunks prefill faster, smaller ones stall decoding less
  - name: max-running-requests
    values: [=conc, =2*conc]
    needs: [{has: {max-running-requests: "*"}}, {speculation: true}]
    gain: 3%
    why: a limit below the load makes requests queue; with speculation it defaults to 48
  - name: cuda-graph-max-bs-decode
    values: [=conc, =2*conc]
    gain: 2.5%
    why: larger batches run without a graph, and unused graphs waste memory
  - name: mem-fraction-static
    values: [0.8, 0.85, 0.9]
    gain: 2%
    why: trades KV cache against room for graphs and activations
  - name: scheduler-recv-interval
    values: [10, 30]
    default: 1
    # Some releases refuse it with DP attention. A recipe that has both shows that its own does not.
    needs:
      - {dp_attention: false}
      - {has: {scheduler-recv-interval: "*"}, lacks: {scheduler-recv-interval: "1"}}
    gain: 2%
    why: polls for new requests less often
    caution: it can lengthen the time to first token
  - name: enable-aiter-allreduce-fusion
    values: [true]
    needs: [{hardware: *amd, min_gpus: 2}]
    risk: numerics
    gain: 2%
    why: fuses the all-reduce with the norm after it
  - name: flashinfer-allreduce-fusion-backend
    values: [auto]
    needs: [{hardware: ["h[12]00*", "gh200*", "b[123]00*", "gb[23]00*"], min_gpus: 2, since: 0.5.17 2026-08-17}]
    conflicts: [enable-flashinfer-allreduce-fusion]
    risk: numerics
    gain: 2%
    why: fuses the all-reduce with the norm after it
  - name: enable-dp-attention
    values: [true]
    # A benchmark's points state their own topology.
    needs: [{moe: true, min_gpus: 4, has: {ep-size: "*"}, benchmark: false}]
    conflicts: [attn-dp-size]
    with: {dp-size: =tp}
    risk: numerics
    gain: 2%
    why: stops the KV cache from being copied to every rank
    caution: it tends to lose at low concurrency
  - name: enable-prefill-delayer
    values: [true]
    needs: [{dp_attention: true, since: 0.5.8 2026-01-23}]
    gain: 1.5%
    why: lines prefills up across data-parallel ranks
    caution: it can lengthen the time to first token
  - name: stream-interval
    values: [10, 30]
    default: 1
    needs: [{benchmark: true}]
    gain: 1.5%
    why: sends several tokens in each chunk, which spares the CPU
    caution: it distorts inter-token latency
  - name: enable-mixed-chunk
    values: [true]
    needs: [{speculation: false}]
    conflicts: [speculative-algorithm]
    gain: 1.5%
    why: decodes in the same batch as a prefill
  - name: disable-radix-cache
    values: [true]
    gain: 1%
    why: spares the upkeep of a cache that the traffic never hits
  - name: tokenizer-worker-num
    values: [4]
    default: 1
    needs: [{since: 0.5.3 2025-10-06}]
    conflicts: [api-key, admin-api-key] # several workers cannot check a key
    gain: 1%
    why: tokenises on spare cores
  - name: num-continuous-decode-steps
    values: [4, 8]
    default: 1
    gain: 0.1%
    why: a vendor's build may run several decode steps between scheduling passes
    caution: mainline SGLang has not read this flag since November 2024, so expect no effect
  - name: page-size
    values: [16, 64]
    default: 1
    # A size that the recipe sets may be the only one that its model or kernel takes.
    needs: [{lacks: {page-size: "*", speculative-eagle-topk: "[2-9]*"}}]
    gain: 1%
    why: larger KV pages shorten the page tables
  - name: enable-dp-lm-head
    values: [true]
    needs: [{dp_attention: true}]
    risk: numerics
    gain: 1.5%
    why: spares an all-gather of the logits across data-parallel ranks
  - name: enable-symm-mem
    values: [true, false]
    default: false
    needs: [{hardware: ["h[12]00*", "gh200*", "b[123]00*", "gb[23]00*"], min_gpus: 2, since: 0.5.3 2025-10-06}]
    risk: numerics
    gain: 1.5%
    why: reduces through NCCL's symmetric memory, which is faster for small messages
  - name: swa-full-tokens-ratio
    values: [0.1, 0.2, 0.5]
    needs: [{has: {swa-full-tokens-ratio: "*"}}, {models: ["*gpt-oss*", "*deepseek-v4*", "*gemma-[34]*", "*mimo-v2*"], since: 0.5.3 2025-10-06}]
    conflicts: [disable-hybrid-swa-memory]
    gain: 1.5%
    why: splits the KV cache between sliding-window and full layers
  - name: hicache-write-policy
    values: [write_back, write_through, write_through_selective]
    default: write_through
    needs: &hicache [{has: {enable-hierarchical-cache: "*"}}]
    gain: 3%
    why: decides how early a prefix is copied to the host, and so how much is copied
  - name: hicache-io-backend
    values: [direct]
    default: kernel
    needs: *hicache
    with: {hicache-mem-layout: page_first_direct}
    gain: 2%
    why: copies pages to the host without a GPU kernel

speculation:
  settings: ["speculative-*"]
  switches: [speculative-algorithm, speculative-algo]
  depth: speculative-num-steps
  verified: speculative-num-draft-tokens
  depths: [1, 2, 3, 5]
  chain: [{has: {speculative-num-steps: "*", speculative-eagle-topk: "1"}}]
  head: {speculative-algorithm: EAGLE, speculative-eagle-topk: 1}
  has_head: [{lacks: {pp-size: "[2-9]*", enable-mixed-chunk: "*"}, models: ["*deepseek-r1*", "*deepseek-v3*", "*deepseek-v4*", "*glm-4.[5-7]*", "*glm-5*", "*qwen3-next*", "*qwen3.[56]*", "*mimo-7b*", "!*r1*qwen*", "!*r1*llama*", "!*distill*", "!*glm-4.?v*"]}]

# A version beside a date is the first release taken to hold that day's change.
renames:
  - {old: cuda-graph-max-bs, new: cuda-graph-max-bs-decode, from: 0.5.20 2026-09-08}
  - {old: cuda-graph-bs, new: cuda-graph-bs-decode, from: 0.5.20 2026-09-08}
  - {old: piecewise-cuda-graph-max-tokens, new: cuda-graph-max-bs-prefill, from: 0.5.20 2026-09-08}
  - {old: nsa-prefill-backend, new: dsa-prefill-backend, from: 0.5.20 2026-09-08}
  - {old: nsa-decode-backend, new: dsa-decode-backend, from: 0.5.20 2026-09-08}
  - {old: enable-flashinfer-allreduce-fusion, new: flashinfer-allreduce-fusion-backend, value: auto, from: 0.5.20 2026-09-08}
  - {old: enable-ep-moe, new: ep-size, value: =tp, from: 0.5.5 2025-10-25}
  - {old: enable-deepep-moe, new: moe-a2a-backend, value: deepep, from: 0.5.5 2025-10-25}
  - {old: enable-flashinfer-trtllm-moe, new: moe-runner-backend, value: flashinfer_trtllm, from: 0.5.5 2025-10-25}
  - {old: $SGLANG_ENABLE_SPEC_V2, from: 0.5.14 2026-06-11}

engine: atom
version: '_atom(\d+\.\d+\.\d+)'
aliases:
  tp: tensor-parallel-size
  dp: data-parallel-size
abbreviated: [tensor-parallel-size, data-parallel-size, max-model-len]

gpus:
  factors: [tensor-parallel-size, pipeline-parallel-size, data-parallel-size]

knobs:
  - name: enable-tbo
    values: [true, false]
    default: false
    needs: [{dp_attention: true, models: ["*deepseek*", "dsr1*", "dsv*", "!*r1*qwen*", "!*r1*llama*"], since: 0.1.3 2026-06-01}]
    risk: numerics
    gain: 5%
    why: hides one micro-batch's communication behind the other's compute
    caution: it tends to lose below a concurrency of 256
  - name: kv_cache_dtype
    values: [fp8]
    default: bf16
    risk: lossy
    gain: 5%
    why: halves the KV cache, so more requests fit and attention reads less
  - name: max-num-seqs
    values: [=conc, =2*conc]
    gain: 3%
    why: a limit below the load makes requests queue, and one far above it wastes graph memory
  - name: max-num-batched-tokens
    values: [16384, 32768]
    default: 16384
    gain: 3%
    why: larger steps prefill faster, smaller ones stall decoding less
  - name: $AITER_QUICK_REDUCE_QUANTIZATION
    values: [INT4]
    needs: [{min_gpus: 2}]
    risk: lossy
    gain: 2.5%
    why: compresses the all-reduce
    caution: InferenceX asks for a three-arm accuracy study of a low-precision all-reduce
  - name: gpu-memory-utilization
    values: [0.85, 0.9, 0.95]
    default: 0.9
    gain: 2%
    why: trades KV cache against headroom
  - name: $OMP_NUM_THREADS
    values: [1]
    gain: 1%
    why: stops the workers' CPU threads from competing
  - name: no-enable_prefix_caching
    values: [true]
    needs: [{since: 0.1.3 2026-06-01}]
    conflicts: [enable_prefix_caching]
    gain: 1%
    why: spares the upkeep of a cache that the traffic never hits

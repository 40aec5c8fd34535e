engine: llama.cpp
version: '[:-]b(\d{3,})'
aliases:
  np: parallel
  c: ctx-size
  b: batch-size
  ub: ubatch-size
  fa: flash-attn
  t: threads
  tb: threads-batch
  ctk: cache-type-k
  ctv: cache-type-v
  ngl: n-gpu-layers
  gpu-layers: n-gpu-layers
  kvu: kv-unified
  no-kvu: no-kv-unified
  cb: cont-batching
  nocb: no-cont-batching
  sm: split-mode
  ncmoe: n-cpu-moe
  cram: cache-ram
  bs: backend-sampling
  m: model
  hf: hf-repo
  md: spec-draft-model
  model-draft: spec-draft-model
  n: n-predict
  predict: n-predict
  draft: draft-max
  draft-n: draft-max
  draft-n-min: draft-min
  ctkd: spec-draft-type-k
  ctvd: spec-draft-type-v
  cache-type-k-draft: spec-draft-type-k
  cache-type-v-draft: spec-draft-type-v
  ts: tensor-split
  dev: device
  mg: main-gpu
  devd: spec-draft-device
  device-draft: spec-draft-device
  mm: mmproj
  mmu: mmproj-url
variables:
  ctx-size: $LLAMA_ARG_CTX_SIZE
  parallel: $LLAMA_ARG_N_PARALLEL
  kv-unified: $LLAMA_ARG_KV_UNIFIED
  n-predict: $LLAMA_ARG_N_PREDICT
  reasoning-budget: $LLAMA_ARG_THINK_BUDGET
  image-max-tokens: $LLAMA_ARG_IMAGE_MAX_TOKENS
  mmproj: $LLAMA_ARG_MMPROJ
  device: $LLAMA_ARG_DEVICE
  tensor-split: $LLAMA_ARG_TENSOR_SPLIT
  split-mode: $LLAMA_ARG_SPLIT_MODE
  main-gpu: $LLAMA_ARG_MAIN_GPU
  rpc: $LLAMA_ARG_RPC

gpus:
  spreads: true
  devices: device
  shares: tensor-split
  single: {split-mode: none}
  main: main-gpu
  draft: spec-draft-device
  remote: rpc

# Without a count of slots, the server has one, or several that share the whole context.
limits:
  - {name: ctx-size, unbounded: [0], divided_by: parallel, unless: kv-unified, since: b6000, what: the context of a request}

knobs:
  - name: parallel
    values: [=0.5*conc, =conc]
    default: 4
    # Even on a benchmark, each slot must hold a request.
    raises: {ctx-size: =1.25*value*seq}
    gain: 30%
    why: requests beyond the slots wait, and a fuller batch reads the weights once for more tokens
    caution: each slot needs KV cache for a context of its own
  - name: flash-attn
    values: ["on", "off"]
    default: "on" # auto, which turns it on wherever the backend has it
    needs: [{lacks: {cache-type-v: "[qi]*", split-mode: tensor}}]
    risk: numerics
    gain: 20%
    why: fuses attention into one kernel
  - name: ubatch-size
    values: [128, 512, 2048]
    default: 512
    raises: {batch-size: =value}
    risk: numerics
    gain: 20%
    why: larger micro-batches prefill faster and need more memory
  - name: n-gpu-layers
    values: [999]
    needs: [{has: {n-gpu-layers: "*"}, lacks: {n-gpu-layers: "a*"}, hardware: &gpu ["*cuda*", "*rocm*", "*vulkan*", "*rtx*", "[abhl][0-9]*", "g[bh][0-9]*", "mi[0-9]*"]}]
    risk: numerics
    gain: 20%
    why: every layer left on the CPU slows each token
  - name: no-cont-batching
    values: [false]
    default: false
    gain: 15%
    why: without it, a request joins the batch as soon as a slot is free
  - name: cache-type-k
    values: [q8_0]
    default: f16
    risk: lossy
    gain: 10%
    why: halves the keys that attention reads
  - name: cache-type-v
    values: [q8_0]
    default: f16
    with: {flash-attn: "on"}
    risk: lossy
    gain: 10%
    why: halves the values that attention reads; it needs flash attention
  - name: n-cpu-moe
    values: [=0.5*current, =0.75*current]
    risk: numerics
    gain: 10%
    why: keeps more experts on the GPU
  - name: threads
    values: [=0.5*current, =2*current]
    gain: 5%
    why: the best count is near the number of free physical cores
    caution: the best count depends on the machine
  - name: batch-size
    values: [2048, 4096]
    default: 2048
    needs: [{has: {batch-size: "*"}}, {hardware: *gpu}]
    risk: numerics
    gain: 4%
    why: bounds the tokens of one step
  - name: kv-unified
    values: [true]
    needs: [{has: {parallel: "*"}, since: b6000}]
    conflicts: [no-kv-unified]
    gain: 3%
    why: lets the slots share one KV buffer
  - name: split-mode
    values: [row]
    default: layer
    needs: [{min_gpus: 2, hardware: *gpu}]
    risk: numerics
    gain: 3%
    why: keeps every GPU busy on each token
  - name: backend-sampling
    values: [true]
    needs: [{hardware: *gpu, since: b7700}]
    risk: numerics
    gain: 2%
    why: samples on the GPU
    caution: llama.cpp calls it experimental
  - name: cache-ram
    values: [0]
    default: 8192
    needs: [{since: b6800}]
    gain: 1%
    why: spares the upkeep of a prompt cache that the traffic never hits

speculation:
  settings: ["spec-*", "draft-*"]
  switches: [spec-type, spec-draft-model]
  depth: spec-draft-n-max
  depths: [2, 3, 8]
  chain: [{has: {spec-type: "draft*"}}, {has: {spec-draft-model: "*"}}]
  head: {spec-type: draft-mtp}
  # Most conversions drop the head, and those that keep it say so in their names.
  has_head: [{since: b9222, models: ["*mtp*"]}]

renames:
  - {old: flash-attn, if: [true], new: flash-attn, value: "on", from: b6441, note: it now takes a value}
  - {old: draft-max, new: spec-draft-n-max, from: b9222}
  - {old: draft-min, new: spec-draft-n-min, from: b9222}

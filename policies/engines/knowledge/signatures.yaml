# The signature that matches earliest in a log wins; on one line, the first
# listed. Wrappers such as "Engine core initialization failed" have none, so
# that the error before them is read.
signatures:
  - name: memory-share
    match: '(\((?P<free>[\d.]+)/(?P<total>[\d.]+) GiB\) on startup )?is less than desired GPU memory utilization'
    class: infrastructure
    why: something else holds the GPU's memory
    share: gpu-memory-utilization
  - name: gpu-occupied
    match: 'memory capacity is unbalanced|device\(s\) is/are busy or unavailable'
    class: infrastructure
    why: something else holds the GPU's memory
  - name: port-taken
    match: 'Address already in use|EADDRINUSE|couldn.t bind HTTP server socket'
    class: infrastructure
    why: the port was taken
  - name: disk-full
    match: 'No space left on device|Disk quota exceeded'
    class: infrastructure
    why: the disk is full
  - name: host-access
    match: 'permission denied.*docker\.sock|docker\.sock.*permission denied|Cannot connect to the Docker daemon|\bEACCES\b|Stale file handle'
    class: infrastructure
    why: the host denied access to its own files or container runtime
  - name: node-fault
    match: 'uncorrectable ECC error|has fallen off the bus|No (CUDA|HIP) GPUs are available|DUE TO (NODE FAILURE|PREEMPTION)|runner has received a shutdown signal|lost communication with the server'
    class: infrastructure
    why: the node or one of its GPUs failed
  - name: network
    match: 'Temporary failure in name resolution|TLS handshake timeout|toomanyrequests|429 Client Error'
    class: infrastructure
    warning: true
    why: a download failed

  - name: unknown-flag
    match: 'unrecognized arguments?|ambiguous option|got invalid argument|error: invalid argument|argument has been removed|error while handling argument|No such option|unknown (option|flag|argument)'
    class: unknown-flag
    why: the engine rejected a flag
  - name: unknown-key
    match: 'Extra inputs are not permitted'
    class: unknown-flag
    why: the engine rejected a key
  - name: unknown-variable
    match: 'Unknown vLLM environment variable'
    class: unknown-flag
    warning: true
    why: the engine no longer reads a variable

  # Too little KV cache and too little headroom both read as "out of memory",
  # but they move the memory fraction in opposite directions.
  - name: kv-budget
    match: 'Not enough memory\. Please try to increase|Loaded weights leave no GPU memory|No available memory for the cache blocks|larger than the available KV cache'
    class: settings
    why: the memory fraction leaves too little for the KV cache
    repairs: &more_kv
      - {name: mem-fraction-static, engine: sglang, from: 0.85, add: 0.05, max: 0.95}
      - {name: gpu-memory-utilization, engine: vllm, from: 0.92, add: 0.05, max: 0.97}
      - {name: gpu-memory-utilization, engine: atom, from: 0.9, add: 0.05, max: 0.97}
      - {name: kv_cache_config.free_gpu_memory_fraction, add: 0.05, max: 0.95}
      - {name: kv_cache_free_gpu_memory_fraction, add: 0.05, max: 0.95}
      - {name: $VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS, engine: vllm, since: 0.20.2, set: "0"}
  - name: graph-memory
    match: &oom '(CUDA|HIP)( error:)? out of memory|CUDA runtime error.*: out of memory|OutOfMemoryError|HSA_STATUS_ERROR_OUT_OF_RESOURCES|hipErrorOutOfMemory'
    also: 'capture_end|Capture cuda graph failed'
    class: settings
    why: capturing graphs ran out of memory
    repairs:
      - {name: cuda-graph-max-bs-decode, times: 0.5, min: 32}
      - {name: max-cudagraph-capture-size, times: 0.5, min: 32}
      - {name: cuda_graph_config.max_batch_size, times: 0.5, min: 32}
      - &less_sglang {name: mem-fraction-static, engine: sglang, from: 0.85, add: -0.05, min: 0.5}
      - &less_vllm {name: gpu-memory-utilization, engine: vllm, from: 0.92, add: -0.05, min: 0.5}
      - &less_atom {name: gpu-memory-utilization, engine: atom, from: 0.9, add: -0.05, min: 0.5}
      - &less_key {name: kv_cache_config.free_gpu_memory_fraction, add: -0.05, min: 0.3}
      - &less_trtllm {name: kv_cache_free_gpu_memory_fraction, engine: trtllm, from: 0.9, add: -0.05, min: 0.3}
  - name: headroom
    match: *oom
    class: settings
    why: too little GPU memory is left for activations
    repairs: [*less_sglang, *less_vllm, *less_atom, *less_key, *less_trtllm]
  - name: compute-buffer
    match: 'failed to allocate compute'
    class: settings
    why: llama.cpp's compute buffers do not fit
    repairs:
      - {name: ubatch-size, engine: llama.cpp, from: 512, times: 0.5, min: 32}
  - name: kv-buffer
    match: 'failed to allocate buffer for kv cache'
    class: settings
    why: llama.cpp's KV cache does not fit
    repairs:
      - {name: ctx-size, times: 0.5, min: 2048}
      - {name: n-gpu-layers, times: 0.75, min: 1}
  - name: kv-pressure
    match: 'KV cache pool is full\. Retract requests'
    class: settings
    warning: true
    why: the KV cache is too small for the load
    repairs: *more_kv

  - name: deepgemm-address
    match: 'CUDA_ERROR_ILLEGAL_ADDRESS'
    also: 'deep_?gemm'
    class: settings
    why: DeepGEMM's compiled kernels crash on this image
    repairs:
      - {name: $SGLANG_ENABLE_JIT_DEEPGEMM, engine: sglang, set: "0"}
      - {name: $VLLM_USE_DEEP_GEMM, engine: vllm, set: "0"}
  - name: draft-capture
    match: 'trtllm_batched_gemm_runner\.cu'
    class: settings
    why: the draft model's graphs fail above a batch of 64
    repairs:
      - {name: cuda-graph-max-bs-decode, engine: sglang, from: 512, max: 64}
      - {name: max-running-requests, max: 64}
  - name: unsupported-gpu
    match: 'sm_100 <= arch|q2k_indices must be contiguous|no kernel image is available|CUDA driver version is insufficient'
    class: incompatible
    why: the image's kernels do not work on this GPU
  - name: precondition
    match: 'When enabling two batch overlap|Microbatching currently only supports|is not valid for this configuration|requires flash_attn|invalid choice'
    class: incompatible
    why: a setting is not valid with the rest of the recipe

  - name: watchdog
    match: 'watchdog timeout|collective operation timeout'
    class: ambiguous
    why: the server hung
  # Engines also log this of libraries that they can do without.
  - name: missing-library
    match: 'error while loading shared libraries|(Import|OS)Error: \S+: cannot open shared object file'
    class: ambiguous
    warning: true
    why: a shared library is missing, or not on LD_LIBRARY_PATH

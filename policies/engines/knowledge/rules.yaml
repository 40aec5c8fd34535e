rules:
  - kind: forbidden
    names: [$SGLANG_SIMULATE_ACC_*, $TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS, "*synthetic-acceptance*", spec-decode-acceptance-*]
    why: it fakes the acceptance of draft tokens
  - kind: forbidden
    names: [speculative-config*]
    values: ["*synthetic*"]
    why: it fakes the acceptance of draft tokens
  - kind: forbidden
    names: [hf-overrides*, json-model-override-args, override-kv, model-kwargs*]
    why: it overrides the model's configuration, which can skip layers, experts or heads
  - kind: forbidden
    names: [load-format]
    values: [dummy]
    why: it serves random weights in place of the model
  - kind: forbidden
    names: [$SGLANG_NVFP4_CKPT_FP8_NEXTN_MOE]
    except: ["0", "false"]
    why: it lowers the draft model's precision
  - kind: forbidden
    names: [$VLLM_MOE_ROUTING_SIMULATION_STRATEGY, $ENABLE_PERFECT_ROUTER]
    except: ["", "0", "false"]
    why: it replaces the model's routing with an even spread

  - kind: lossy
    names: [kv-cache-dtype, kv-cache-config.dtype, cache-type-k, cache-type-v, spec-draft-type-k, spec-draft-type-v]
    except: [auto, f16, f32, bf16, fp16, float16, bfloat16]
    why: it quantises the KV cache
  - kind: lossy
    names: [quantization, quantization-config*, torchao-config, online-quant-config, speculative-draft-model-quantization]
    except: [none, unquant]
    why: it quantises weights
  - kind: lossy
    names: [$*_QUICK_REDUCE_QUANTIZATION, moe-config.use-low-precision-moe-combine]
    except: [none, fp, "false"]
    why: it lowers the precision of what GPUs exchange
  - kind: lossy
    names: ["attention-config.*kv-dtype", "attention-config.*quantization", "attention-config.*fp[48]*"]
    except: [auto, bf16, bfloat16, "false"]
    why: it lowers the precision of attention
  - kind: lossy
    names: [allreduce-strategy]
    values: [lowprecision]
    why: it lowers the precision of what GPUs exchange
  - kind: lossy
    names: [mamba-ssm-dtype, mamba-ssm-cache-dtype, kv-cache-config.mamba-ssm-cache-dtype]
    except: [auto, float32]
    why: it keeps recurrent state below 32 bits
  - kind: lossy
    names: ["speculative-config.*relaxed*", speculative-accept-threshold-*]
    except: ["false", "1", "1.0"]
    why: it accepts draft tokens that the model would not have chosen

  - kind: weights
    names: [model, model-path, model-id, model-url, m, mu, hf, hfr, hff, hf-repo, hf-file, revision, $MODEL, $MODEL_ID, $MODEL_NAME, $MODEL_PATH, $LLAMA_ARG_MODEL*, $LLAMA_ARG_HF_*]
    why: it serves another model

  - kind: numerics
    names: ["*attention-backend", "*moe*backend", "*gemm*backend", "*sa-*-backend", "speculative-*", "spec-*", compilation-config*, dtype, enable-torch-compile, $*AITER*, $*FLASHINFER*, $*DEEPGEMM*, $*DEEP_GEMM*]
    why: it changes the kernels that run

  - kind: cache-off
    names: [disable-radix-cache, no-enable-prefix-caching, no-cache-prompt]
    except: ["false"]
    why: it turns the prefix cache off
  - kind: cache-off
    names: [enable-prefix-caching, kv-cache-config.enable-block-reuse, cache-prompt, cache-ram]
    values: ["false", "0"]
    why: it turns the prefix cache off

  - kind: topology
    names: [dp-size, attn-dp-size, data-parallel-*, ep-size, "*expert-parallel-size", enable-expert-parallel, enable-ep-moe, enable-dp-attention, enable-attention-dp, "*context-parallel-size", dcp-size, enable-hierarchical-cache, enable-lmcache, "kv-offloading-*", hicache-size, hicache-ratio, speculative-algorithm, speculative-algo, speculative-config, speculative-config.method, speculative-config.decoding-type, num-speculative-tokens, spec-method, spec-tokens]
    why: each point states its own parallelism, offloading and speculation

  - kind: fixed
    names: [model, model-*, "*-model", "*.model", "*-path", "*-dir", "*-file", "*-url", hf-*, tokenizer, revision, served-model-name, alias, "lora*", "*chat-template*", "*-parser", "*generation-config", n-predict, config, extra-llm-api-options]
    why: it says what is served
  - kind: fixed
    names: [max-model-len, context-length, max-seq-len, ctx-size]
    why: it bounds the requests that the server accepts
  - kind: fixed
    names: [tp-size, tensor-parallel-size, pp-size, pipeline-parallel-size, nnodes, node-rank, "dist-*", "disaggregation-*", kv-transfer-config, $*_VISIBLE_DEVICES]
    why: it sets the topology, which is part of each point
  - kind: fixed
    names: [host, port, path, "*-port", "*api-key*", "ssl-*", "allowed-*", tools, trust-remote-code, "*middleware*", "*plugin*", "*-cls", "*logit*-processor*", $*TOKEN, $*KEY, $*SECRET*, $*PASSWORD*, $*PROXY, $*ENDPOINT, $*URL]
    why: it decides who can reach the server, or what it trusts
  - kind: fixed
    names: [$*PATH, $*_DIR, $*HOME, $*PLUGIN*, $LD_*, $DYLD_*, $PYTHON*, $BASH*, $ENV, $IFS, $SHELL*, $PS4, $NODE_*, $PERL*, $GIT_*, $PIP_*, $UV_*]
    why: it can change the code that runs
  - kind: fixed
    names: [$ARGS, $IMAGE, $MODEL, $ISL, $OSL, $CONC, $PORT, $TP, $EP_SIZE, $RESULT_*, $LAUNCH_ID, $RANDOM_RANGE_RATIO, $NUM_PROMPTS, $REQUESTS, $MAX_MODEL_LEN]
    why: it belongs to the benchmark, not to the server

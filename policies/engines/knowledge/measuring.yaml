# What can make a measurement unfair, on any engine.

# Lines that an engine logs when it stops serving to build or tune a kernel.
compilations:
  - '(?:compilation|autotuning) during inference:' # vLLM, vllm/utils/jit_monitor.py
  - 'to compile after serving started' # SGLang, srt/utils/triton_load_watch.py
  - 'Entering DeepGEMM JIT Pre-Compile|Try DeepGEMM JIT Compiling' # SGLang
  - 'Triton autotuning for function' # Triton, which vLLM tells to print it
  - 'start build \[\w+\] under' # AITER
  - "compiling pipeline: base = '" # llama.cpp on Metal, in its debug log

# Mixtures of experts, by name. The first pattern that matches decides, and ! marks a dense model.
moe_models: [
  "!*distill*", "!*deepseek-r1*qwen*", "!*deepseek-llm*", "!*deepseek-coder-[0-9]*", "!*glm-4-9b*", "!*glm-4-32b*", "!*chatglm*",
  "*deepseek*", "dsr1*", "dsv*", "*moe*", "*-a[0-9]*b*", "*[0-9]x[0-9]*b*", "qwen3.5", "*qwen3-next*", "*qwen3-coder-next*",
  "*kimi*", "*glm*", "*minimax*", "*gpt-oss*", "gptoss*", "*mixtral*", "*llama-4*", "*llama4*", "*dbrx*", "*grok*",
  "*jamba*", "*mimo-v2*", "*mistral-large-3*", "*longcat*",
]

rules:
  - kind: speculation
    names: ["speculative*", "spec-*", "*speculative-tokens", "draft*", "*-draft", "ngram-prompt-lookup-*", "*eagle*", "*mtp*", "$*_SPEC_*", "$*SPECULATIVE*", "$*_DRAFT*", "$*_MTP*", "$*EAGLE*"]
    why: it tunes speculative decoding
  - kind: experts
    names: ["*moe*", "*expert*", "*eplb*", "deepep-*", ep-size]
    except: ["false", "0", "1", none, auto]
    why: only a mixture of experts has it

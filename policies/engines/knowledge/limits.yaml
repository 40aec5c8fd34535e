# What bounds a request, on any engine.
limits:
  - {name: max-model-len, what: &context the context of a request}
  - {name: context-length, what: *context}
  - {name: max-seq-len, what: *context}
  - {name: max-total-tokens, what: *context}
  - {name: ctx-size, unbounded: [0], what: *context}
  - {name: max-input-len, what: &prompt the length of a prompt}
  - {name: max-input-length, what: *prompt}
  - {name: max-input-tokens, what: *prompt}
  - {name: n-predict, unbounded: [-1], what: &answer the length of an answer}
  - {name: "*generation-config.max-*tokens", what: *answer}
  - {name: "preferred-sampling-params.max-*tokens", what: *answer}
  - {name: max-new-tokens, what: *answer}
  - {name: max-output-tokens, what: *answer}
  - {name: max-tokens, what: *answer}
  - {name: reasoning-budget, unbounded: [-1], what: the length of the model's reasoning}
  - {name: "limit-mm-*", what: "the images, audio or video in a request"}
  - {name: "mm-processor-kwargs.max-*", what: &detail the detail of an image}
  - {name: image-max-tokens, what: *detail}
  - {name: max-logprobs, default: 20, unbounded: [-1], what: the log-probabilities that a request may ask for}
  - {name: max-beam-width, default: 1, what: the beams that a request may ask for}
  - {name: max-queued-requests, what: &waiting the requests that may wait}
  - {name: max-num-queued-reqs, what: *waiting}
  - {name: max-num-queued-tokens, what: the prompt tokens that may wait}
  - {name: max-lora-rank, default: 16, what: the rank of an adapter}

  - {name: language-model-only, kind: removes, what: &media "images, audio and video"}
  - {name: "no-mmproj", kind: removes, what: *media}
  - {name: "no-mmproj-auto", kind: removes, what: *media}
  - {name: mmproj, kind: provides, what: *media}
  - {name: mmproj-url, kind: provides, what: *media}
  - {name: enable-multimodal, kind: provides, what: *media}
  - {name: skip-tokenizer-init, kind: removes, what: text}
  - {name: allow-auto-truncate, kind: removes, what: a long prompt whole}
  - {name: disable-sliding-window, kind: removes, what: a context beyond the sliding window}
  - {name: enable-auto-tool-choice, kind: provides, what: &tools tools}
  - {name: tool-call-parser, kind: provides, what: *tools}
  - {name: tool-parser, kind: provides, what: *tools}
  - {name: no-jinja, kind: removes, what: *tools}
  - {name: enable-lora, kind: provides, what: adapters}
  - {name: enable-prompt-embeds, kind: provides, what: embeddings as a prompt}

# The GPUs of an engine that has no sizing of its own.
gpus:
  factors: [tensor-parallel-size, tensor-parallel, tp-size, tp, pipeline-parallel-size, pp-size, pp, data-parallel-size, dp-size, dp, num-shard]
  shared: {dp-size: enable-dp-attention, dp: enable-dp-attention}
  nodes: nnodes
  shares: tensor-split

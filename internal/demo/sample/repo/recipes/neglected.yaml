# Set up in a hurry. With no `tune`, Nightjar searches the llama.cpp catalogue.
engine: llama.cpp
model: {{quote .Model}}
gpus: 1
serve: {{quote .Serve}}
args:
  threads: 1
  ctx-size: 4096
  parallel: 1
  ubatch-size: 2
  flash-attn: "off"
workloads:
  - {isl: 128, osl: 4, concurrency: [1, 2, 4], requests: 4}

# Set up in a hurry. With no `tune`, Nightjar searches the llama.cpp catalogue.
engine: llama.cpp
model: {{quote .Model}}
gpus: 1
serve: {{quote .Serve}}
args:
  threads: 1
  ctx-size: 8192
  parallel: 1
  ubatch-size: 4
  flash-attn: "off"
workloads:
  - {isl: 32, osl: 16, concurrency: [32], requests: 32}

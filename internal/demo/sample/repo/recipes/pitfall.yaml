# Well set. The one change to try does harm.
engine: llama.cpp
model: {{quote .Model}}
gpus: 1
serve: {{quote .Serve}}
args:
  threads: 1
  ctx-size: 8192
  parallel: 32
workloads:
  - {isl: 32, osl: 16, concurrency: [32], requests: 32}
tune:
  ubatch-size: [1]

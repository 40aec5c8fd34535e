# Well set. The one change to try does harm.
engine: llama.cpp
model: {{quote .Model}}
gpus: 1
serve: {{quote .Serve}}
args:
  threads: 1
  ctx-size: 4096
  parallel: 8
workloads:
  - {isl: 128, osl: 4, concurrency: [8], requests: 8}
tune:
  ubatch-size: [1]

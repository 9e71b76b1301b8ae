# Read by the launcher, the tap and the report service. booster.example.yaml has every key.
prometheus:
  url: http://prometheus-operated.monitoring:9090

engine:
  model: Qwen/Qwen3-8B
  tensor_parallel_size: 1 # Keep nvidia.com/gpu in engine.yaml the same.
  lmcache:
    mode: "off" # With "server", set cpu_size for each GPU. It counts against the container's memory.

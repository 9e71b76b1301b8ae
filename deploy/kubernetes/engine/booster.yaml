# Read by the launcher and the tap. Give it the objectives of ../booster.yaml, since the tap has a bucket edge at each.
engine:
  model: Qwen/Qwen3-8B
  tensor_parallel_size: 1 # Keep nvidia.com/gpu in engine.yaml the same.
  lmcache:
    mode: "off" # With "server", set cpu_size for each GPU. It counts against the container's memory.

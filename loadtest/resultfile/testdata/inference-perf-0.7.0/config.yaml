server:
  type: vllm
  model_name: sim-32b

# Copy this to booster.yaml, or name it with --config. Every key is optional.
# The values that are not commented out are the defaults. See docs/configuration.md.

prometheus:
  url: http://127.0.0.1:9090         # With any path prefix, such as /prometheus on Mimir.
  # tenant: team-a                   # Sent as X-Scope-OrgID.
  # selector: namespace="prod"       # Which replicas count.
  #
  # Any key of Prometheus' own HTTP client configuration works here:
  # authorization: {credentials_file: token.txt}
  # basic_auth: {username: me, password_file: password.txt}
  # tls_config: {ca_file: ca.pem}

objectives:
  availability: 99.9%                # Of the time, at least.
  error_ratio: 0.1%
  ttft_p95: 200ms                    # vLLM's nearest bucket edges are 100ms and 250ms.
  itl_p95: 50ms
  # Remove one with "off". Add any that "booster-analyze figures" lists:
  # throughput: 20000                # Output tokens per second, at least.
  # cache_hit_ratio: 50%
  # e2e_p99.9: 60s
  # running_requests: {max: 200}

# preset: saturated-8xh100           # Adds targets for throughput, cache hits, and the GPUs' use and memory.

# models:                            # Overrides, by served model name. * stands for any text.
#   meta-llama/Llama-3.1-8B-*:
#     objectives:
#       ttft_p95: 100ms

# overrides:                         # Overrides, by label.
#   - match: {namespace: staging}
#     scales_to_zero: true           # Having no pods is no outage.
#     objectives:
#       availability: 99%

# alerts:                            # See docs/rules.md.
#   runbook_url: https://git.example.com/gpu-booster/docs/runbook.md
#   page_url: https://booster.example.com
#   grafana_url: https://grafana.example.com
#   labels: {team: inference}
#   overrides:
#     - match: {namespace: staging}
#       labels: {severity: warning}  # Staging does not page.

# deployments:
#   labels: [cluster, namespace]     # With the model's name, they tell deployments apart.
#   pod_label: pod                   # It names a replica.
#   role_label: stage                # Only if your label for prefill and decode is not a known one.

# gpus:
#   selector: exported_namespace="prod"   # Which GPUs count.
#   hourly_price: 2.50                    # Of one GPU, for the cost per million tokens.
#   engine_label: node                    # A replica owns the GPUs whose gpu_label has the value
#   gpu_label: Hostname                   # of its engine_label. Pods need neither.
#   reserved_memory: 95%                  # What engines take at start. Default: as vLLM says, or 92%.

# engine:                            # What booster-launch and booster up start. See docs/launcher.md.
#   model: meta-llama/Llama-3.1-70B-Instruct   # Or a profile, such as deepseek-r1-8xh100.
#   tensor_parallel_size: 4
#   replicas: 2                      # Engines on this host, each with its own GPUs and the next port.
#   download_dir: /data/models
#   args:                            # Any flag of "vllm serve".
#     max-model-len: 32768
#   lmcache:
#     mode: server                   # LMCache is off unless this or another of its keys is set.
#     cpu_size: 60GiB                # Host memory for each GPU.

# Written by "booster-analyze rules". Change booster.yaml and run it again.
# The names and bucket edges are those of current vLLM, with booster-exporter or dcgm-exporter. A tap is optional.
# The manual's runbook.md has an entry for each alert. Give --runbook-url to link to it.
groups:
  - name: gpu-booster.rules # The objectives.
    interval: 1m
    rules:
      - alert: HighTTFT
        expr: |-
          (deployment:booster_burn:ratio5m{sla="ttft_p95"} > 3 and deployment:booster_bad_events:rate5m * 300 >= 10
            or deployment:booster_burn:ratio5m{sla="ttft_p95"} > 1 and deployment:booster_burn:ratio15m > 1 and sum_over_time(deployment:booster_bad_events:rate5m[15m]) * 60 >= 10)
          and on (cluster, namespace, model_name) deployment:booster_ttft_samples:rate5m * 60 > deployment:booster_replicas:count
          unless on (cluster, namespace, model_name) last_over_time(ALERTS{alertname=~"LowThroughput|AvailabilityBudgetFastBurn|ErrorBudgetFastBurn|LatencyBudgetFastBurn|ModelDown|EngineStalled|TapDown",alertstate="firing"}[35m])
        for: 1m
        keep_firing_for: 5m
        labels: {component: engine, severity: critical}
        annotations:
          description: In the last 5 minutes, {{ $value | printf "%.1f" }} times as many first tokens were late as the objective allows.
          summary: TTFT p95 of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} is over {{ $labels.target }}
      - alert: LowThroughput
        expr: |-
          deployment:booster_output_tokens:rate5m < deployment:booster_output_tokens:p75_rate5m_1h / 2
          and deployment:booster_output_tokens:p75_rate5m_1h > deployment:booster_replicas:count
          and deployment:booster_queued_requests:median5m >= 1
          unless on (cluster, namespace, model_name) last_over_time(ALERTS{alertname=~"HighTTFT|AvailabilityBudgetFastBurn|ErrorBudgetFastBurn|LatencyBudgetFastBurn|ModelDown|EngineStalled|TapDown",alertstate="firing"}[35m])
        for: 3m
        keep_firing_for: 5m
        labels: {component: engine, severity: critical, sla: throughput}
        annotations:
          description: 'Output is {{ $value | humanize }} tok/s: under half of its level in the last hour.'
          summary: Output of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} has fallen while requests wait
      - alert: LowKVHitRate
        expr: |-
          deployment:booster_cache_hits:max_ratio5m < (quantile_over_time(0.75, deployment:booster_cache_hits:max_ratio5m[3h]) > 0.2) / 2
          and deployment:booster_cache_lookups:rate5m > 50 * deployment:booster_replicas:count
        for: 10m
        keep_firing_for: 15m
        labels: {component: cache, severity: warning, sla: cache_hit_ratio}
        annotations:
          description: At most {{ $value | humanizePercentage }} of prompt tokens came from a cache in the last 5 minutes.
          summary: The cache hit ratio of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} is under half of its recent level
      - alert: HighGPUUsage
        expr: deployment:booster_gpu_utilization_ratio:avg5m > 0.9 and deployment:booster_queued_requests:median5m >= 1
        for: 10m
        keep_firing_for: 10m
        labels: {component: gpu, severity: warning}
        annotations:
          description: The GPUs are {{ $value | humanizePercentage }} busy, and a queue has lasted for over 10 minutes.
          summary: GPUs are saturated and requests queue for {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: HighGPUMemory
        expr: max by (instance) (gpu:booster_gpu_memory:ratio > 0.95 and gpu:booster_gpu_memory:ratio > on (uuid) group_left () (uuid:booster_reserved_memory:ratio + 0.03))
        for: 5m
        keep_firing_for: 5m
        labels: {component: gpu, severity: critical}
        annotations:
          description: The fullest GPU has {{ $value | humanizePercentage }} of its memory in use, clearly more than the engine reserves.
          summary: GPU memory on {{ $labels.instance }} is nearly full
  - name: gpu-booster.records # What the alerts read.
    interval: 1m
    rules:
      # The replicas that answered in the last day.
      - record: replica:booster_known:info
        expr: |-
          group by (cluster, namespace, model_name, pod, instance, pool, workload) (
            label_replace(label_replace(label_replace(label_join(last_over_time(vllm:generation_tokens_total[1d]), "roles", "", "llm_d_ai_role", "dynamo_component", "model"), "pool", "prefill", "roles", "(?i).*prefill.*"), "workload", "$1", "job", "(.+)"), "workload", "$1", "pod", "(.+?)(?:-([^-iouy]{6,10}))?-(?:\\w{5}|\\d+)"))
      # The replicas that answer.
      - record: replica:booster_serving:info
        expr: |-
          group by (cluster, namespace, model_name, pod, instance, pool, workload) (
            label_replace(label_replace(label_replace(label_join(last_over_time(vllm:generation_tokens_total[2m]), "roles", "", "llm_d_ai_role", "dynamo_component", "model"), "pool", "prefill", "roles", "(?i).*prefill.*"), "workload", "$1", "job", "(.+)"), "workload", "$1", "pod", "(.+?)(?:-([^-iouy]{6,10}))?-(?:\\w{5}|\\d+)"))
      # 1 for a replica that answers. 0 for one that did and is now down, until its target is removed.
      - record: replica:booster_engine:up
        expr: |-
          max by (cluster, namespace, model_name, pod, instance, pool) (
            replica:booster_serving:info
            or on (cluster, namespace, pod, instance) 0 * ((replica:booster_engine:up or on (cluster, namespace, pod, instance) replica:booster_known:info) and on (cluster, namespace, pod, instance) up == 0))
      # The deployments that answered in the last day, or have a replica that is down.
      - record: deployment:booster_known:info
        expr: group by (cluster, namespace, model_name) (replica:booster_known:info or replica:booster_engine:up)
      - record: deployment:booster_budget:ratio
        expr: 0.001 * deployment:booster_known:info
        labels: {sla: availability, target: 99.9%}
      - record: deployment:booster_budget:ratio
        expr: 0.001 * deployment:booster_known:info
        labels: {sla: error_ratio, target: 0.1%}
      - record: deployment:booster_budget:ratio
        expr: 0.05 * deployment:booster_known:info
        labels: {sla: ttft_p95, target: 200 ms}
      # The model and the pool of each target that answered lately.
      - record: replica:booster_target:info
        expr: topk by (cluster, namespace, pod, instance) (1, group by (cluster, namespace, model_name, pod, instance, pool) (label_replace(label_join(last_over_time(vllm:generation_tokens_total[15m]), "roles", "", "llm_d_ai_role", "dynamo_component", "model"), "pool", "prefill", "roles", "(?i).*prefill.*")))
      # The deployments whose taps time all requests that the engines do.
      - record: deployment:booster_tap_gives_ttft:info
        expr: |-
          sum by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_count[15m])))
            or label_replace(sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_extra_choices_total[15m]))), "term", "1", "", ""))
          >= 0.957
            * (max by (cluster, namespace, model_name) (
                  sum by (cluster, namespace, model_name, pool) (
                    max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[15m]))
                    * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)) > 0)
      # The deployments with a prefill pool.
      - record: deployment:booster_disaggregated:info
        expr: count by (cluster, namespace, model_name) (group by (cluster, namespace, model_name, pool) (replica:booster_target:info)) > 1
      # Clients that gave up before their first token. They count as late.
      - record: deployment:booster_unanswered_requests:rate5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total{outcome="abandoned_before_first_token"}[5m])))
      # Samples that are surely over the target: those above the next bucket edge.
      - record: deployment:booster_ttft_p95_late:rate5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (sum by (cluster, namespace, model_name) (
                max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_count[5m]))
                - (min without (le) (max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_bucket{le="0.2"}[5m])))
                    and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="ttft_p95",target="200 ms"}))
              and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
            or on (cluster, namespace, model_name) max by (cluster, namespace, model_name) (
                sum by (cluster, namespace, model_name, pool) (
                  (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[5m]))
                    - (min without (le) (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_bucket{le=~"0\\.2|0\\.25"}[5m])))
                        and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="ttft_p95",target="200 ms"}))
                  * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
            or label_replace(deployment:booster_unanswered_requests:rate5m, "term", "1", "", ""))
      - record: deployment:booster_ttft_samples:rate5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_count[5m])))
              and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
            or on (cluster, namespace, model_name) max by (cluster, namespace, model_name) (
                sum by (cluster, namespace, model_name, pool) (
                  max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[5m]))
                  * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
            or label_replace(deployment:booster_unanswered_requests:rate5m, "term", "1", "", ""))
      - record: deployment:booster_budget:ratio
        expr: 0.05 * deployment:booster_known:info
        labels: {sla: itl_p95, target: 50 ms}
      # Samples that are surely over the target: those above the next bucket edge.
      - record: deployment:booster_itl_p95_late:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name) (
              max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_count[5m]))
              - (min without (le) (max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_bucket{le="0.05"}[5m])))
                  and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="itl_p95",target="50 ms"}))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
          or on (cluster, namespace, model_name) max by (cluster, namespace, model_name) (
              sum by (cluster, namespace, model_name, pool) (
                (max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_count[5m]))
                  - (min without (le) (max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_bucket{le="0.05"}[5m])))
                      and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="itl_p95",target="50 ms"}))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
      - record: deployment:booster_itl_samples:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_count[5m])))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
          or on (cluster, namespace, model_name) max by (cluster, namespace, model_name) (
              sum by (cluster, namespace, model_name, pool) (
                max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_count[5m]))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
      # Adding 0 gives each deployment the labels of its objective.
      - record: deployment:booster_bad_events:rate5m
        expr: deployment:booster_ttft_p95_late:rate5m + on (cluster, namespace, model_name) group_right () 0 * deployment:booster_budget:ratio{sla="ttft_p95"}
        labels: {sla: ttft_p95}
      - record: deployment:booster_allowed_events:rate5m
        expr: deployment:booster_ttft_samples:rate5m * on (cluster, namespace, model_name) group_right () deployment:booster_budget:ratio{sla="ttft_p95"}
        labels: {sla: ttft_p95}
      # Replicas, up or down.
      - record: deployment:booster_replicas:count
        expr: count by (cluster, namespace, model_name) (replica:booster_engine:up)
      - record: deployment:booster_output_tokens:rate5m
        expr: |-
          max by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name, pool) (
              max without (job, service, endpoint) (rate(vllm:generation_tokens_total[5m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
      # The recent level, which a fall takes 45 minutes to pull down.
      - record: deployment:booster_output_tokens:p75_rate5m_1h
        expr: quantile_over_time(0.75, deployment:booster_output_tokens:rate5m[1h])
      # The requests that waited for capacity for most of five minutes.
      - record: deployment:booster_queued_requests:median5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint, pid) (quantile_over_time(0.5, vllm:num_requests_waiting_by_reason{reason="capacity"}[5m]))
            or on (cluster, namespace, pod, instance) max without (job, service, endpoint, pid) (quantile_over_time(0.5, vllm:num_requests_waiting[5m])))
      # Prompt tokens from any cache, by the best counters that each replica has.
      - record: deployment:booster_cache_hits:rate5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (max without (job, service, endpoint) (rate(vllm:prompt_tokens_cached_total[5m]))
              or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_hits_total[5m]))
                  or label_replace(max without (job, service, endpoint) (rate(vllm:external_prefix_cache_hits_total[5m])), "tier", "external", "", "")))
            * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
            unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info)
      - record: deployment:booster_cache_lookups:rate5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            ((max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[5m]))
                and on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:prompt_tokens_cached_total[5m])))
              or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_queries_total[5m])) > 0
                  or max without (job, service, endpoint) (rate(vllm:external_prefix_cache_queries_total[5m]))))
            * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
            unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info)
      # The most that the counters allow. Older releases count a lookup twice, or no hit in LMCache.
      - record: deployment:booster_cache_hits:max_ratio5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (deployment:booster_cache_hits:rate5m / (deployment:booster_cache_lookups:rate5m > 0))
            * ((deployment:booster_cache_lookups:rate5m
                  / (sum by (cluster, namespace, model_name) (
                        max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[5m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
                        unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info) > 0)) > 1.02
                or 1 + 0 * deployment:booster_cache_lookups:rate5m)
            or label_replace(sum by (cluster, namespace, model_name) (
                  label_replace(max without (job, service, endpoint, worker_id, role) (rate(lmcache:num_lookup_hits_total[5m])), "model_name", "$1", "served_model_name", "(.+)")
                  or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (rate(lmcache_mp_lookup_hit_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)"))
                / (sum by (cluster, namespace, model_name) (
                      label_replace(max without (job, service, endpoint, worker_id, role) (rate(lmcache:num_lookup_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)")
                      or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (rate(lmcache_mp_lookup_requested_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)"))
                    > 0)
                unless on (cluster, namespace, model_name) (max without (job, service, endpoint) (vllm:external_prefix_cache_hits_total) or max without (job, service, endpoint) (vllm:prompt_tokens_cached_total)), "term", "1", "", ""))
      - record: gpu:booster_gpu_utilization_ratio:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_utilization_ratio[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m]), "uuid", "$1", "UUID", "(.+)")) * 0.01
          or on (uuid) max by (instance, gpu, uuid) (
              label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[5m]) / 100 and on (instance) max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1
                or avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[5m]), "uuid", "$1", "UUID", "(.+)"))
      # The deployment that has each GPU, where that is known.
      - record: gpu:booster_deployment:info
        expr: |-
          group by (cluster, namespace, model_name, uuid) (
            booster_gpu_engine_info
            or on (uuid) group by (cluster, namespace, pod, uuid) (
                label_replace(label_replace(label_replace(DCGM_FI_DEV_FB_USED, "uuid", "$1", "UUID", "(.+)") or label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)"), "namespace", "$1", "exported_namespace", "(.+)"), "pod", "$1", "exported_pod", "(.+)"))
              * on (cluster, namespace, pod) group_left (model_name) topk by (cluster, namespace, pod) (1, last_over_time(vllm:generation_tokens_total{pod=~".+"}[10m])))
      # Over the deployment's own GPUs if they are known, and otherwise over those of nobody.
      - record: deployment:booster_gpu_utilization_ratio:avg5m
        expr: |-
          avg by (cluster, namespace, model_name) (gpu:booster_deployment:info * on (uuid) group_left () max by (uuid) (gpu:booster_gpu_utilization_ratio:avg5m))
          or group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[10m]))
            * on () group_left () avg(gpu:booster_gpu_utilization_ratio:avg5m unless on (uuid) gpu:booster_deployment:info)
      # Memory used over memory installed.
      - record: gpu:booster_gpu_memory:ratio
        expr: |-
          (max by (instance, gpu, uuid) (booster_gpu_memory_used_bytes)
            or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED, "uuid", "$1", "UUID", "(.+)")) * 1048576
            or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)")))
          / ((max by (instance, gpu, uuid) (booster_gpu_memory_total_bytes)
                or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_TOTAL, "uuid", "$1", "UUID", "(.+)")) * 1048576
                or on (uuid) (((max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED, "uuid", "$1", "UUID", "(.+)")) * 1048576)
                      + (max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_FREE, "uuid", "$1", "UUID", "(.+)")) * 1048576))
                    + (max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_RESERVED, "uuid", "$1", "UUID", "(.+)")) * 1048576)
                    or (max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED, "uuid", "$1", "UUID", "(.+)")) * 1048576)
                      + (max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_FREE, "uuid", "$1", "UUID", "(.+)")) * 1048576))
                or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_CAPACITY_BYTES, "uuid", "$1", "UUID", "(.+)"))
                or on (uuid) ((max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)"))
                      + max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_FREE_BYTES, "uuid", "$1", "UUID", "(.+)")))
                    + max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_RESERVED_BYTES, "uuid", "$1", "UUID", "(.+)"))
                    or max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)"))
                      + max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_FREE_BYTES, "uuid", "$1", "UUID", "(.+)")))) > 0)
      - record: deployment:booster_cache_config:info
        expr: |-
          group by (cluster, namespace, model_name, gpu_memory_utilization) (
            max without (job, service, endpoint, pid) (vllm:cache_config_info) * on (cluster, namespace, pod, instance) group_left (model_name) replica:booster_target:info)
      # vLLM's --gpu-memory-utilization, rounded up, and no less than its default.
      - record: deployment:booster_reserved_memory:ratio
        expr: |-
          max by (cluster, namespace, model_name) (
            0.93 * deployment:booster_cache_config:info{gpu_memory_utilization=~"0[.](92[0-9]+|93)"}
            or 0.94 * deployment:booster_cache_config:info{gpu_memory_utilization=~"0[.](93[0-9]+|94)"}
            or 0.95 * deployment:booster_cache_config:info{gpu_memory_utilization=~"0[.](94[0-9]+|95)"}
            or 0.96 * deployment:booster_cache_config:info{gpu_memory_utilization=~"0[.](95[0-9]+|96)"}
            or 1 * deployment:booster_cache_config:info{gpu_memory_utilization=~"0[.](96[0-9]+|9[7-9].*)|1.*|None"}
            or 0.92 * group by (cluster, namespace, model_name) (deployment:booster_replicas:count))
      # That of the GPU's own deployment if it is known, and otherwise the highest.
      - record: uuid:booster_reserved_memory:ratio
        expr: |-
          max by (uuid) (gpu:booster_deployment:info * on (cluster, namespace, model_name) group_left () max_over_time(deployment:booster_reserved_memory:ratio[1h]))
          or group by (uuid) (gpu:booster_gpu_memory:ratio) * on () group_left () (max(max_over_time(deployment:booster_reserved_memory:ratio[1h])) or vector(0.92))
      # The engines that hold requests and have read and written no token.
      - record: engine:booster_stalled_requests:min4m
        expr: |-
          (sum by (cluster, namespace, model_name, pod, instance, engine, pool) (
              max without (job, service, endpoint, pid) (min_over_time(vllm:num_requests_running[4m]))
              * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info) > 0
            or sum by (cluster, namespace, model_name, pod, instance, engine, pool) (
                max without (job, service, endpoint, pid) (min_over_time(vllm:num_requests_waiting[4m]))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info) > 0)
          and sum by (cluster, namespace, model_name, pod, instance, engine, pool) (
              max without (job, service, endpoint) (rate(vllm:generation_tokens_total[4m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)
            == 0
          and sum by (cluster, namespace, model_name, pod, instance, engine, pool) (
              max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[4m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info) == 0
      # From kube-state-metrics, if it is scraped.
      - record: workload:booster_desired_replicas:max
        expr: |-
          max by (cluster, namespace, workload) (
            label_replace(label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)")
              or label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)"), "namespace", "$1", "exported_namespace", "(.+)"))
      # Those of workloads that are scaled to zero, or may be starting after that.
      - record: replica:booster_asleep:info
        expr: replica:booster_known:info and on (cluster, namespace, workload) min_over_time(workload:booster_desired_replicas:max[30m]) == 0
      # The deployments with a pool that is meant to serve and has no replica that does.
      - record: deployment:booster_outage:info
        expr: |-
          group by (cluster, namespace, model_name) (
            max by (cluster, namespace, model_name, pool) (replica:booster_engine:up) == 0
            or (((replica:booster_known:info
                    and on (cluster, namespace, workload) label_replace(label_replace(up == 0 unless on (cluster, namespace, pod, instance) replica:booster_known:info, "workload", "$1", "job", "(.+)"), "workload", "$1", "pod", "(.+?)(?:-([^-iouy]{6,10}))?-(?:\\w{5}|\\d+)"))
                  or (replica:booster_known:info and on (cluster, namespace, workload) workload:booster_desired_replicas:max > 0))
                unless on (cluster, namespace, workload) replica:booster_asleep:info
                unless on (cluster, namespace, workload) replica:booster_serving:info
                unless on (cluster, namespace, model_name, pool) replica:booster_serving:info))
      # 1 in an outage, or else the share of a pool's engines that are stalled.
      - record: deployment:booster_unavailable:ratio
        expr: |-
          deployment:booster_outage:info
          or max by (cluster, namespace, model_name) (
              count by (cluster, namespace, model_name, pool) (engine:booster_stalled_requests:min4m)
              / count by (cluster, namespace, model_name, pool) (
                  sum by (cluster, namespace, model_name, pod, instance, engine, pool) (
                    last_over_time(vllm:generation_tokens_total[2m]) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)))
      # Adding 0 gives each deployment the labels of its objective.
      - record: deployment:booster_bad_events:rate5m
        expr: deployment:booster_unavailable:ratio + on (cluster, namespace, model_name) group_right () 0 * deployment:booster_budget:ratio{sla="availability"}
        labels: {sla: availability}
      - record: deployment:booster_allowed_events:rate5m
        expr: |-
          (group by (cluster, namespace, model_name) (replica:booster_engine:up) or deployment:booster_outage:info)
          * on (cluster, namespace, model_name) group_right () deployment:booster_budget:ratio{sla="availability"}
        labels: {sla: availability}
      # Requests, failed or not, from whoever counts more of them.
      - record: deployment:booster_requests:rate5m
        expr: |-
          max by (cluster, namespace, model_name) (
            max by (cluster, namespace, model_name) (
              sum by (cluster, namespace, model_name, pool) (
                (max without (job, service, endpoint) (
                    (http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"}
                      unless http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"} offset 5m) / 300
                    and on (job, instance) up offset 5m == 1
                    or increase(http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"}[5m]) / 300)
                  * on (cluster, namespace, pod, instance) group_left (model_name) replica:booster_target:info)
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
            or label_replace(max by (cluster, namespace, model_name) (
                  sum by (cluster, namespace, model_name, pool) (
                    max without (job, service, endpoint) (increase(vllm:request_success_total[5m]) / 300)
                    * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)), "term", "1", "", "")
            or label_replace(sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (increase(booster_tap_requests_total[5m]) / 300)), "term", "2", "", ""))
      # A 5xx reply, an error in the engine and one at the tap may be one request, so the largest count stands.
      - record: deployment:booster_failed_requests:rate5m
        expr: |-
          max by (cluster, namespace, model_name) (
            max by (cluster, namespace, model_name) (
              sum by (cluster, namespace, model_name, pool) (
                (max without (job, service, endpoint) (
                    (http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."}
                      unless http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."} offset 5m) / 300
                    and on (job, instance) up offset 5m == 1
                    or increase(http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."}[5m]) / 300)
                  * on (cluster, namespace, pod, instance) group_left (model_name) replica:booster_target:info)
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
            or label_replace(max by (cluster, namespace, model_name) (
                  sum by (cluster, namespace, model_name, pool) (
                    (max without (job, service, endpoint) (increase(vllm:request_success_total{finished_reason="error"}[5m]) / 300)
                      or max without (job, service, endpoint) (increase(vllm:admission_rejections_total[5m]) / 300))
                    * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)), "term", "1", "", "")
            or label_replace(sum by (cluster, namespace, model_name) (
                  max without (job, service, endpoint) (increase(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m]) / 300)), "term", "2", "", ""))
      # Adding 0 gives each deployment the labels of its objective.
      - record: deployment:booster_bad_events:rate5m
        expr: deployment:booster_failed_requests:rate5m + on (cluster, namespace, model_name) group_right () 0 * deployment:booster_budget:ratio{sla="error_ratio"}
        labels: {sla: error_ratio}
      - record: deployment:booster_allowed_events:rate5m
        expr: deployment:booster_requests:rate5m * on (cluster, namespace, model_name) group_right () deployment:booster_budget:ratio{sla="error_ratio"}
        labels: {sla: error_ratio}
      # Adding 0 gives each deployment the labels of its objective.
      - record: deployment:booster_bad_events:rate5m
        expr: deployment:booster_itl_p95_late:rate5m + on (cluster, namespace, model_name) group_right () 0 * deployment:booster_budget:ratio{sla="itl_p95"}
        labels: {sla: itl_p95}
      - record: deployment:booster_allowed_events:rate5m
        expr: deployment:booster_itl_samples:rate5m * on (cluster, namespace, model_name) group_right () deployment:booster_budget:ratio{sla="itl_p95"}
        labels: {sla: itl_p95}
      # The replicas that restarted three times or more.
      - record: replica:booster_restarts:changes1h
        expr: |-
          (max by (cluster, namespace, model_name, pod, instance) (max without (job, service, endpoint) (resets(vllm:generation_tokens_total[1h]))) >= 3
            or group by (cluster, namespace, model_name, pod, instance) (replica:booster_engine:up)
              * on (cluster, namespace, pod, instance) group_left () max by (cluster, namespace, pod, instance) (changes(process_start_time_seconds[1h])) >= 3)
          and on (cluster, namespace, pod, instance) replica:booster_engine:up
      # The taps that answered in the last day, and do not now.
      - record: tap:booster_tap_down:info
        expr: |-
          group by (cluster, namespace, model_name, pod, instance) (max without (job, service, endpoint) (last_over_time(booster_tap_requests_total{outcome="ok"}[1d])))
          and on (cluster, namespace, pod, instance) up == 0
      # Requests whose client hung up before the first token.
      - record: deployment:booster_tap_abandoned_early:rate15m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total{outcome="abandoned_before_first_token"}[15m])))
      - record: deployment:booster_tap_requests:rate15m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total[15m])))
      # GPUs that had readings in the last 6 hours and have none now.
      - record: gpu:booster_gpu:missing
        expr: group by (instance, gpu, uuid) (last_over_time(gpu:booster_gpu_memory:ratio[6h])) unless on (uuid) gpu:booster_gpu_memory:ratio
      - record: gpu:booster_gpu_xids:increase1h
        expr: max by (instance, gpu, uuid, xid) (increase(booster_gpu_xid_errors_total[1h])) > 0
      # dcgm-exporter's last code, as a label. It never clears, so only a change is news.
      - record: gpu:booster_gpu_last_xid:info
        expr: count_values by (instance, gpu, uuid) ("xid", (max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_XID_ERRORS, "uuid", "$1", "UUID", "(.+)")) or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_XID_ERROR, "uuid", "$1", "UUID", "(.+)"))) > 0)
      - record: deployment:booster_burn:ratio5m
        expr: deployment:booster_bad_events:rate5m / deployment:booster_allowed_events:rate5m
      - record: deployment:booster_burn:ratio15m
        expr: sum_over_time(deployment:booster_bad_events:rate5m[15m]) / sum_over_time(deployment:booster_allowed_events:rate5m[15m])
      - record: deployment:booster_burn:ratio1h
        expr: sum_over_time(deployment:booster_bad_events:rate5m[1h]) / sum_over_time(deployment:booster_allowed_events:rate5m[1h])
      - record: deployment:booster_burn:ratio6h
        expr: sum_over_time(deployment:booster_bad_events:rate5m[6h]) / sum_over_time(deployment:booster_allowed_events:rate5m[6h])
      - record: deployment:booster_burn:ratio30m
        expr: sum_over_time(deployment:booster_bad_events:rate5m[30m]) / sum_over_time(deployment:booster_allowed_events:rate5m[30m])
      - record: deployment:booster_burn:ratio1d
        expr: sum_over_time(deployment:booster_bad_events:rate5m[1d]) / sum_over_time(deployment:booster_allowed_events:rate5m[1d])
      - record: deployment:booster_burn:ratio2h
        expr: sum_over_time(deployment:booster_bad_events:rate5m[2h]) / sum_over_time(deployment:booster_allowed_events:rate5m[2h])
      - record: deployment:booster_burn:ratio3d
        expr: sum_over_time(deployment:booster_bad_events:rate5m[3d]) / sum_over_time(deployment:booster_allowed_events:rate5m[3d])
  - name: gpu-booster.budgets # Error budgets. A long window proves the burn, and a short one that it goes on.
    interval: 1m
    rules:
      - alert: AvailabilityBudgetFastBurn
        expr: |-
          (deployment:booster_burn:ratio1h{sla="availability"} > 14.4 and deployment:booster_burn:ratio5m > 14.4
            or deployment:booster_burn:ratio6h{sla="availability"} > 6 and deployment:booster_burn:ratio30m > 6)
          unless on (cluster, namespace, model_name) last_over_time(ALERTS{alertname=~"HighTTFT|LowThroughput|ErrorBudgetFastBurn|LatencyBudgetFastBurn|ModelDown|EngineStalled|TapDown",alertstate="firing"}[35m])
        for: 2m
        keep_firing_for: 5m
        labels: {component: engine, severity: critical}
        annotations:
          description: In the last 1h or 6h it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Fast burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: AvailabilityBudgetSlowBurn
        expr: |-
          deployment:booster_burn:ratio1d{sla="availability"} > 3 and deployment:booster_burn:ratio2h > 3
          or deployment:booster_burn:ratio3d{sla="availability"} > 1 and deployment:booster_burn:ratio6h > 1
        for: 20m
        keep_firing_for: 30m
        labels: {component: engine, severity: warning}
        annotations:
          description: In the last 1d or 3d it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Slow burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: ErrorBudgetFastBurn
        expr: |-
          (deployment:booster_burn:ratio1h{sla="error_ratio"} > 14.4 and deployment:booster_burn:ratio5m > 14.4
            or deployment:booster_burn:ratio6h{sla="error_ratio"} > 6 and deployment:booster_burn:ratio30m > 6)
          and sum_over_time(deployment:booster_bad_events:rate5m[1h]) * 60 >= 10
          and on (cluster, namespace, model_name) deployment:booster_requests:rate5m * 60 > deployment:booster_replicas:count
          unless on (cluster, namespace, model_name) last_over_time(ALERTS{alertname=~"HighTTFT|LowThroughput|AvailabilityBudgetFastBurn|LatencyBudgetFastBurn|ModelDown|EngineStalled|TapDown",alertstate="firing"}[35m])
        for: 2m
        keep_firing_for: 5m
        labels: {component: engine, severity: critical}
        annotations:
          description: In the last 1h or 6h it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Fast burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: ErrorBudgetSlowBurn
        expr: |-
          (deployment:booster_burn:ratio1d{sla="error_ratio"} > 3 and deployment:booster_burn:ratio2h > 3
            or deployment:booster_burn:ratio3d{sla="error_ratio"} > 1 and deployment:booster_burn:ratio6h > 1)
          and sum_over_time(deployment:booster_bad_events:rate5m[1d]) * 60 >= 10
          and on (cluster, namespace, model_name) avg_over_time(deployment:booster_requests:rate5m[2h]) * 60 > deployment:booster_replicas:count
        for: 20m
        keep_firing_for: 30m
        labels: {component: engine, severity: warning}
        annotations:
          description: In the last 1d or 3d it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Slow burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: LatencyBudgetFastBurn
        expr: |-
          (deployment:booster_burn:ratio1h{sla="itl_p95"} > 14.4 and deployment:booster_burn:ratio5m > 14.4
            or deployment:booster_burn:ratio6h{sla="itl_p95"} > 6 and deployment:booster_burn:ratio30m > 6)
          and sum_over_time(deployment:booster_bad_events:rate5m[1h]) * 60 >= 10
          and on (cluster, namespace, model_name) deployment:booster_ttft_samples:rate5m * 60 > deployment:booster_replicas:count
          unless on (cluster, namespace, model_name) last_over_time(ALERTS{alertname=~"HighTTFT|LowThroughput|AvailabilityBudgetFastBurn|ErrorBudgetFastBurn|ModelDown|EngineStalled|TapDown",alertstate="firing"}[35m])
        for: 2m
        keep_firing_for: 5m
        labels: {component: engine, severity: critical, sla: itl_p95}
        annotations:
          description: In the last 1h or 6h it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Fast burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
      - alert: LatencyBudgetSlowBurn
        expr: |-
          (deployment:booster_burn:ratio1d{sla=~"itl_p95|ttft_p95"} > 3 and deployment:booster_burn:ratio2h > 3
            or deployment:booster_burn:ratio3d{sla=~"itl_p95|ttft_p95"} > 1 and deployment:booster_burn:ratio6h > 1)
          and sum_over_time(deployment:booster_bad_events:rate5m[1d]) * 60 >= 10
          and on (cluster, namespace, model_name) avg_over_time(deployment:booster_ttft_samples:rate5m[2h]) * 60 > deployment:booster_replicas:count
        for: 20m
        keep_firing_for: 30m
        labels: {component: engine, severity: warning}
        annotations:
          description: In the last 1d or 3d it was spent {{ $value | printf "%.1f" }} times as fast as the objective allows.
          summary: Slow burn of the {{ $labels.sla }} budget of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }}
  - name: gpu-booster.health # Faults of engines and GPUs.
    interval: 1m
    rules:
      - alert: EngineDown
        expr: replica:booster_engine:up == 0
        for: 2m
        labels: {component: engine, severity: warning}
        annotations:
          description: '{{ or $labels.pod $labels.instance }} has not answered a scrape for over 3 minutes.'
          summary: A replica of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} is down
      - alert: ModelDown
        expr: deployment:booster_outage:info or max by (cluster, namespace, model_name) (1 - avg by (cluster, namespace, model_name, pool) (replica:booster_engine:up)) >= 0.5
        for: 1m
        labels: {component: engine, severity: critical}
        annotations:
          description: '{{ $value | humanizePercentage }} of the replicas of a pool do not answer scrapes, or were replaced by pods that do not start.'
          summary: Half or more of the replicas of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} are down
      - alert: EngineNeverUp
        expr: |-
          group by (cluster, namespace, pod, instance) (
            up == 0 unless on (cluster, namespace, pod, instance) replica:booster_engine:up
            and on (job) (up and on (cluster, namespace, pod, instance) replica:booster_engine:up
                unless on (job) (up == 1 unless on (cluster, namespace, pod, instance) replica:booster_engine:up)))
        for: 25m
        labels: {component: engine, severity: warning}
        annotations:
          description: '{{ or $labels.pod $labels.instance }} is in a job of engines, and has not answered a scrape in 25 minutes.'
          summary: A new replica does not start
      - alert: EngineSlowStart
        expr: sum by (cluster, namespace, model_name, pod, instance) (booster_launcher_state{state=~"starting|restarting"}) > 0
        for: 25m
        labels: {component: launcher, severity: warning}
        annotations:
          description: The launcher at {{ or $labels.pod $labels.instance }} has been starting its engine for over 25 minutes.
          summary: A replica of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} does not finish starting
      - alert: EngineStalled
        expr: engine:booster_stalled_requests:min4m
        for: 1m
        labels: {component: engine, severity: critical}
        annotations:
          description: '{{ or $labels.pod $labels.instance }}{{ with $labels.engine }} (engine {{ . }}){{ end }} has read and written no token for 5 minutes, with at least {{ $value | printf "%.0f" }} of its requests pending.'
          summary: An engine of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} has stalled
      - alert: EngineCrashLooping
        expr: replica:booster_restarts:changes1h
        keep_firing_for: 10m
        labels: {component: engine, severity: warning}
        annotations:
          description: '{{ or $labels.pod $labels.instance }} has restarted {{ $value | printf "%.0f" }} times in the last hour.'
          summary: A replica of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} keeps restarting
      - alert: EngineCrashLooping
        expr: |-
          sum by (cluster, namespace, model_name, pod, instance) (booster_launcher_restarts_total - min_over_time(booster_launcher_restarts_total[1h])) >= 3
          unless on (cluster, namespace, model_name) replica:booster_restarts:changes1h
        keep_firing_for: 10m
        labels: {component: launcher, severity: warning}
        annotations:
          description: The launcher at {{ or $labels.pod $labels.instance }} has restarted its engine {{ $value | printf "%.0f" }} times in the last hour.
          summary: A replica of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} keeps restarting
      - alert: CacheCorrupt
        expr: sum by (cluster, namespace, model_name, pod, instance) (booster_launcher_cache_verdict{verdict="corrupt"}) > 0
        labels: {component: launcher, severity: warning}
        annotations:
          description: The launcher at {{ or $labels.pod $labels.instance }} found its second cache tier corrupt, and serves without it.
          summary: The second cache tier of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} changes its answers
      - alert: EngineMetricsAbsent
        expr: |-
          (max_over_time(deployment:booster_replicas:count[1h]) unless deployment:booster_replicas:count unless deployment:booster_outage:info
            unless group by (cluster, namespace, model_name) (replica:booster_asleep:info))
          or on () absent(deployment:booster_replicas:count or deployment:booster_outage:info or group by (cluster, namespace, model_name) (replica:booster_asleep:info)) and on () up
        for: 15m
        labels: {component: monitoring, severity: warning}
        annotations:
          description: No replica has been known for over 15 minutes, up or down, so the other alerts cannot fire.
          summary: There are no metrics of {{ or $labels.model_name "any engine" }}
      - alert: KVCachePressure
        expr: |-
          sum by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name, pod, instance) (max without (job, service, endpoint) (rate(vllm:num_preemptions_total[5m]))) * 60 >= 1
            and max by (cluster, namespace, model_name, pod, instance) (max without (job, service, endpoint, pid) (max_over_time(vllm:kv_cache_usage_perc[2m]))) > 0.9)
        for: 5m
        keep_firing_for: 10m
        labels: {component: cache, severity: warning}
        annotations:
          description: Replicas with a KV cache over 90% full preempt {{ $value | humanize }} requests a minute.
          summary: The KV cache of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} is full and requests are preempted
      - alert: TapDown
        expr: |-
          tap:booster_tap_down:info
          and on (cluster, namespace, model_name) (sum by (cluster, namespace, model_name) (tap:booster_tap_down:info) > sum by (cluster, namespace, model_name) (1 - replica:booster_engine:up)
              and sum by (cluster, namespace, model_name) (replica:booster_engine:up) > 0)
        for: 3m
        labels: {component: tap, severity: critical}
        annotations:
          description: '{{ or $labels.pod $labels.instance }} has not answered a scrape for over 2 minutes. Clients that are sent to this tap may get no answer.'
          summary: A tap of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} is down while its engine is up
      - alert: ClientsGivingUp
        expr: |-
          deployment:booster_tap_abandoned_early:rate15m / deployment:booster_tap_requests:rate15m > 0.05 and deployment:booster_tap_abandoned_early:rate15m * 900 >= 10
          and on (cluster, namespace, model_name) deployment:booster_tap_requests:rate15m * 60 > deployment:booster_replicas:count
        for: 5m
        keep_firing_for: 5m
        labels: {component: engine, severity: warning}
        annotations:
          description: '{{ $value | humanizePercentage }} of the requests through its taps in the last 15 minutes were abandoned with no answer.'
          summary: Clients of {{ or $labels.model_name "the model" }}{{ with $labels.namespace }} in {{ . }}{{ end }} give up before the first token
      - alert: GPULost
        expr: |-
          (max by (instance, gpu, uuid) (booster_gpu_up) == 0 or gpu:booster_gpu:missing and on (instance) gpu:booster_gpu_memory:ratio)
          unless on (uuid) last_over_time(ALERTS{alertname=~"GPUFatalXID|GPUUncorrectableECC",alertstate="firing"}[35m])
        for: 3m
        labels: {component: gpu, severity: critical}
        annotations:
          description: There has been no reading of {{ or $labels.uuid "it" }} for over 3 minutes, although its exporter works.
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} does not answer
      - alert: GPUMetricsAbsent
        expr: count by (instance) (gpu:booster_gpu:missing) unless on (instance) gpu:booster_gpu_memory:ratio and on (instance) up
        for: 15m
        labels: {component: monitoring, severity: warning}
        annotations:
          description: It had readings for {{ $value | printf "%.0f" }} of the GPUs and has had none for over 15 minutes.
          summary: There are no GPU metrics from {{ $labels.instance }}
      - alert: GPUFatalXID
        expr: |-
          (gpu:booster_gpu_xids:increase1h{xid=~"48|62|64|74|79|95|109|110|119|120|140|143|144|145|149"}
            or on (uuid, xid) last_over_time(gpu:booster_gpu_last_xid:info{xid=~"48|62|64|74|79|95|109|110|119|120|140|143|144|145|149"}[1h])
              unless on (uuid, xid) last_over_time(gpu:booster_gpu_last_xid:info[6h] offset 1h))
          unless on (uuid) last_over_time(ALERTS{alertname=~"GPULost|GPUUncorrectableECC",alertstate="firing"}[35m])
        labels: {component: gpu, severity: critical}
        annotations:
          description: In the last hour the driver reported an error on {{ $labels.uuid }} that calls for a reset, a reboot or a look at the hardware.
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} reported XID {{ $labels.xid }}
      - alert: GPUUncorrectableECC
        expr: |-
          (max by (instance, gpu, uuid) (increase(booster_gpu_ecc_errors_total{type="uncorrected"}[1h]))
            or on (uuid) max by (instance, gpu, uuid) (label_replace(increase(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL[1h]), "uuid", "$1", "UUID", "(.+)"))) > 0
          unless on (uuid) last_over_time(ALERTS{alertname=~"GPULost|GPUFatalXID",alertstate="firing"}[35m])
        labels: {component: gpu, severity: critical}
        annotations:
          description: The count for {{ $labels.uuid }} rose by {{ $value | printf "%.0f" }} in the last hour.
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} has uncorrectable memory errors
      - alert: GPUThermalThrottling
        expr: |-
          (max by (instance, gpu, uuid) (rate(booster_gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal"}[5m]))
            or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_THERMAL_VIOLATION[5m]), "uuid", "$1", "UUID", "(.+)")) * 0.000000001
            or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL[5m]), "uuid", "$1", "UUID", "(.+)"))) > 0.1
        for: 10m
        keep_firing_for: 15m
        labels: {component: gpu, severity: warning}
        annotations:
          description: Heat held the clocks of {{ $labels.uuid }} down for {{ $value | humanizePercentage }} of the last 5 minutes.
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} is slowed by heat

# Written by "booster-analyze rules". Change booster.yaml and run it again.
# The names and bucket edges are those of current vLLM, with booster-exporter or dcgm-exporter. A tap is optional.
groups:
  - name: gpu-booster.rules # The objectives.
    interval: 1m
    rules:
      - alert: HighTTFT
        expr: |2-
            model:booster_ttft_over_200ms_or_250ms:rate5m / model:booster_ttft_samples:rate5m > 0.05
          and
            model:booster_ttft_over_200ms_or_250ms:rate15m / model:booster_ttft_samples:rate15m > 0.05
          and
            model:booster_ttft_over_200ms_or_250ms:rate15m * 900 >= 10
          and
            model:booster_ttft_samples:rate5m * 60 > model:booster_replicas:count
        for: 1m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: critical
          sla: ttft_p95
          target: 200 ms
        annotations:
          description: '{{ $value | humanizePercentage }} of TTFT samples were over 200 ms (250 ms without a tap) in the last 5 minutes. The objective allows 5% over 200 ms.'
          runbook: docs/runbook.md#highttft
          summary: TTFT p95 of {{ or $labels.model_name "the model" }} is over 200 ms
      - alert: LowThroughput
        expr: |2-
            model:booster_output_tokens:rate5m < 20000
          and
            model:booster_output_tokens:rate5m < model:booster_output_tokens:p75_rate5m_1h / 2
          and
            model:booster_output_tokens:p75_rate5m_1h > model:booster_replicas:count
          and
            model:booster_waiting_requests:median5m >= 1
        for: 2m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: critical
          sla: throughput
          target: 20,000 tok/s
        annotations:
          description: 'Output is {{ $value | humanize }} tok/s: under the target of 20,000 tok/s, and under half of its level in the last hour.'
          runbook: docs/runbook.md#lowthroughput
          summary: Output of {{ or $labels.model_name "the model" }} has fallen while requests wait
      - alert: LowKVHitRate
        expr: |2-
            model:booster_cache_hits:rate5m / model:booster_cache_lookups:rate5m < 0.5
          and
            model:booster_cache_lookups:rate5m > 50 * model:booster_replicas:count
        for: 15m
        keep_firing_for: 15m
        labels:
          component: cache
          severity: warning
          sla: cache_hit_ratio
          target: 50%
        annotations:
          description: '{{ $value | humanizePercentage }} of prompt tokens came from a cache in the last 5 minutes.'
          runbook: docs/runbook.md#lowkvhitrate
          summary: The cache hit ratio of {{ or $labels.model_name "the model" }} is under 50%
      - alert: HighGPUUsage
        expr: |-
          model:booster_gpu_utilization_ratio:avg5m > 0.9 and model:booster_waiting_requests:median5m >= 1
        for: 10m
        keep_firing_for: 10m
        labels:
          component: gpu
          severity: warning
        annotations:
          description: The GPUs are {{ $value | humanizePercentage }} busy, and a queue has lasted for over 10 minutes.
          runbook: docs/runbook.md#highgpuusage
          summary: GPUs are saturated and requests queue for {{ or $labels.model_name "the model" }}
      - alert: HighGPUMemory
        expr: |-
          max by (instance) (
              gpu:booster_gpu_memory:ratio > 0.95
            and
              gpu:booster_gpu_memory:ratio > on (uuid) group_left () (uuid:booster_reserved_memory:ratio + 0.03)
          )
        for: 5m
        keep_firing_for: 5m
        labels:
          component: gpu
          severity: critical
        annotations:
          description: The fullest GPU has {{ $value | humanizePercentage }} of its memory in use, clearly more than the engine reserves.
          runbook: docs/runbook.md#highgpumemory
          summary: GPU memory on {{ $labels.instance }} is nearly full
  - name: gpu-booster.records # What the alerts read.
    interval: 1m
    rules:
      # The models whose traffic passes through taps. Their failures are counted there.
      - record: model:booster_tap_sees_all:info
        expr: |-
          group by (namespace, model_name) (
              sum by (namespace, model_name) (rate(booster_tap_requests_total[15m])) > 0
            unless
              (
                  (
                      sum by (namespace, model_name) (rate(vllm:request_success_total[15m])) > 0
                    unless
                        sum by (namespace, model_name) (
                              rate(booster_tap_requests_total{outcome="ok"}[15m]) or rate(booster_tap_extra_choices_total[15m])
                            or
                                sum by (namespace, model_name) (
                                  rate(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[15m])
                                )
                              <
                                sum by (namespace, model_name) (rate(vllm:request_success_total{finished_reason="error"}[15m]))
                          or
                              sum by (namespace, model_name) (rate(vllm:request_success_total{finished_reason="error"}[15m]))
                            <=
                              sum by (namespace, model_name) (
                                rate(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[15m])
                              )
                        )
                      >=
                        0.9 * sum by (namespace, model_name) (rate(vllm:request_success_total[15m]))
                  )
                or
                  (
                        sum by (namespace, model_name) (
                            rate(http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."}[15m])
                          * on (job, instance) group_left (model_name)
                            topk by (job, instance) (
                              1,
                              group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
                            )
                        )
                      -
                        sum by (namespace, model_name) (
                          rate(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[15m])
                        )
                    >
                      (1 - 0.9) * sum by (namespace, model_name) (rate(booster_tap_requests_total[15m]))
                  )
              )
          )
      # The models that have TTFT at the tap for their whole traffic.
      - record: model:booster_tap_ttft_of_all:info
        expr: |2-
              model:booster_tap_sees_all:info
            and
              sum by (namespace, model_name) (rate(booster_tap_time_to_first_token_seconds_count[15m])) > 0
          unless
            (
                sum by (namespace, model_name) (rate(booster_tap_requests_total{outcome="ok"}[15m])) > 0
              unless
                  sum by (namespace, model_name) (rate(booster_tap_time_to_first_token_seconds_count[15m]))
                >=
                  0.9 * sum by (namespace, model_name) (rate(booster_tap_requests_total{outcome="ok"}[15m]))
            )
      - record: model:booster_ttft_samples:rate5m
        expr: |2-
              sum by (namespace, model_name) (rate(booster_tap_time_to_first_token_seconds_count[5m]))
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (rate(vllm:time_to_first_token_seconds_count[5m]))
      # TTFT samples over the bucket edge at 200 ms (250 ms without a tap).
      - record: model:booster_ttft_over_200ms_or_250ms:rate5m
        expr: |2-
              sum by (namespace, model_name) (
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_time_to_first_token_seconds_count[5m])
                  )
                -
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_time_to_first_token_seconds_bucket{le="0.2"}[5m])
                  )
              )
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (
                sum by (namespace, model_name, job, instance) (rate(vllm:time_to_first_token_seconds_count[5m]))
              -
                sum by (namespace, model_name, job, instance) (
                  rate(vllm:time_to_first_token_seconds_bucket{le="0.25"}[5m])
                )
            )
      # TTFT samples over the bucket edge at 200 ms (250 ms without a tap).
      - record: model:booster_ttft_over_200ms_or_250ms:rate15m
        expr: |2-
              sum by (namespace, model_name) (
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_time_to_first_token_seconds_count[15m])
                  )
                -
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_time_to_first_token_seconds_bucket{le="0.2"}[15m])
                  )
              )
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (
                sum by (namespace, model_name, job, instance) (rate(vllm:time_to_first_token_seconds_count[15m]))
              -
                sum by (namespace, model_name, job, instance) (
                  rate(vllm:time_to_first_token_seconds_bucket{le="0.25"}[15m])
                )
            )
      - record: model:booster_ttft_samples:rate15m
        expr: |2-
              sum by (namespace, model_name) (rate(booster_tap_time_to_first_token_seconds_count[15m]))
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (rate(vllm:time_to_first_token_seconds_count[15m]))
      # 1 for a replica that answers. 0 for one that did and is now down, until its target is removed.
      - record: replica:booster_engine:up
        expr: |2-
            group by (namespace, model_name, job, instance) (vllm:generation_tokens_total)
          or on (job, instance)
                0
              *
                (
                    replica:booster_engine:up
                  or on (job, instance)
                    group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[1d]))
                )
            and on (job, instance)
              up == 0
      # Replicas, up or down.
      - record: model:booster_replicas:count
        expr: |-
          count by (namespace, model_name) (replica:booster_engine:up)
      - record: model:booster_output_tokens:rate5m
        expr: |-
          sum by (namespace, model_name) (rate(vllm:generation_tokens_total[5m]))
      # The recent level, which a fall takes 45 minutes to pull down.
      - record: model:booster_output_tokens:p75_rate5m_1h
        expr: |-
          quantile_over_time(0.75, model:booster_output_tokens:rate5m[1h])
      # The queue that replicas had for most of five minutes.
      - record: model:booster_waiting_requests:median5m
        expr: |-
          sum by (namespace, model_name) (quantile_over_time(0.5, vllm:num_requests_waiting[5m]))
      # Prompt tokens from any cache, by the best counters that each replica has.
      - record: model:booster_cache_hits:rate5m
        expr: |-
          sum by (namespace, model_name) (
              sum by (namespace, model_name, job, instance) (rate(vllm:prompt_tokens_cached_total[5m]))
            or
              (
                    sum by (namespace, model_name, job, instance) (rate(vllm:prefix_cache_hits_total[5m]))
                  +
                    sum by (namespace, model_name, job, instance) (rate(vllm:external_prefix_cache_hits_total[5m]))
                or
                  sum by (namespace, model_name, job, instance) (rate(vllm:prefix_cache_hits_total[5m]))
              )
          )
      - record: model:booster_cache_lookups:rate5m
        expr: |-
          sum by (namespace, model_name) (
              (
                  sum by (namespace, model_name, job, instance) (rate(vllm:prompt_tokens_total[5m]))
                and
                  sum by (namespace, model_name, job, instance) (rate(vllm:prompt_tokens_cached_total[5m]))
              )
            or
              sum by (namespace, model_name, job, instance) (rate(vllm:prefix_cache_queries_total[5m]))
          )
      - record: gpu:booster_gpu_utilization_ratio:avg5m
        expr: |-
          max by (instance, gpu, uuid) (
                avg_over_time(booster_gpu_utilization_ratio[5m])
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL[5m]) * 0.01, "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(
                    avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[5m]) / 100
                  and on (instance)
                    max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1
                or
                  avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[5m]),
                "uuid",
                "$1",
                "UUID",
                "(.+)"
              )
          )
      # The models that run on each GPU, where that is known.
      - record: gpu:booster_model:info
        expr: |-
          group by (uuid, model_name) (booster_gpu_engine_info)
      # Over the model's own GPUs if they are known, and otherwise over all.
      - record: model:booster_gpu_utilization_ratio:avg5m
        expr: |2-
              group by (namespace, model_name) (model:booster_replicas:count)
            * on (model_name) group_left ()
              avg by (model_name) (
                  gpu:booster_model:info
                * on (uuid) group_left ()
                  max by (uuid) (gpu:booster_gpu_utilization_ratio:avg5m)
              )
          or
              group by (namespace, model_name) (model:booster_replicas:count)
            * on () group_left ()
              avg(gpu:booster_gpu_utilization_ratio:avg5m)
      # Memory used over memory installed.
      - record: gpu:booster_gpu_memory:ratio
        expr: |2-
            max by (instance, gpu, uuid) (
                  booster_gpu_memory_used_bytes
                or on (uuid)
                  label_replace(DCGM_FI_DEV_FB_USED * 1048576, "uuid", "$1", "UUID", "(.+)")
              or on (uuid)
                label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)")
            )
          /
            (
                max by (instance, gpu, uuid) (
                          booster_gpu_memory_total_bytes
                        or on (uuid)
                          label_replace(DCGM_FI_DEV_FB_TOTAL * 1048576, "uuid", "$1", "UUID", "(.+)")
                      or on (uuid)
                        label_replace(
                              ((DCGM_FI_DEV_FB_USED * 1048576) + (DCGM_FI_DEV_FB_FREE * 1048576))
                            +
                              (DCGM_FI_DEV_FB_RESERVED * 1048576)
                          or
                            ((DCGM_FI_DEV_FB_USED * 1048576) + (DCGM_FI_DEV_FB_FREE * 1048576)),
                          "uuid",
                          "$1",
                          "UUID",
                          "(.+)"
                        )
                    or on (uuid)
                      label_replace(DCGM_FI_DEV_FB_CAPACITY_BYTES, "uuid", "$1", "UUID", "(.+)")
                  or on (uuid)
                    label_replace(
                        (DCGM_FI_DEV_FB_USED_BYTES + DCGM_FI_DEV_FB_FREE_BYTES) + DCGM_FI_DEV_FB_RESERVED_BYTES
                      or
                        (DCGM_FI_DEV_FB_USED_BYTES + DCGM_FI_DEV_FB_FREE_BYTES),
                      "uuid",
                      "$1",
                      "UUID",
                      "(.+)"
                    )
                )
              >
                0
            )
      - record: model:booster_cache_config:info
        expr: |-
          group by (namespace, model_name, gpu_memory_utilization) (
              vllm:cache_config_info
            * on (job, instance) group_left (model_name)
              topk by (job, instance) (
                1,
                group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
              )
          )
      # vLLM's --gpu-memory-utilization, rounded up, and no less than its default.
      - record: model_name:booster_reserved_memory:ratio
        expr: |-
          max by (model_name) (
                      0.93 * model:booster_cache_config:info{gpu_memory_utilization=~"0[.](92[0-9]+|93)"}
                    or
                      0.94 * model:booster_cache_config:info{gpu_memory_utilization=~"0[.](93[0-9]+|94)"}
                  or
                    0.95 * model:booster_cache_config:info{gpu_memory_utilization=~"0[.](94[0-9]+|95)"}
                or
                  0.96 * model:booster_cache_config:info{gpu_memory_utilization=~"0[.](95[0-9]+|96)"}
              or
                1 * model:booster_cache_config:info{gpu_memory_utilization=~"0[.](96[0-9]+|9[7-9].*)|1.*"}
            or
              0.92 * group by (namespace, model_name) (model:booster_replicas:count)
          )
      # That of the GPU's own model if it is known, and otherwise the highest.
      - record: uuid:booster_reserved_memory:ratio
        expr: |2-
            max by (uuid) (
                gpu:booster_model:info
              * on (model_name) group_left ()
                max_over_time(model_name:booster_reserved_memory:ratio[1h])
            )
          or
              group by (uuid) (gpu:booster_gpu_memory:ratio)
            * on () group_left ()
              (max(max_over_time(model_name:booster_reserved_memory:ratio[1h])) or vector(0.92))
      - record: model:booster_ttft_over_200ms_or_250ms:ratio1h
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[1h])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[1h]) > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio5m
        expr: |-
          model:booster_ttft_over_200ms_or_250ms:rate5m / (model:booster_ttft_samples:rate5m > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio6h
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[6h])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[6h]) > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio30m
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[30m])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[30m]) > 0)
      # ITL samples over the bucket edge at 50 ms.
      - record: model:booster_itl_over_50ms:rate5m
        expr: |2-
              sum by (namespace, model_name) (
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_inter_token_latency_seconds_count[5m])
                  )
                -
                  sum by (namespace, model_name, job, instance) (
                    rate(booster_tap_inter_token_latency_seconds_bucket{le="0.05"}[5m])
                  )
              )
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (
                sum by (namespace, model_name, job, instance) (rate(vllm:inter_token_latency_seconds_count[5m]))
              -
                sum by (namespace, model_name, job, instance) (
                  rate(vllm:inter_token_latency_seconds_bucket{le="0.05"}[5m])
                )
            )
      - record: model:booster_itl_samples:rate5m
        expr: |2-
              sum by (namespace, model_name) (rate(booster_tap_inter_token_latency_seconds_count[5m]))
            and
              model:booster_tap_ttft_of_all:info
          or
            sum by (namespace, model_name) (rate(vllm:inter_token_latency_seconds_count[5m]))
      - record: model:booster_itl_over_50ms:ratio1h
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[1h])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[1h]) > 0)
      - record: model:booster_itl_over_50ms:ratio5m
        expr: |-
          model:booster_itl_over_50ms:rate5m / (model:booster_itl_samples:rate5m > 0)
      - record: model:booster_itl_over_50ms:ratio6h
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[6h])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[6h]) > 0)
      - record: model:booster_itl_over_50ms:ratio30m
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[30m])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[30m]) > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio1d
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[1d])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[1d]) > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio2h
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[2h])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[2h]) > 0)
      - record: model:booster_ttft_over_200ms_or_250ms:ratio3d
        expr: |2-
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[3d])
          /
            (sum_over_time(model:booster_ttft_samples:rate5m[3d]) > 0)
      - record: model:booster_itl_over_50ms:ratio1d
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[1d])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[1d]) > 0)
      - record: model:booster_itl_over_50ms:ratio2h
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[2h])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[2h]) > 0)
      - record: model:booster_itl_over_50ms:ratio3d
        expr: |2-
            sum_over_time(model:booster_itl_over_50ms:rate5m[3d])
          /
            (sum_over_time(model:booster_itl_samples:rate5m[3d]) > 0)
      # Requests, failed or not. An HTTP counter takes its model from its target.
      - record: model:booster_requests:rate5m
        expr: |2-
              sum by (namespace, model_name) (rate(booster_tap_requests_total[5m]))
            and
              model:booster_tap_sees_all:info
          or
            sum by (namespace, model_name) (
              sum by (namespace, model_name, job, instance) (
                  rate(http_requests_total{handler=~"/v1/.*",method!="GET"}[5m])
                * on (job, instance) group_left (model_name)
                  topk by (job, instance) (
                    1,
                    group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
                  )
              )
            )
      # At an engine, a 5xx reply and a finish by an error may be one request, so the larger count stands.
      - record: model:booster_failed_at_engine:rate5m
        expr: |-
          sum by (namespace, model_name) (
            max by (namespace, model_name, job, instance) (
                sum by (namespace, model_name, job, instance) (
                    rate(http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."}[5m])
                  * on (job, instance) group_left (model_name)
                    topk by (job, instance) (
                      1,
                      group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
                    )
                )
              or
                label_replace(
                  sum by (namespace, model_name, job, instance) (
                    rate(vllm:request_success_total{finished_reason="error"}[5m])
                  ),
                  "seen_in",
                  "finishes",
                  "",
                  ""
                )
            )
          )
      # The few requests that miss the taps can burn a budget, so the engines' count stands if it is larger.
      - record: model:booster_failed_requests:rate5m
        expr: |2-
                sum by (namespace, model_name) (
                  rate(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m])
                )
              and
                model:booster_tap_sees_all:info
            unless
                sum by (namespace, model_name) (
                  rate(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m])
                )
              <
                model:booster_failed_at_engine:rate5m
          or
            model:booster_failed_at_engine:rate5m
      - record: model:booster_failed_requests:ratio1h
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[1h])
          /
            (sum_over_time(model:booster_requests:rate5m[1h]) > 0)
      - record: model:booster_failed_requests:ratio5m
        expr: |-
          model:booster_failed_requests:rate5m / (model:booster_requests:rate5m > 0)
      - record: model:booster_failed_requests:ratio6h
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[6h])
          /
            (sum_over_time(model:booster_requests:rate5m[6h]) > 0)
      - record: model:booster_failed_requests:ratio30m
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[30m])
          /
            (sum_over_time(model:booster_requests:rate5m[30m]) > 0)
      - record: model:booster_failed_requests:ratio1d
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[1d])
          /
            (sum_over_time(model:booster_requests:rate5m[1d]) > 0)
      - record: model:booster_failed_requests:ratio2h
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[2h])
          /
            (sum_over_time(model:booster_requests:rate5m[2h]) > 0)
      - record: model:booster_failed_requests:ratio3d
        expr: |2-
            sum_over_time(model:booster_failed_requests:rate5m[3d])
          /
            (sum_over_time(model:booster_requests:rate5m[3d]) > 0)
      # The taps that answered in the last day, and do not now.
      - record: tap:booster_tap_down:info
        expr: |2-
            group by (namespace, model_name, job, instance) (
              last_over_time(booster_tap_requests_total{outcome="ok"}[1d])
            )
          and on (job, instance)
            up == 0
      # Requests whose client hung up before the first token.
      - record: model:booster_tap_abandoned_early:rate15m
        expr: |-
          sum by (namespace, model_name) (
            rate(booster_tap_requests_total{outcome="abandoned_before_first_token"}[15m])
          )
      - record: model:booster_tap_requests:rate15m
        expr: |-
          sum by (namespace, model_name) (rate(booster_tap_requests_total[15m]))
      # GPUs that had readings in the last 6 hours and have none now.
      - record: gpu:booster_gpu:missing
        expr: |2-
            group by (instance, gpu, uuid) (last_over_time(gpu:booster_gpu_memory:ratio[6h]))
          unless on (uuid)
            gpu:booster_gpu_memory:ratio
      # dcgm-exporter's last code, as a label. It never clears, so only a change is news.
      - record: gpu:booster_gpu_last_xid:info
        expr: |-
          count_values by (instance, gpu, uuid) (
            "xid",
              max by (instance, gpu, uuid) (
                  label_replace(DCGM_FI_DEV_XID_ERRORS, "uuid", "$1", "UUID", "(.+)")
                or on (uuid)
                  label_replace(DCGM_FI_DEV_XID_ERROR, "uuid", "$1", "UUID", "(.+)")
              )
            >
              0
          )
  - name: gpu-booster.budgets # Error budgets. A long window proves the burn, and a short one that it goes on.
    interval: 1m
    rules:
      - alert: LatencyBudgetFastBurn
        expr: |2-
            (
                  model:booster_ttft_over_200ms_or_250ms:ratio1h > 0.72
                and
                  model:booster_ttft_over_200ms_or_250ms:ratio5m > 0.72
              or
                  model:booster_ttft_over_200ms_or_250ms:ratio6h > 0.3
                and
                  model:booster_ttft_over_200ms_or_250ms:ratio30m > 0.3
            )
          and
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[1h]) * 60 >= 10
          and
            model:booster_ttft_samples:rate5m * 60 > model:booster_replicas:count
        for: 2m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: critical
          sla: ttft_p95
          target: 200 ms
        annotations:
          description: '{{ $value | humanizePercentage }} of TTFT samples were over 200 ms (250 ms without a tap) in the last 1h or 6h. The objective allows 5%.'
          runbook: docs/runbook.md#latencybudgetfastburn
          summary: Fast burn of the ttft_p95 budget of {{ or $labels.model_name "the model" }}
      - alert: LatencyBudgetFastBurn
        expr: |2-
            (
                model:booster_itl_over_50ms:ratio1h > 0.72 and model:booster_itl_over_50ms:ratio5m > 0.72
              or
                model:booster_itl_over_50ms:ratio6h > 0.3 and model:booster_itl_over_50ms:ratio30m > 0.3
            )
          and
            sum_over_time(model:booster_itl_over_50ms:rate5m[1h]) * 60 >= 10
          and
            model:booster_ttft_samples:rate5m * 60 > model:booster_replicas:count
        for: 2m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: critical
          sla: itl_p95
          target: 50 ms
        annotations:
          description: '{{ $value | humanizePercentage }} of ITL samples were over 50 ms in the last 1h or 6h. The objective allows 5%.'
          runbook: docs/runbook.md#latencybudgetfastburn
          summary: Fast burn of the itl_p95 budget of {{ or $labels.model_name "the model" }}
      - alert: LatencyBudgetSlowBurn
        expr: |2-
            (
                  model:booster_ttft_over_200ms_or_250ms:ratio1d > 0.15
                and
                  model:booster_ttft_over_200ms_or_250ms:ratio2h > 0.15
              or
                  model:booster_ttft_over_200ms_or_250ms:ratio3d > 0.05
                and
                  model:booster_ttft_over_200ms_or_250ms:ratio6h > 0.05
            )
          and
            sum_over_time(model:booster_ttft_over_200ms_or_250ms:rate5m[1d]) * 60 >= 10
          and
            avg_over_time(model:booster_ttft_samples:rate5m[2h]) * 60 > model:booster_replicas:count
        for: 20m
        keep_firing_for: 30m
        labels:
          component: engine
          severity: warning
          sla: ttft_p95
          target: 200 ms
        annotations:
          description: '{{ $value | humanizePercentage }} of TTFT samples were over 200 ms (250 ms without a tap) in the last 1d or 3d. The objective allows 5%.'
          runbook: docs/runbook.md#latencybudgetslowburn
          summary: Slow burn of the ttft_p95 budget of {{ or $labels.model_name "the model" }}
      - alert: LatencyBudgetSlowBurn
        expr: |2-
            (
                model:booster_itl_over_50ms:ratio1d > 0.15 and model:booster_itl_over_50ms:ratio2h > 0.15
              or
                model:booster_itl_over_50ms:ratio3d > 0.05 and model:booster_itl_over_50ms:ratio6h > 0.05
            )
          and
            sum_over_time(model:booster_itl_over_50ms:rate5m[1d]) * 60 >= 10
          and
            avg_over_time(model:booster_ttft_samples:rate5m[2h]) * 60 > model:booster_replicas:count
        for: 20m
        keep_firing_for: 30m
        labels:
          component: engine
          severity: warning
          sla: itl_p95
          target: 50 ms
        annotations:
          description: '{{ $value | humanizePercentage }} of ITL samples were over 50 ms in the last 1d or 3d. The objective allows 5%.'
          runbook: docs/runbook.md#latencybudgetslowburn
          summary: Slow burn of the itl_p95 budget of {{ or $labels.model_name "the model" }}
      - alert: ErrorBudgetFastBurn
        expr: |2-
            (
                model:booster_failed_requests:ratio1h > 0.0144 and model:booster_failed_requests:ratio5m > 0.0144
              or
                model:booster_failed_requests:ratio6h > 0.006 and model:booster_failed_requests:ratio30m > 0.006
            )
          and
            sum_over_time(model:booster_failed_requests:rate5m[1h]) * 60 >= 10
          and
            model:booster_requests:rate5m * 60 > model:booster_replicas:count
        for: 2m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: critical
          sla: error_ratio
          target: 0.1%
        annotations:
          description: '{{ $value | humanizePercentage }} of requests failed in the last 1h or 6h. The objective allows 0.1%.'
          runbook: docs/runbook.md#errorbudgetfastburn
          summary: Fast burn of the error_ratio budget of {{ or $labels.model_name "the model" }}
      - alert: ErrorBudgetSlowBurn
        expr: |2-
            (
                model:booster_failed_requests:ratio1d > 0.003 and model:booster_failed_requests:ratio2h > 0.003
              or
                model:booster_failed_requests:ratio3d > 0.001 and model:booster_failed_requests:ratio6h > 0.001
            )
          and
            sum_over_time(model:booster_failed_requests:rate5m[1d]) * 60 >= 10
          and
            avg_over_time(model:booster_requests:rate5m[2h]) * 60 > model:booster_replicas:count
        for: 20m
        keep_firing_for: 30m
        labels:
          component: engine
          severity: warning
          sla: error_ratio
          target: 0.1%
        annotations:
          description: '{{ $value | humanizePercentage }} of requests failed in the last 1d or 3d. The objective allows 0.1%.'
          runbook: docs/runbook.md#errorbudgetslowburn
          summary: Slow burn of the error_ratio budget of {{ or $labels.model_name "the model" }}
  - name: gpu-booster.health # Faults of engines and GPUs.
    interval: 1m
    rules:
      - alert: EngineDown
        expr: |-
          replica:booster_engine:up == 0
        for: 3m
        labels:
          component: engine
          severity: warning
        annotations:
          description: '{{ $labels.instance }} has not answered a scrape for over 3 minutes.'
          runbook: docs/runbook.md#enginedown
          summary: A replica of {{ or $labels.model_name "the model" }} is down
      - alert: ModelDown
        expr: |-
          1 - avg by (namespace, model_name) (replica:booster_engine:up) >= 0.5
        for: 2m
        labels:
          component: engine
          severity: critical
        annotations:
          description: '{{ $value | humanizePercentage }} of the replicas do not answer scrapes.'
          runbook: docs/runbook.md#modeldown
          summary: Half or more of the replicas of {{ or $labels.model_name "the model" }} are down
      - alert: EngineNeverUp
        expr: |-
          group by (namespace, job, instance) (
              (up == 0 unless on (job, instance) replica:booster_engine:up) and on (job) replica:booster_engine:up
            unless on (job)
              (up == 1 unless on (job, instance) replica:booster_engine:up)
          )
        for: 25m
        labels:
          component: engine
          severity: warning
        annotations:
          description: '{{ $labels.instance }} is in the engines'' job {{ $labels.job }}, and has not answered a scrape in 25 minutes.'
          runbook: docs/runbook.md#engineneverup
          summary: A new replica does not start
      - alert: EngineSlowStart
        expr: |2-
            sum by (namespace, model_name, job, instance) (booster_launcher_state{state=~"starting|restarting"})
          >
            0
        for: 25m
        labels:
          component: launcher
          severity: warning
        annotations:
          description: The launcher at {{ $labels.instance }} has been starting its engine for over 25 minutes.
          runbook: docs/runbook.md#engineslowstart
          summary: A replica of {{ or $labels.model_name "the model" }} does not finish starting
      - alert: EngineStalled
        expr: |2-
            (
                sum by (namespace, model_name, job, instance) (min_over_time(vllm:num_requests_running[5m])) > 0
              or
                sum by (namespace, model_name, job, instance) (min_over_time(vllm:num_requests_waiting[5m])) > 0
            )
          and
            sum by (namespace, model_name, job, instance) (rate(vllm:generation_tokens_total[5m])) == 0
          and
            sum by (namespace, model_name, job, instance) (rate(vllm:prompt_tokens_total[5m])) == 0
        for: 2m
        labels:
          component: engine
          severity: critical
        annotations:
          description: '{{ $labels.instance }} has read and written no token for 5 minutes, with at least {{ $value | printf "%.0f" }} of its requests pending.'
          runbook: docs/runbook.md#enginestalled
          summary: A replica of {{ or $labels.model_name "the model" }} has stalled
      - alert: EngineCrashLooping
        expr: |2-
            (
                max by (namespace, model_name, job, instance) (resets(vllm:generation_tokens_total[1h])) >= 3
              or
                    group by (namespace, model_name, job, instance) (replica:booster_engine:up)
                  * on (job, instance) group_left ()
                    max by (job, instance) (changes(process_start_time_seconds[1h]))
                >=
                  3
            )
          and
            replica:booster_engine:up
        keep_firing_for: 10m
        labels:
          component: engine
          severity: warning
        annotations:
          description: '{{ $labels.instance }} has restarted {{ $value | printf "%.0f" }} times in the last hour.'
          runbook: docs/runbook.md#enginecrashlooping
          summary: A replica of {{ or $labels.model_name "the model" }} keeps restarting
      - alert: EngineCrashLooping
        expr: |2-
              sum by (namespace, model_name, job, instance) (
                booster_launcher_restarts_total - min_over_time(booster_launcher_restarts_total[1h])
              )
            >=
              3
          unless on (namespace, model_name)
            (
                (
                    max by (namespace, model_name, job, instance) (resets(vllm:generation_tokens_total[1h])) >= 3
                  or
                        group by (namespace, model_name, job, instance) (replica:booster_engine:up)
                      * on (job, instance) group_left ()
                        max by (job, instance) (changes(process_start_time_seconds[1h]))
                    >=
                      3
                )
              and
                replica:booster_engine:up
            )
        keep_firing_for: 10m
        labels:
          component: launcher
          severity: warning
        annotations:
          description: The launcher at {{ $labels.instance }} has restarted its engine {{ $value | printf "%.0f" }} times in the last hour.
          runbook: docs/runbook.md#enginecrashlooping
          summary: A replica of {{ or $labels.model_name "the model" }} keeps restarting
      - alert: CacheCorrupt
        expr: |2-
            sum by (namespace, model_name, job, instance) (booster_launcher_cache_verdict{verdict="corrupt"})
          >
            0
        labels:
          component: launcher
          severity: warning
        annotations:
          description: The launcher at {{ $labels.instance }} found its second cache tier corrupt, and serves without it.
          runbook: docs/runbook.md#cachecorrupt
          summary: The second cache tier of {{ or $labels.model_name "the model" }} changes its answers
      - alert: EngineMetricsAbsent
        expr: |2-
            max_over_time(model:booster_replicas:count[1h]) unless model:booster_replicas:count
          or on ()
            absent(model:booster_replicas:count) and on () up
        for: 15m
        labels:
          component: monitoring
          severity: warning
        annotations:
          description: No replica has been known for over 15 minutes, up or down, so the other alerts cannot fire.
          runbook: docs/runbook.md#enginemetricsabsent
          summary: There are no metrics of {{ or $labels.model_name "any engine" }}
      - alert: KVCachePressure
        expr: |-
          sum by (namespace, model_name) (
              sum by (namespace, model_name, job, instance) (rate(vllm:num_preemptions_total[5m])) * 60 >= 1
            and
              max by (namespace, model_name, job, instance) (max_over_time(vllm:kv_cache_usage_perc[2m])) > 0.9
          )
        for: 5m
        keep_firing_for: 10m
        labels:
          component: cache
          severity: warning
        annotations:
          description: Replicas with a KV cache over 90% full preempt {{ $value | humanize }} requests a minute.
          runbook: docs/runbook.md#kvcachepressure
          summary: The KV cache of {{ or $labels.model_name "the model" }} is full and requests are preempted
      - alert: TapDown
        expr: |2-
            tap:booster_tap_down:info
          and on (namespace, model_name)
            (
                  sum by (namespace, model_name) (tap:booster_tap_down:info)
                >
                  sum by (namespace, model_name) (1 - replica:booster_engine:up)
              and
                sum by (namespace, model_name) (replica:booster_engine:up) > 0
            )
        for: 2m
        labels:
          component: tap
          severity: critical
        annotations:
          description: '{{ $labels.instance }} has not answered a scrape for over 2 minutes. Clients that are sent to this tap may get no answer.'
          runbook: docs/runbook.md#tapdown
          summary: A tap of {{ or $labels.model_name "the model" }} is down while its engine is up
      - alert: ClientsGivingUp
        expr: |2-
            model:booster_tap_abandoned_early:rate15m / model:booster_tap_requests:rate15m > 0.05
          and
            model:booster_tap_abandoned_early:rate15m * 900 >= 10
          and
            model:booster_tap_requests:rate15m * 60 > model:booster_replicas:count
        for: 5m
        keep_firing_for: 5m
        labels:
          component: engine
          severity: warning
        annotations:
          description: '{{ $value | humanizePercentage }} of the requests through its taps in the last 15 minutes were abandoned with no answer.'
          runbook: docs/runbook.md#clientsgivingup
          summary: Clients of {{ or $labels.model_name "the model" }} give up before the first token
      - alert: GPULost
        expr: |2-
            max by (instance, gpu, uuid) (booster_gpu_up) == 0
          or
            gpu:booster_gpu:missing and on (instance) gpu:booster_gpu_memory:ratio
        for: 3m
        labels:
          component: gpu
          severity: critical
        annotations:
          description: There has been no reading of {{ or $labels.uuid "it" }} for over 3 minutes, although its exporter works.
          runbook: docs/runbook.md#gpulost
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} does not answer
      - alert: GPUMetricsAbsent
        expr: |2-
            count by (instance) (gpu:booster_gpu:missing) unless on (instance) gpu:booster_gpu_memory:ratio
          and on (instance)
            up
        for: 15m
        labels:
          component: monitoring
          severity: warning
        annotations:
          description: It had readings for {{ $value | printf "%.0f" }} of the GPUs and has had none for over 15 minutes.
          runbook: docs/runbook.md#gpumetricsabsent
          summary: There are no GPU metrics from {{ $labels.instance }}
      - alert: GPUFatalXID
        expr: |2-
              max by (instance, gpu, uuid, xid) (
                increase(
                  booster_gpu_xid_errors_total{xid=~"48|62|64|74|79|95|109|110|119|120|140|143|144|145|149"}[1h]
                )
              )
            >
              0
          or on (uuid, xid)
              last_over_time(
                gpu:booster_gpu_last_xid:info{xid=~"48|62|64|74|79|95|109|110|119|120|140|143|144|145|149"}[1h]
              )
            unless on (uuid, xid)
              last_over_time(gpu:booster_gpu_last_xid:info[6h] offset 1h)
        labels:
          component: gpu
          severity: critical
        annotations:
          description: In the last hour the driver reported an error on {{ $labels.uuid }} that calls for a reset, a reboot or a look at the hardware.
          runbook: docs/runbook.md#gpufatalxid
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} reported XID {{ $labels.xid }}
      - alert: GPUUncorrectableECC
        expr: |2-
            max by (instance, gpu, uuid) (
                increase(booster_gpu_ecc_errors_total{type="uncorrected"}[1h])
              or on (uuid)
                label_replace(increase(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL[1h]), "uuid", "$1", "UUID", "(.+)")
            )
          >
            0
        labels:
          component: gpu
          severity: critical
        annotations:
          description: The count for {{ $labels.uuid }} rose by {{ $value | printf "%.0f" }} in the last hour.
          runbook: docs/runbook.md#gpuuncorrectableecc
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} has uncorrectable memory errors
      - alert: GPUThermalThrottling
        expr: |2-
            max by (instance, gpu, uuid) (
                  max without (reason) (
                    rate(booster_gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal"}[5m])
                  )
                or on (uuid)
                  label_replace(rate(DCGM_FI_DEV_THERMAL_VIOLATION[5m]) * 0.000000001, "uuid", "$1", "UUID", "(.+)")
              or on (uuid)
                label_replace(
                  rate(DCGM_FI_DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL[5m]),
                  "uuid",
                  "$1",
                  "UUID",
                  "(.+)"
                )
            )
          >
            0.1
        for: 10m
        keep_firing_for: 15m
        labels:
          component: gpu
          severity: warning
        annotations:
          description: Heat held the clocks of {{ $labels.uuid }} down for {{ $value | humanizePercentage }} of the last 5 minutes.
          runbook: docs/runbook.md#gputhermalthrottling
          summary: GPU {{ or $labels.gpu $labels.uuid }} on {{ $labels.instance }} is slowed by heat
  - name: gpu-booster.history # What long reports read. No alert needs it. Its windows must equal its interval.
    interval: 5m
    rules:
      - record: model:booster_output_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:generation_tokens_total offset 30s - vllm:generation_tokens_total offset 5m30s >= 0
            or
              increase(vllm:generation_tokens_total[5m] offset 30s)
          )
      - record: model:booster_prompt_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:prompt_tokens_total offset 30s - vllm:prompt_tokens_total offset 5m30s >= 0
            or
              increase(vllm:prompt_tokens_total[5m] offset 30s)
          )
      - record: model:booster_requests:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:request_success_total offset 30s - vllm:request_success_total offset 5m30s >= 0
            or
              increase(vllm:request_success_total[5m] offset 30s)
          )
      - record: model:booster_ttft_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:time_to_first_token_seconds_bucket offset 30s
                -
                  vllm:time_to_first_token_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:time_to_first_token_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_ttft_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                vllm:time_to_first_token_seconds_sum offset 30s - vllm:time_to_first_token_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:time_to_first_token_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_itl_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:inter_token_latency_seconds_bucket offset 30s
                -
                  vllm:inter_token_latency_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:inter_token_latency_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_itl_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                vllm:inter_token_latency_seconds_sum offset 30s - vllm:inter_token_latency_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:inter_token_latency_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_tpot_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:request_time_per_output_token_seconds_bucket offset 30s
                -
                  vllm:request_time_per_output_token_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:request_time_per_output_token_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_tpot_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:request_time_per_output_token_seconds_sum offset 30s
                -
                  vllm:request_time_per_output_token_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:request_time_per_output_token_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_e2e_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:e2e_request_latency_seconds_bucket offset 30s
                -
                  vllm:e2e_request_latency_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:e2e_request_latency_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_e2e_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                vllm:e2e_request_latency_seconds_sum offset 30s - vllm:e2e_request_latency_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:e2e_request_latency_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_queue_time_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:request_queue_time_seconds_bucket offset 30s
                -
                  vllm:request_queue_time_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:request_queue_time_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_queue_time_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                vllm:request_queue_time_seconds_sum offset 30s - vllm:request_queue_time_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:request_queue_time_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_prefill_time_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  vllm:request_prefill_time_seconds_bucket offset 30s
                -
                  vllm:request_prefill_time_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(vllm:request_prefill_time_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_prefill_time_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:request_prefill_time_seconds_sum offset 30s
                -
                  vllm:request_prefill_time_seconds_sum offset 5m30s
              >=
                0
            or
              increase(vllm:request_prefill_time_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_prompt_length_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
              vllm:request_prompt_tokens_bucket offset 30s - vllm:request_prompt_tokens_bucket offset 5m30s >= 0
            or
              increase(vllm:request_prompt_tokens_bucket[5m] offset 30s)
          )
      - record: model:booster_prompt_length_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:request_prompt_tokens_sum offset 30s - vllm:request_prompt_tokens_sum offset 5m30s >= 0
            or
              increase(vllm:request_prompt_tokens_sum[5m] offset 30s)
          )
      - record: model:booster_preemptions:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:num_preemptions_total offset 30s - vllm:num_preemptions_total offset 5m30s >= 0
            or
              increase(vllm:num_preemptions_total[5m] offset 30s)
          )
      - record: model:booster_draft_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:spec_decode_num_draft_tokens_total offset 30s
                -
                  vllm:spec_decode_num_draft_tokens_total offset 5m30s
              >=
                0
            or
              increase(vllm:spec_decode_num_draft_tokens_total[5m] offset 30s)
          )
      - record: model:booster_accepted_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:spec_decode_num_accepted_tokens_total offset 30s
                -
                  vllm:spec_decode_num_accepted_tokens_total offset 5m30s
              >=
                0
            or
              increase(vllm:spec_decode_num_accepted_tokens_total[5m] offset 30s)
          )
      - record: model:booster_http_requests:increase5m
        expr: |-
          sum by (namespace, model_name) (
              (
                        http_requests_total{handler=~"/v1/.*",method!="GET"} offset 30s
                      -
                        http_requests_total{handler=~"/v1/.*",method!="GET"} offset 5m30s
                    >=
                      0
                  or
                      (
                          http_requests_total{handler=~"/v1/.*",method!="GET"} offset 30s
                        unless
                          http_requests_total{handler=~"/v1/.*",method!="GET"} offset 5m30s
                      )
                    and on (job, instance)
                      up offset 5m30s == 1
                or
                  increase(http_requests_total{handler=~"/v1/.*",method!="GET"}[5m] offset 30s)
              )
            * on (job, instance) group_left (model_name)
              topk by (job, instance) (
                1,
                group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
              )
          )
      - record: model:booster_http_errors:increase5m
        expr: |-
          sum by (namespace, model_name) (
              (
                        http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."} offset 30s
                      -
                        http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."} offset 5m30s
                    >=
                      0
                  or
                      (
                          http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."} offset 30s
                        unless
                          http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."} offset 5m30s
                      )
                    and on (job, instance)
                      up offset 5m30s == 1
                or
                  increase(http_requests_total{handler=~"/v1/.*",method!="GET",status=~"5.."}[5m] offset 30s)
              )
            * on (job, instance) group_left (model_name)
              topk by (job, instance) (
                1,
                group by (namespace, model_name, job, instance) (last_over_time(vllm:generation_tokens_total[10m]))
              )
          )
      - record: model:booster_finish_errors:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:request_success_total{finished_reason="error"} offset 30s
                -
                  vllm:request_success_total{finished_reason="error"} offset 5m30s
              >=
                0
            or
              increase(vllm:request_success_total{finished_reason="error"}[5m] offset 30s)
          )
      - record: model:booster_gpu_cached_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:prompt_tokens_by_source_total{source="local_cache_hit"} offset 30s
                -
                  vllm:prompt_tokens_by_source_total{source="local_cache_hit"} offset 5m30s
              >=
                0
            or
              increase(vllm:prompt_tokens_by_source_total{source="local_cache_hit"}[5m] offset 30s)
          )
      - record: model:booster_external_cached_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} offset 30s
                -
                  vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} offset 5m30s
              >=
                0
            or
              increase(vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}[5m] offset 30s)
          )
      - record: model:booster_cached_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:prompt_tokens_cached_total offset 30s - vllm:prompt_tokens_cached_total offset 5m30s >= 0
            or
              increase(vllm:prompt_tokens_cached_total[5m] offset 30s)
          )
      - record: model:booster_prefix_lookups:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:prefix_cache_queries_total offset 30s - vllm:prefix_cache_queries_total offset 5m30s >= 0
            or
              increase(vllm:prefix_cache_queries_total[5m] offset 30s)
          )
      - record: model:booster_prefix_hits:increase5m
        expr: |-
          sum by (namespace, model_name) (
              vllm:prefix_cache_hits_total offset 30s - vllm:prefix_cache_hits_total offset 5m30s >= 0
            or
              increase(vllm:prefix_cache_hits_total[5m] offset 30s)
          )
      - record: model:booster_external_lookups:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:external_prefix_cache_queries_total offset 30s
                -
                  vllm:external_prefix_cache_queries_total offset 5m30s
              >=
                0
            or
              increase(vllm:external_prefix_cache_queries_total[5m] offset 30s)
          )
      - record: model:booster_external_hits:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  vllm:external_prefix_cache_hits_total offset 30s
                -
                  vllm:external_prefix_cache_hits_total offset 5m30s
              >=
                0
            or
              increase(vllm:external_prefix_cache_hits_total[5m] offset 30s)
          )
      - record: model:booster_lmcache_lookups:increase5m
        expr: |-
          sum by (namespace, model_name) (
              label_replace(
                max without (worker_id, role) (
                    lmcache:num_lookup_tokens_total offset 30s - lmcache:num_lookup_tokens_total offset 5m30s >= 0
                  or
                    increase(lmcache:num_lookup_tokens_total[5m] offset 30s)
                ),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
            or on (job, instance)
              label_replace(
                      lmcache_mp_lookup_requested_tokens_total offset 30s
                    -
                      lmcache_mp_lookup_requested_tokens_total offset 5m30s
                  >=
                    0
                or
                  increase(lmcache_mp_lookup_requested_tokens_total[5m] offset 30s),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_lmcache_hits:increase5m
        expr: |-
          sum by (namespace, model_name) (
              label_replace(
                max without (worker_id, role) (
                    lmcache:num_lookup_hits_total offset 30s - lmcache:num_lookup_hits_total offset 5m30s >= 0
                  or
                    increase(lmcache:num_lookup_hits_total[5m] offset 30s)
                ),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
            or on (job, instance)
              label_replace(
                  lmcache_mp_lookup_hit_tokens_total offset 30s - lmcache_mp_lookup_hit_tokens_total offset 5m30s >= 0
                or
                  increase(lmcache_mp_lookup_hit_tokens_total[5m] offset 30s),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_lmcache_stored_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
            label_replace(
              max without (worker_id, role) (
                  lmcache:num_stored_tokens_total offset 30s - lmcache:num_stored_tokens_total offset 5m30s >= 0
                or
                  increase(lmcache:num_stored_tokens_total[5m] offset 30s)
              ),
              "model_name",
              "$1",
              "served_model_name",
              "(.+)"
            )
          )
      - record: model:booster_lmcache_evictions:increase5m
        expr: |-
          sum by (namespace, model_name) (
                label_replace(
                        lmcache:local_cpu_evict_keys_count_total offset 30s
                      -
                        lmcache:local_cpu_evict_keys_count_total offset 5m30s
                    >=
                      0
                  or
                    increase(lmcache:local_cpu_evict_keys_count_total[5m] offset 30s),
                  "model_name",
                  "$1",
                  "served_model_name",
                  "(.+)"
                )
              or on (job, instance)
                label_replace(
                    lmcache_mp_l1_evicted_chunks_total offset 30s - lmcache_mp_l1_evicted_chunks_total offset 5m30s >= 0
                  or
                    increase(lmcache_mp_l1_evicted_chunks_total[5m] offset 30s),
                  "model_name",
                  "$1",
                  "served_model_name",
                  "(.+)"
                )
            or on (job, instance)
              label_replace(
                  lmcache_mp_l1_evicted_keys_total offset 30s - lmcache_mp_l1_evicted_keys_total offset 5m30s >= 0
                or
                  increase(lmcache_mp_l1_evicted_keys_total[5m] offset 30s),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_lmcache_retrieve_time_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
            label_replace(
                lmcache:time_to_retrieve_bucket offset 30s - lmcache:time_to_retrieve_bucket offset 5m30s >= 0
              or
                increase(lmcache:time_to_retrieve_bucket[5m] offset 30s),
              "model_name",
              "$1",
              "served_model_name",
              "(.+)"
            )
          )
      - record: model:booster_lmcache_retrieve_time_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
            label_replace(
                lmcache:time_to_retrieve_sum offset 30s - lmcache:time_to_retrieve_sum offset 5m30s >= 0
              or
                increase(lmcache:time_to_retrieve_sum[5m] offset 30s),
              "model_name",
              "$1",
              "served_model_name",
              "(.+)"
            )
          )
      - record: model:booster_lmcache_memory_bytes:sum_over_time5m
        expr: |-
          sum by (namespace, model_name) (
              label_replace(
                sum_over_time(lmcache:local_cache_usage[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
            or on (job, instance)
              label_replace(
                sum_over_time(lmcache_mp_l1_memory_usage_bytes[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_lmcache_memory_bytes:count_over_time5m
        expr: |-
          sum by (namespace, model_name) (
              label_replace(
                count_over_time(lmcache:local_cache_usage[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
            or on (job, instance)
              label_replace(
                count_over_time(lmcache_mp_l1_memory_usage_bytes[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_lmcache_memory_bytes:max_over_time5m
        expr: |-
          max by (namespace, model_name) (
              label_replace(
                max_over_time(lmcache:local_cache_usage[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
            or on (job, instance)
              label_replace(
                max_over_time(lmcache_mp_l1_memory_usage_bytes[5m]),
                "model_name",
                "$1",
                "served_model_name",
                "(.+)"
              )
          )
      - record: model:booster_running_requests:sum_over_time5m
        expr: |-
          sum by (namespace, model_name) (sum_over_time(vllm:num_requests_running[5m]))
      - record: model:booster_running_requests:count_over_time5m
        expr: |-
          sum by (namespace, model_name) (count_over_time(vllm:num_requests_running[5m]))
      - record: model:booster_running_requests:max_over_time5m
        expr: |-
          max by (namespace, model_name) (max_over_time(vllm:num_requests_running[5m]))
      - record: model:booster_waiting_requests:sum_over_time5m
        expr: |-
          sum by (namespace, model_name) (sum_over_time(vllm:num_requests_waiting[5m]))
      - record: model:booster_waiting_requests:count_over_time5m
        expr: |-
          sum by (namespace, model_name) (count_over_time(vllm:num_requests_waiting[5m]))
      - record: model:booster_waiting_requests:max_over_time5m
        expr: |-
          max by (namespace, model_name) (max_over_time(vllm:num_requests_waiting[5m]))
      - record: model:booster_kv_usage_ratio:sum_over_time5m
        expr: |-
          sum by (namespace, model_name) (sum_over_time(vllm:kv_cache_usage_perc[5m]))
      - record: model:booster_kv_usage_ratio:count_over_time5m
        expr: |-
          sum by (namespace, model_name) (count_over_time(vllm:kv_cache_usage_perc[5m]))
      - record: model:booster_kv_usage_ratio:max_over_time5m
        expr: |-
          max by (namespace, model_name) (max_over_time(vllm:kv_cache_usage_perc[5m]))
      - record: model:booster_tap_requests:increase5m
        expr: |-
          sum by (namespace, model_name) (
              booster_tap_requests_total offset 30s - booster_tap_requests_total offset 5m30s >= 0
            or
              increase(booster_tap_requests_total[5m] offset 30s)
          )
      - record: model:booster_tap_served:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_requests_total{outcome="ok"} offset 30s
                -
                  booster_tap_requests_total{outcome="ok"} offset 5m30s
              >=
                0
            or
              increase(booster_tap_requests_total{outcome="ok"}[5m] offset 30s)
          )
      - record: model:booster_tap_errors:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"} offset 30s
                -
                  booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"} offset 5m30s
              >=
                0
            or
              increase(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m] offset 30s)
          )
      - record: model:booster_tap_abandoned:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_requests_total{outcome=~"abandoned_.*"} offset 30s
                -
                  booster_tap_requests_total{outcome=~"abandoned_.*"} offset 5m30s
              >=
                0
            or
              increase(booster_tap_requests_total{outcome=~"abandoned_.*"}[5m] offset 30s)
          )
      - record: model:booster_tap_output_tokens:increase5m
        expr: |-
          sum by (namespace, model_name) (
              booster_tap_output_tokens_total offset 30s - booster_tap_output_tokens_total offset 5m30s >= 0
            or
              increase(booster_tap_output_tokens_total[5m] offset 30s)
          )
      - record: model:booster_tap_extra_choices:increase5m
        expr: |-
          sum by (namespace, model_name) (
              booster_tap_extra_choices_total offset 30s - booster_tap_extra_choices_total offset 5m30s >= 0
            or
              increase(booster_tap_extra_choices_total[5m] offset 30s)
          )
      - record: model:booster_tap_ttft_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  booster_tap_time_to_first_token_seconds_bucket offset 30s
                -
                  booster_tap_time_to_first_token_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(booster_tap_time_to_first_token_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_tap_ttft_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_time_to_first_token_seconds_sum offset 30s
                -
                  booster_tap_time_to_first_token_seconds_sum offset 5m30s
              >=
                0
            or
              increase(booster_tap_time_to_first_token_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_tap_itl_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  booster_tap_inter_token_latency_seconds_bucket offset 30s
                -
                  booster_tap_inter_token_latency_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(booster_tap_inter_token_latency_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_tap_itl_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_inter_token_latency_seconds_sum offset 30s
                -
                  booster_tap_inter_token_latency_seconds_sum offset 5m30s
              >=
                0
            or
              increase(booster_tap_inter_token_latency_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_tap_tpot_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  booster_tap_time_per_output_token_seconds_bucket offset 30s
                -
                  booster_tap_time_per_output_token_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(booster_tap_time_per_output_token_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_tap_tpot_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_time_per_output_token_seconds_sum offset 30s
                -
                  booster_tap_time_per_output_token_seconds_sum offset 5m30s
              >=
                0
            or
              increase(booster_tap_time_per_output_token_seconds_sum[5m] offset 30s)
          )
      - record: model:booster_tap_e2e_seconds_bucket:increase5m
        expr: |-
          sum by (namespace, model_name, le) (
                  booster_tap_request_duration_seconds_bucket offset 30s
                -
                  booster_tap_request_duration_seconds_bucket offset 5m30s
              >=
                0
            or
              increase(booster_tap_request_duration_seconds_bucket[5m] offset 30s)
          )
      - record: model:booster_tap_e2e_seconds_sum:increase5m
        expr: |-
          sum by (namespace, model_name) (
                  booster_tap_request_duration_seconds_sum offset 30s
                -
                  booster_tap_request_duration_seconds_sum offset 5m30s
              >=
                0
            or
              increase(booster_tap_request_duration_seconds_sum[5m] offset 30s)
          )
  - name: gpu-booster.history.gpus # The same for GPUs.
    interval: 30m
    rules:
      - record: gpu:booster_gpu_utilization_ratio:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (
                avg_over_time(booster_gpu_utilization_ratio[30m])
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL[30m]) * 0.01, "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(
                    avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[30m]) / 100
                  and on (instance)
                    max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1
                or
                  avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[30m]),
                "uuid",
                "$1",
                "UUID",
                "(.+)"
              )
          )
      - record: gpu:booster_gpu_memory_used_bytes:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (
                avg_over_time(booster_gpu_memory_used_bytes[30m])
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_FB_USED[30m]) * 1048576, "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]), "uuid", "$1", "UUID", "(.+)")
          )
      - record: gpu:booster_gpu_memory_total_bytes:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (
                    avg_over_time(booster_gpu_memory_total_bytes[30m])
                  or on (uuid)
                    label_replace(avg_over_time(DCGM_FI_DEV_FB_TOTAL[30m]) * 1048576, "uuid", "$1", "UUID", "(.+)")
                or on (uuid)
                  label_replace(
                        (
                            (avg_over_time(DCGM_FI_DEV_FB_USED[30m]) * 1048576)
                          +
                            (avg_over_time(DCGM_FI_DEV_FB_FREE[30m]) * 1048576)
                        )
                      +
                        (avg_over_time(DCGM_FI_DEV_FB_RESERVED[30m]) * 1048576)
                    or
                      (
                          (avg_over_time(DCGM_FI_DEV_FB_USED[30m]) * 1048576)
                        +
                          (avg_over_time(DCGM_FI_DEV_FB_FREE[30m]) * 1048576)
                      ),
                    "uuid",
                    "$1",
                    "UUID",
                    "(.+)"
                  )
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_FB_CAPACITY_BYTES[30m]), "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(
                    (avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]) + avg_over_time(DCGM_FI_DEV_FB_FREE_BYTES[30m]))
                  +
                    avg_over_time(DCGM_FI_DEV_FB_RESERVED_BYTES[30m])
                or
                  (avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]) + avg_over_time(DCGM_FI_DEV_FB_FREE_BYTES[30m])),
                "uuid",
                "$1",
                "UUID",
                "(.+)"
              )
          )
      - record: gpu:booster_gpu_power_watts:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (
                avg_over_time(booster_gpu_power_watts[30m])
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_POWER_USAGE[30m]), "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(avg_over_time(DCGM_FI_DEV_BOARD_POWER_WATTS[30m]), "uuid", "$1", "UUID", "(.+)")
          )
      - record: gpu:booster_gpu_temperature_celsius:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (
                avg_over_time(booster_gpu_temperature_celsius[30m])
              or on (uuid)
                label_replace(avg_over_time(DCGM_FI_DEV_GPU_TEMP[30m]), "uuid", "$1", "UUID", "(.+)")
            or on (uuid)
              label_replace(avg_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[30m]), "uuid", "$1", "UUID", "(.+)")
          )

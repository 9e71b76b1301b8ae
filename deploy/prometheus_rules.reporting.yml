# Written by "booster-analyze rules". Change booster.yaml and run it again.
# The names and bucket edges are those of current vLLM, with booster-exporter or dcgm-exporter. A tap is optional.
# Reports and dashboards read these records. No alert does.
groups:
  - name: gpu-booster.history # What long reports read. No alert needs it. Its windows must equal its interval.
    interval: 5m
    rules:
      - record: model:booster_output_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:generation_tokens_total offset 30s - vllm:generation_tokens_total offset 5m30s >= 0 or increase(vllm:generation_tokens_total[5m] offset 30s)))
      - record: model:booster_prompt_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prompt_tokens_total offset 30s - vllm:prompt_tokens_total offset 5m30s >= 0 or increase(vllm:prompt_tokens_total[5m] offset 30s)))
      - record: model:booster_requests:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_success_total offset 30s - vllm:request_success_total offset 5m30s >= 0 or increase(vllm:request_success_total[5m] offset 30s)))
      - record: model:booster_ttft_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:time_to_first_token_seconds_bucket offset 30s - vllm:time_to_first_token_seconds_bucket offset 5m30s >= 0
              or increase(vllm:time_to_first_token_seconds_bucket[5m] offset 30s)))
      - record: model:booster_ttft_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:time_to_first_token_seconds_sum offset 30s - vllm:time_to_first_token_seconds_sum offset 5m30s >= 0
              or increase(vllm:time_to_first_token_seconds_sum[5m] offset 30s)))
      - record: model:booster_itl_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:inter_token_latency_seconds_bucket offset 30s - vllm:inter_token_latency_seconds_bucket offset 5m30s >= 0
              or increase(vllm:inter_token_latency_seconds_bucket[5m] offset 30s)))
      - record: model:booster_itl_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:inter_token_latency_seconds_sum offset 30s - vllm:inter_token_latency_seconds_sum offset 5m30s >= 0
              or increase(vllm:inter_token_latency_seconds_sum[5m] offset 30s)))
      - record: model:booster_tpot_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:request_time_per_output_token_seconds_bucket offset 30s - vllm:request_time_per_output_token_seconds_bucket offset 5m30s >= 0
              or increase(vllm:request_time_per_output_token_seconds_bucket[5m] offset 30s)))
      - record: model:booster_tpot_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_time_per_output_token_seconds_sum offset 30s - vllm:request_time_per_output_token_seconds_sum offset 5m30s >= 0
              or increase(vllm:request_time_per_output_token_seconds_sum[5m] offset 30s)))
      - record: model:booster_e2e_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:e2e_request_latency_seconds_bucket offset 30s - vllm:e2e_request_latency_seconds_bucket offset 5m30s >= 0
              or increase(vllm:e2e_request_latency_seconds_bucket[5m] offset 30s)))
      - record: model:booster_e2e_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:e2e_request_latency_seconds_sum offset 30s - vllm:e2e_request_latency_seconds_sum offset 5m30s >= 0
              or increase(vllm:e2e_request_latency_seconds_sum[5m] offset 30s)))
      - record: model:booster_queue_time_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:request_queue_time_seconds_bucket offset 30s - vllm:request_queue_time_seconds_bucket offset 5m30s >= 0
              or increase(vllm:request_queue_time_seconds_bucket[5m] offset 30s)))
      - record: model:booster_queue_time_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_queue_time_seconds_sum offset 30s - vllm:request_queue_time_seconds_sum offset 5m30s >= 0 or increase(vllm:request_queue_time_seconds_sum[5m] offset 30s)))
      - record: model:booster_prefill_time_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:request_prefill_time_seconds_bucket offset 30s - vllm:request_prefill_time_seconds_bucket offset 5m30s >= 0
              or increase(vllm:request_prefill_time_seconds_bucket[5m] offset 30s)))
      - record: model:booster_prefill_time_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_prefill_time_seconds_sum offset 30s - vllm:request_prefill_time_seconds_sum offset 5m30s >= 0
              or increase(vllm:request_prefill_time_seconds_sum[5m] offset 30s)))
      - record: model:booster_prompt_length_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              vllm:request_prompt_tokens_bucket offset 30s - vllm:request_prompt_tokens_bucket offset 5m30s >= 0 or increase(vllm:request_prompt_tokens_bucket[5m] offset 30s)))
      - record: model:booster_prompt_length_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_prompt_tokens_sum offset 30s - vllm:request_prompt_tokens_sum offset 5m30s >= 0 or increase(vllm:request_prompt_tokens_sum[5m] offset 30s)))
      - record: model:booster_preemptions:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:num_preemptions_total offset 30s - vllm:num_preemptions_total offset 5m30s >= 0 or increase(vllm:num_preemptions_total[5m] offset 30s)))
      - record: model:booster_draft_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:spec_decode_num_draft_tokens_total offset 30s - vllm:spec_decode_num_draft_tokens_total offset 5m30s >= 0
              or increase(vllm:spec_decode_num_draft_tokens_total[5m] offset 30s)))
      - record: model:booster_accepted_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:spec_decode_num_accepted_tokens_total offset 30s - vllm:spec_decode_num_accepted_tokens_total offset 5m30s >= 0
              or increase(vllm:spec_decode_num_accepted_tokens_total[5m] offset 30s)))
      - record: model:booster_http_requests:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"} offset 30s
              - http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"} offset 5m30s >= 0
              or http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"} offset 30s
                unless http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"} offset 5m30s
                and on (job, instance) up offset 5m30s == 1
              or increase(http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET"}[5m] offset 30s))
            * on (cluster, namespace, pod, instance) group_left (model_name) topk by (cluster, namespace, pod, instance) (1, group by (cluster, namespace, model_name, pod, instance, pool) (label_replace(label_join(last_over_time(vllm:generation_tokens_total[15m]), "roles", "", "llm_d_ai_role", "dynamo_component", "model"), "pool", "prefill", "roles", "(?i).*prefill.*"))))
      - record: model:booster_http_errors:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."} offset 30s
              - http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."} offset 5m30s >= 0
              or http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."} offset 30s
                unless http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."} offset 5m30s
                and on (job, instance) up offset 5m30s == 1
              or increase(http_requests_total{handler=~"/v[12]/.*|/(rerank|score|pooling|classify|invocations)",method!="GET",status=~"5.."}[5m] offset 30s))
            * on (cluster, namespace, pod, instance) group_left (model_name) topk by (cluster, namespace, pod, instance) (1, group by (cluster, namespace, model_name, pod, instance, pool) (label_replace(label_join(last_over_time(vllm:generation_tokens_total[15m]), "roles", "", "llm_d_ai_role", "dynamo_component", "model"), "pool", "prefill", "roles", "(?i).*prefill.*"))))
      - record: model:booster_finish_errors:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:request_success_total{finished_reason="error"} offset 30s - vllm:request_success_total{finished_reason="error"} offset 5m30s >= 0
              or increase(vllm:request_success_total{finished_reason="error"}[5m] offset 30s)))
      - record: model:booster_rejections:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:admission_rejections_total offset 30s - vllm:admission_rejections_total offset 5m30s >= 0 or increase(vllm:admission_rejections_total[5m] offset 30s)))
      - record: model:booster_failed_transfers:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:nixl_num_failed_transfers_total offset 30s - vllm:nixl_num_failed_transfers_total offset 5m30s >= 0
              or increase(vllm:nixl_num_failed_transfers_total[5m] offset 30s)))
      - record: model:booster_gpu_cached_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prompt_tokens_by_source_total{source="local_cache_hit"} offset 30s - vllm:prompt_tokens_by_source_total{source="local_cache_hit"} offset 5m30s >= 0
              or increase(vllm:prompt_tokens_by_source_total{source="local_cache_hit"}[5m] offset 30s)))
      - record: model:booster_external_cached_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} offset 30s - vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} offset 5m30s >= 0
              or increase(vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}[5m] offset 30s)))
      - record: model:booster_cached_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prompt_tokens_cached_total offset 30s - vllm:prompt_tokens_cached_total offset 5m30s >= 0 or increase(vllm:prompt_tokens_cached_total[5m] offset 30s)))
      - record: model:booster_prefix_lookups:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prefix_cache_queries_total offset 30s - vllm:prefix_cache_queries_total offset 5m30s >= 0 or increase(vllm:prefix_cache_queries_total[5m] offset 30s)))
      - record: model:booster_prefix_hits:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:prefix_cache_hits_total offset 30s - vllm:prefix_cache_hits_total offset 5m30s >= 0 or increase(vllm:prefix_cache_hits_total[5m] offset 30s)))
      - record: model:booster_external_lookups:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:external_prefix_cache_queries_total offset 30s - vllm:external_prefix_cache_queries_total offset 5m30s >= 0
              or increase(vllm:external_prefix_cache_queries_total[5m] offset 30s)))
      - record: model:booster_external_hits:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              vllm:external_prefix_cache_hits_total offset 30s - vllm:external_prefix_cache_hits_total offset 5m30s >= 0
              or increase(vllm:external_prefix_cache_hits_total[5m] offset 30s)))
      - record: model:booster_lmcache_lookups:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, worker_id, role) (
                lmcache:num_lookup_tokens_total offset 30s - lmcache:num_lookup_tokens_total offset 5m30s >= 0 or increase(lmcache:num_lookup_tokens_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (
                  lmcache_mp_lookup_requested_tokens_total offset 30s - lmcache_mp_lookup_requested_tokens_total offset 5m30s >= 0
                  or increase(lmcache_mp_lookup_requested_tokens_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_hits:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, worker_id, role) (
                lmcache:num_lookup_hits_total offset 30s - lmcache:num_lookup_hits_total offset 5m30s >= 0 or increase(lmcache:num_lookup_hits_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (
                  lmcache_mp_lookup_hit_tokens_total offset 30s - lmcache_mp_lookup_hit_tokens_total offset 5m30s >= 0
                  or increase(lmcache_mp_lookup_hit_tokens_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_stored_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, worker_id, role) (
                lmcache:num_stored_tokens_total offset 30s - lmcache:num_stored_tokens_total offset 5m30s >= 0 or increase(lmcache:num_stored_tokens_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_evictions:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint) (
                lmcache:local_cpu_evict_keys_count_total offset 30s - lmcache:local_cpu_evict_keys_count_total offset 5m30s >= 0
                or increase(lmcache:local_cpu_evict_keys_count_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (
                  lmcache_mp_l1_evicted_chunks_total offset 30s - lmcache_mp_l1_evicted_chunks_total offset 5m30s >= 0
                  or increase(lmcache_mp_l1_evicted_chunks_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (
                  lmcache_mp_l1_evicted_keys_total offset 30s - lmcache_mp_l1_evicted_keys_total offset 5m30s >= 0 or increase(lmcache_mp_l1_evicted_keys_total[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_retrieve_time_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            label_replace(max without (job, service, endpoint) (
                lmcache:time_to_retrieve_bucket offset 30s - lmcache:time_to_retrieve_bucket offset 5m30s >= 0 or increase(lmcache:time_to_retrieve_bucket[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_retrieve_time_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint) (
                lmcache:time_to_retrieve_sum offset 30s - lmcache:time_to_retrieve_sum offset 5m30s >= 0 or increase(lmcache:time_to_retrieve_sum[5m] offset 30s)), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_memory_bytes:sum_over_time5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, pid) (sum_over_time(lmcache:local_cache_usage[5m])), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (sum_over_time(lmcache_mp_l1_memory_usage_bytes[5m])), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_memory_bytes:count_over_time5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, pid) (count_over_time(lmcache:local_cache_usage[5m])), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (count_over_time(lmcache_mp_l1_memory_usage_bytes[5m])), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_lmcache_memory_bytes:max_over_time5m
        expr: |-
          max by (cluster, namespace, model_name) (
            label_replace(max without (job, service, endpoint, pid) (max_over_time(lmcache:local_cache_usage[5m])), "model_name", "$1", "served_model_name", "(.+)")
            or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (max_over_time(lmcache_mp_l1_memory_usage_bytes[5m])), "model_name", "$1", "served_model_name", "(.+)"))
      - record: model:booster_running_requests:sum_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (sum_over_time(vllm:num_requests_running[5m])))
      - record: model:booster_running_requests:count_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (count_over_time(vllm:num_requests_running[5m])))
      - record: model:booster_running_requests:max_over_time5m
        expr: max by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (max_over_time(vllm:num_requests_running[5m])))
      - record: model:booster_waiting_requests:sum_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (sum_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_waiting_requests:count_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (count_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_waiting_requests:max_over_time5m
        expr: max by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (max_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_queued_requests:sum_over_time5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint, pid) (sum_over_time(vllm:num_requests_waiting_by_reason{reason="capacity"}[5m]))
            or on (cluster, namespace, pod, instance) max without (job, service, endpoint, pid) (sum_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_queued_requests:count_over_time5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint, pid) (count_over_time(vllm:num_requests_waiting_by_reason{reason="capacity"}[5m]))
            or on (cluster, namespace, pod, instance) max without (job, service, endpoint, pid) (count_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_queued_requests:max_over_time5m
        expr: |-
          max by (cluster, namespace, model_name) (
            max without (job, service, endpoint, pid) (max_over_time(vllm:num_requests_waiting_by_reason{reason="capacity"}[5m]))
            or on (cluster, namespace, pod, instance) max without (job, service, endpoint, pid) (max_over_time(vllm:num_requests_waiting[5m])))
      - record: model:booster_deferred_requests:sum_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (sum_over_time(vllm:num_requests_waiting_by_reason{reason="deferred"}[5m])))
      - record: model:booster_deferred_requests:count_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (count_over_time(vllm:num_requests_waiting_by_reason{reason="deferred"}[5m])))
      - record: model:booster_deferred_requests:max_over_time5m
        expr: max by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (max_over_time(vllm:num_requests_waiting_by_reason{reason="deferred"}[5m])))
      - record: model:booster_kv_usage_ratio:sum_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (sum_over_time(vllm:kv_cache_usage_perc[5m])))
      - record: model:booster_kv_usage_ratio:count_over_time5m
        expr: sum by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (count_over_time(vllm:kv_cache_usage_perc[5m])))
      - record: model:booster_kv_usage_ratio:max_over_time5m
        expr: max by (cluster, namespace, model_name) (max without (job, service, endpoint, pid) (max_over_time(vllm:kv_cache_usage_perc[5m])))
      - record: model:booster_tap_requests:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_requests_total offset 30s - booster_tap_requests_total offset 5m30s >= 0 or increase(booster_tap_requests_total[5m] offset 30s)))
      - record: model:booster_tap_served:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_requests_total{outcome="ok"} offset 30s - booster_tap_requests_total{outcome="ok"} offset 5m30s >= 0
              or increase(booster_tap_requests_total{outcome="ok"}[5m] offset 30s)))
      - record: model:booster_tap_errors:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"} offset 30s
              - booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"} offset 5m30s >= 0
              or increase(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m] offset 30s)))
      - record: model:booster_tap_abandoned:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_requests_total{outcome=~"abandoned_.*"} offset 30s - booster_tap_requests_total{outcome=~"abandoned_.*"} offset 5m30s >= 0
              or increase(booster_tap_requests_total{outcome=~"abandoned_.*"}[5m] offset 30s)))
      - record: model:booster_tap_unanswered:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_requests_total{outcome="abandoned_before_first_token"} offset 30s - booster_tap_requests_total{outcome="abandoned_before_first_token"} offset 5m30s >= 0
              or increase(booster_tap_requests_total{outcome="abandoned_before_first_token"}[5m] offset 30s)))
      - record: model:booster_tap_output_tokens:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_output_tokens_total offset 30s - booster_tap_output_tokens_total offset 5m30s >= 0 or increase(booster_tap_output_tokens_total[5m] offset 30s)))
      - record: model:booster_tap_extra_choices:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_extra_choices_total offset 30s - booster_tap_extra_choices_total offset 5m30s >= 0 or increase(booster_tap_extra_choices_total[5m] offset 30s)))
      - record: model:booster_tap_ttft_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              booster_tap_time_to_first_token_seconds_bucket offset 30s - booster_tap_time_to_first_token_seconds_bucket offset 5m30s >= 0
              or increase(booster_tap_time_to_first_token_seconds_bucket[5m] offset 30s)))
      - record: model:booster_tap_ttft_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_time_to_first_token_seconds_sum offset 30s - booster_tap_time_to_first_token_seconds_sum offset 5m30s >= 0
              or increase(booster_tap_time_to_first_token_seconds_sum[5m] offset 30s)))
      - record: model:booster_tap_itl_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              booster_tap_inter_token_latency_seconds_bucket offset 30s - booster_tap_inter_token_latency_seconds_bucket offset 5m30s >= 0
              or increase(booster_tap_inter_token_latency_seconds_bucket[5m] offset 30s)))
      - record: model:booster_tap_itl_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_inter_token_latency_seconds_sum offset 30s - booster_tap_inter_token_latency_seconds_sum offset 5m30s >= 0
              or increase(booster_tap_inter_token_latency_seconds_sum[5m] offset 30s)))
      - record: model:booster_tap_tpot_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              booster_tap_time_per_output_token_seconds_bucket offset 30s - booster_tap_time_per_output_token_seconds_bucket offset 5m30s >= 0
              or increase(booster_tap_time_per_output_token_seconds_bucket[5m] offset 30s)))
      - record: model:booster_tap_tpot_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_time_per_output_token_seconds_sum offset 30s - booster_tap_time_per_output_token_seconds_sum offset 5m30s >= 0
              or increase(booster_tap_time_per_output_token_seconds_sum[5m] offset 30s)))
      - record: model:booster_tap_e2e_seconds_bucket:increase5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            max without (job, service, endpoint) (
              booster_tap_request_duration_seconds_bucket offset 30s - booster_tap_request_duration_seconds_bucket offset 5m30s >= 0
              or increase(booster_tap_request_duration_seconds_bucket[5m] offset 30s)))
      - record: model:booster_tap_e2e_seconds_sum:increase5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (
              booster_tap_request_duration_seconds_sum offset 30s - booster_tap_request_duration_seconds_sum offset 5m30s >= 0
              or increase(booster_tap_request_duration_seconds_sum[5m] offset 30s)))
  - name: gpu-booster.history.gpus # The same for GPUs.
    interval: 30m
    rules:
      - record: gpu:booster_gpu_utilization_ratio:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_utilization_ratio[30m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL[30m]), "uuid", "$1", "UUID", "(.+)")) * 0.01
          or on (uuid) max by (instance, gpu, uuid) (
              label_replace(avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[30m]) / 100 and on (instance) max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1
                or avg_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[30m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_memory_used_bytes:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_memory_used_bytes[30m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_memory_total_bytes:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_memory_total_bytes[30m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_TOTAL[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576
          or on (uuid) (((max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576)
                + (max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_FREE[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576))
              + (max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_RESERVED[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576)
              or (max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576)
                + (max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_FREE[30m]), "uuid", "$1", "UUID", "(.+)")) * 1048576))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_CAPACITY_BYTES[30m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) ((max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]), "uuid", "$1", "UUID", "(.+)"))
                + max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_FREE_BYTES[30m]), "uuid", "$1", "UUID", "(.+)")))
              + max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_RESERVED_BYTES[30m]), "uuid", "$1", "UUID", "(.+)"))
              or max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_USED_BYTES[30m]), "uuid", "$1", "UUID", "(.+)"))
                + max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_FB_FREE_BYTES[30m]), "uuid", "$1", "UUID", "(.+)")))
      - record: gpu:booster_gpu_power_watts:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_power_watts[30m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_POWER_USAGE[30m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_BOARD_POWER_WATTS[30m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_temperature_celsius:avg_over_time30m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_temperature_celsius[30m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_GPU_TEMP[30m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[30m]), "uuid", "$1", "UUID", "(.+)"))
  - name: gpu-booster.dashboards # What dashboards read, beside the records of the alerts.
    interval: 1m
    rules:
      # Samples that may be over the target: those above the bucket edge before it.
      - record: deployment:booster_ttft_p95_maybe_late:rate5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (sum by (cluster, namespace, model_name) (
                max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_count[5m]))
                - (max without (le) (max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_bucket{le="0.2"}[5m])))
                    and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="ttft_p95",target="200 ms"}))
              and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
            or on (cluster, namespace, model_name) ((sum by (cluster, namespace, model_name) (
                    max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[5m]))
                    - (max without (le) (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_bucket{le="0.1"}[5m])))
                        and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="ttft_p95",target="200 ms"}))
                  and deployment:booster_disaggregated:info)
                or max by (cluster, namespace, model_name) (
                    sum by (cluster, namespace, model_name, pool) (
                      (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[5m]))
                        - (max without (le) (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_bucket{le=~"0\\.2|0\\.1"}[5m])))
                            and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="ttft_p95",target="200 ms"}))
                      * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)))
            or label_replace(deployment:booster_unanswered_requests:rate5m, "term", "1", "", ""))
      # Samples that may be over the target: those above the bucket edge before it.
      - record: deployment:booster_itl_p95_maybe_late:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name) (
              max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_count[5m]))
              - (max without (le) (max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_bucket{le="0.05"}[5m])))
                  and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="itl_p95",target="50 ms"}))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
          or on (cluster, namespace, model_name) max by (cluster, namespace, model_name) (
              sum by (cluster, namespace, model_name, pool) (
                (max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_count[5m]))
                  - (max without (le) (max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_bucket{le="0.05"}[5m])))
                      and on (cluster, namespace, model_name) deployment:booster_budget:ratio{sla="itl_p95",target="50 ms"}))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
      # The most that may have failed.
      - record: deployment:booster_maybe_failed_requests:rate5m
        expr: |-
          max by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name) (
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
                      * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)), "term", "1", "", ""))
            or label_replace(sum by (cluster, namespace, model_name) (
                  max without (job, service, endpoint) (increase(booster_tap_requests_total{outcome=~"server_error|stream_error|cut_short"}[5m]) / 300)), "term", "1", "", ""))
      # Dashboards look for it, to tell whether these rules were written for them.
      - record: fleet:booster_dashboard_rules:info
        expr: label_replace(vector(1), "checksum", "5249dd2e", "", "")
      - record: deployment:booster_availability:value5m
        expr: 1 - (1 * deployment:booster_unavailable:ratio or 0 * group by (cluster, namespace, model_name) (replica:booster_engine:up))
      - record: deployment:booster_error_ratio:value5m
        expr: (1 * deployment:booster_failed_requests:rate5m or 0 * deployment:booster_requests:rate5m) / (deployment:booster_requests:rate5m > 0)
      # At the edges that all replicas have.
      - record: deployment:booster_ttft_bucket:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_time_to_first_token_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
          or on (cluster, namespace, model_name) sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(vllm:time_to_first_token_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
      - record: deployment:booster_ttft_p95_unmeasured_replicas:count
        expr: |-
          count by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (vllm:generation_tokens_total) > 0
            unless on (cluster, namespace, pod, instance) max without (job, service, endpoint) (vllm:time_to_first_token_seconds_count))
      - record: deployment:booster_used_replicas:count
        expr: count by (cluster, namespace, model_name) (max without (job, service, endpoint) (vllm:generation_tokens_total) > 0)
      - record: deployment:booster_ttft_p95:lower5m
        expr: round(histogram_quantile(0.000000000001, deployment:booster_ttft_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_ttft_bucket:rate5m) > 0)), 0.000001)
      - record: deployment:booster_ttft_p95:upper5m
        expr: |-
          round(histogram_quantile(1, deployment:booster_ttft_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_ttft_bucket:rate5m) > 0) or label_replace(group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[5m])), "le", "1e12", "", "")), 0.000001)
          < 1000000000000
          unless deployment:booster_disaggregated:info
          unless sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total{outcome="abandoned_before_first_token"}[5m]))) > 0
      # At the edges that all replicas have.
      - record: deployment:booster_itl_bucket:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_inter_token_latency_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_ttft:info)
          or on (cluster, namespace, model_name) sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(vllm:inter_token_latency_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
      - record: deployment:booster_itl_p95_unmeasured_replicas:count
        expr: |-
          count by (cluster, namespace, model_name) (
            max without (job, service, endpoint) (vllm:generation_tokens_total) > 0
            unless on (cluster, namespace, pod, instance) max without (job, service, endpoint) (vllm:inter_token_latency_seconds_count))
      - record: deployment:booster_itl_p95:lower5m
        expr: round(histogram_quantile(0.000000000001, deployment:booster_itl_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_itl_bucket:rate5m) > 0)), 0.000001)
      - record: deployment:booster_itl_p95:upper5m
        expr: |-
          round(histogram_quantile(1, deployment:booster_itl_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_itl_bucket:rate5m) > 0) or label_replace(group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[5m])), "le", "1e12", "", "")), 0.000001)
          < 1000000000000
      - record: deployment:booster_throughput:value5m
        expr: |-
          max by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name, pool) (
              max without (job, service, endpoint) (rate(vllm:generation_tokens_total[5m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
          or max by (cluster, namespace, model_name) (replica:booster_engine:up) == 0
      # The deployments whose taps time all requests that the engines do.
      - record: deployment:booster_tap_gives_e2e:info
        expr: |-
          sum by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_request_duration_seconds_count[15m])))
            or label_replace(sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_extra_choices_total[15m]))), "term", "1", "", ""))
          >= 0.957
            * (max by (cluster, namespace, model_name) (
                  sum by (cluster, namespace, model_name, pool) (
                    max without (job, service, endpoint) (rate(vllm:e2e_request_latency_seconds_count[15m]))
                    * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)) > 0)
      # At the edges that all replicas have.
      - record: deployment:booster_e2e_bucket:rate5m
        expr: |-
          (sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(booster_tap_request_duration_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(booster_tap_request_duration_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_request_duration_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
            and on (cluster, namespace, model_name) deployment:booster_tap_gives_e2e:info)
          or on (cluster, namespace, model_name) sum by (cluster, namespace, model_name, le) (
              label_replace(sum by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(vllm:e2e_request_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                and count by (cluster, namespace, model_name, edge) (
                    label_replace(max without (job, service, endpoint) (rate(vllm:e2e_request_latency_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                  >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(vllm:e2e_request_latency_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
      - record: deployment:booster_e2e_p95:lower5m
        expr: round(histogram_quantile(0.000000000001, deployment:booster_e2e_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_e2e_bucket:rate5m) > 0)), 0.000001)
      - record: deployment:booster_e2e_p95:upper5m
        expr: |-
          round(histogram_quantile(1, deployment:booster_e2e_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_e2e_bucket:rate5m) > 0) or label_replace(group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[5m])), "le", "1e12", "", "")), 0.000001)
          < 1000000000000
          unless deployment:booster_disaggregated:info
      # At the edges that all replicas have.
      - record: deployment:booster_queue_time_bucket:rate5m
        expr: |-
          sum by (cluster, namespace, model_name, le) (
            label_replace(sum by (cluster, namespace, model_name, edge) (
                label_replace(max without (job, service, endpoint) (rate(vllm:request_queue_time_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
              and count by (cluster, namespace, model_name, edge) (
                  label_replace(max without (job, service, endpoint) (rate(vllm:request_queue_time_seconds_bucket[5m])), "edge", "$1", "le", "(.+?)(?:\\.0)?"))
                >= on (cluster, namespace, model_name) group_left () count by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(vllm:request_queue_time_seconds_count[5m]))), "le", "$1", "edge", "(.+)"))
      - record: deployment:booster_queue_time_p95:lower5m
        expr: round(histogram_quantile(0.000000000001, deployment:booster_queue_time_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_queue_time_bucket:rate5m) > 0)), 0.000001)
      - record: deployment:booster_queue_time_p95:upper5m
        expr: |-
          round(histogram_quantile(1, deployment:booster_queue_time_bucket:rate5m >= bool on (cluster, namespace, model_name) group_left () 0.95 * (max by (cluster, namespace, model_name) (deployment:booster_queue_time_bucket:rate5m) > 0) or label_replace(group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[5m])), "le", "1e12", "", "")), 0.000001)
          < 1000000000000
          unless deployment:booster_disaggregated:info
      # The deployments whose traffic passes through taps.
      - record: deployment:booster_tap_sees_all:info
        expr: |-
          max by (cluster, namespace, model_name) (
            sum by (cluster, namespace, model_name, pool) (
              max without (job, service, endpoint) (rate(booster_tap_requests_total[15m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
          > 0
          unless sum by (cluster, namespace, model_name) (
              max by (cluster, namespace, model_name) (
                sum by (cluster, namespace, model_name, pool) (
                  max without (job, service, endpoint) (rate(booster_tap_requests_total[15m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
              or label_replace(max by (cluster, namespace, model_name) (
                    sum by (cluster, namespace, model_name, pool) (
                      max without (job, service, endpoint) (rate(booster_tap_extra_choices_total[15m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info)), "term", "1", "", ""))
            < 0.957
              * max by (cluster, namespace, model_name) (
                  sum by (cluster, namespace, model_name, pool) (
                    max without (job, service, endpoint) (rate(vllm:request_success_total[15m])) * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info))
      - record: deployment:booster_abandoned_ratio:value5m
        expr: |-
          (1 * sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total{outcome=~"abandoned_.*"}[5m])))
            or 0 * (sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total[5m]))) and deployment:booster_tap_sees_all:info))
          / ((sum by (cluster, namespace, model_name) (max without (job, service, endpoint) (rate(booster_tap_requests_total[5m]))) and deployment:booster_tap_sees_all:info) > 0)
      - record: deployment:booster_cache_hit_ratio:value5m
        expr: |-
          max by (cluster, namespace, model_name) (
            deployment:booster_cache_hits:rate5m / (deployment:booster_cache_lookups:rate5m > 0)
            or label_replace(sum by (cluster, namespace, model_name) (
                  label_replace(max without (job, service, endpoint, worker_id, role) (rate(lmcache:num_lookup_hits_total[5m])), "model_name", "$1", "served_model_name", "(.+)")
                  or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (rate(lmcache_mp_lookup_hit_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)"))
                / (sum by (cluster, namespace, model_name) (
                      label_replace(max without (job, service, endpoint, worker_id, role) (rate(lmcache:num_lookup_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)")
                      or on (cluster, namespace, pod, instance) label_replace(max without (job, service, endpoint) (rate(lmcache_mp_lookup_requested_tokens_total[5m])), "model_name", "$1", "served_model_name", "(.+)"))
                    > 0)
                unless on (cluster, namespace, model_name) (max without (job, service, endpoint) (vllm:external_prefix_cache_hits_total) or max without (job, service, endpoint) (vllm:prompt_tokens_cached_total)), "term", "1", "", ""))
      - record: deployment:booster_gpu_cache_hit_ratio:value5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (max without (job, service, endpoint) (rate(vllm:prompt_tokens_by_source_total{source="local_cache_hit"}[5m]))
              or on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:prefix_cache_hits_total[5m])))
            * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
            unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info)
          / (sum by (cluster, namespace, model_name) (
                ((max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[5m]))
                    and on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:prompt_tokens_by_source_total{source="local_cache_hit"}[5m])))
                  or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_queries_total[5m])) > 0
                      or max without (job, service, endpoint) (rate(vllm:external_prefix_cache_queries_total[5m]))))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
                unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info) > 0)
      - record: deployment:booster_external_cache_hit_ratio:value5m
        expr: |-
          sum by (cluster, namespace, model_name) (
            (max without (job, service, endpoint) (rate(vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}[5m]))
              or on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:external_prefix_cache_hits_total[5m])))
            * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
            unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info)
          / (sum by (cluster, namespace, model_name) (
                ((max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[5m]))
                    and on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:prompt_tokens_by_source_total{source="external_kv_transfer"}[5m])))
                  or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_queries_total[5m])) > 0
                      or max without (job, service, endpoint) (rate(vllm:external_prefix_cache_queries_total[5m]))))
                * on (cluster, namespace, pod, instance) group_left (pool) replica:booster_target:info
                unless on (cluster, namespace, model_name, pool) deployment:booster_disaggregated:info) > 0)
      - record: replica:booster_cache_hit_ratio:value5m
        expr: |-
          sum by (cluster, namespace, model_name, pod, instance) (
            max without (job, service, endpoint) (rate(vllm:prompt_tokens_cached_total[5m]))
            or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_hits_total[5m]))
                or label_replace(max without (job, service, endpoint) (rate(vllm:external_prefix_cache_hits_total[5m])), "tier", "external", "", "")))
          / (sum by (cluster, namespace, model_name, pod, instance) (
                (max without (job, service, endpoint) (rate(vllm:prompt_tokens_total[5m]))
                  and on (cluster, namespace, pod, instance) max without (job, service, endpoint) (rate(vllm:prompt_tokens_cached_total[5m])))
                or on (cluster, namespace, pod, instance) (max without (job, service, endpoint) (rate(vllm:prefix_cache_queries_total[5m])) > 0
                    or max without (job, service, endpoint) (rate(vllm:external_prefix_cache_queries_total[5m])))) > 0)
      - record: gpu:booster_gpu_memory_used_bytes:last
        expr: |-
          max by (instance, gpu, uuid) (booster_gpu_memory_used_bytes)
          or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED, "uuid", "$1", "UUID", "(.+)")) * 1048576
          or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_FB_USED_BYTES, "uuid", "$1", "UUID", "(.+)"))
      - record: deployment:booster_gpu_utilization:value5m
        expr: |-
          avg by (cluster, namespace, model_name) (
            gpu:booster_deployment:info
            * on (uuid) group_left () max by (uuid) (
                max by (instance, gpu, uuid) (booster_gpu_utilization_ratio)
                or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_GPU_UTIL, "uuid", "$1", "UUID", "(.+)")) * 0.01
                or on (uuid) max by (instance, gpu, uuid) (
                    label_replace(DCGM_FI_DEV_GPU_UTIL_RATIO / 100 and on (instance) max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1 or DCGM_FI_DEV_GPU_UTIL_RATIO, "uuid", "$1", "UUID", "(.+)"))))
          or group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[10m]))
            * on () group_left () avg(
                (max by (instance, gpu, uuid) (booster_gpu_utilization_ratio)
                  or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_GPU_UTIL, "uuid", "$1", "UUID", "(.+)")) * 0.01
                  or on (uuid) max by (instance, gpu, uuid) (
                      label_replace(DCGM_FI_DEV_GPU_UTIL_RATIO / 100 and on (instance) max_over_time(DCGM_FI_DEV_GPU_UTIL_RATIO[1h]) > 1 or DCGM_FI_DEV_GPU_UTIL_RATIO, "uuid", "$1", "UUID", "(.+)")))
                unless on (uuid) gpu:booster_deployment:info)
      - record: deployment:booster_gpu_memory:value5m
        expr: |-
          avg by (cluster, namespace, model_name) (gpu:booster_deployment:info * on (uuid) group_left () max by (uuid) (gpu:booster_gpu_memory:ratio))
          or group by (cluster, namespace, model_name) (last_over_time(vllm:generation_tokens_total[10m]))
            * on () group_left () avg(gpu:booster_gpu_memory:ratio unless on (uuid) gpu:booster_deployment:info)
      - record: gpu:booster_gpu_power_watts:last
        expr: |-
          max by (instance, gpu, uuid) (booster_gpu_power_watts) or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_POWER_USAGE, "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_BOARD_POWER_WATTS, "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_temperature_celsius:max5m
        expr: |-
          max by (instance, gpu, uuid) (max_over_time(booster_gpu_temperature_celsius[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(max_over_time(DCGM_FI_DEV_GPU_TEMP[5m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(max_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_power_watts:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_power_watts[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_POWER_USAGE[5m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_BOARD_POWER_WATTS[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_sm_active_ratio:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_sm_active_ratio[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_SM_ACTIVE[5m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_SM_UTIL_RATIO[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_tensor_active_ratio:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_tensor_active_ratio[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_PIPE_TENSOR_ACTIVE[5m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_TENSOR_UTIL_RATIO[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_dram_active_ratio:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_dram_active_ratio[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_DRAM_ACTIVE[5m]), "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_PROF_DRAM_UTIL_RATIO[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_sm_clock_hertz:avg5m
        expr: |-
          max by (instance, gpu, uuid) (avg_over_time(booster_gpu_sm_clock_hertz[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_SM_CLOCK[5m]), "uuid", "$1", "UUID", "(.+)")) * 1000000
          or on (uuid) max by (instance, gpu, uuid) (label_replace(avg_over_time(DCGM_FI_DEV_SM_CLOCK_HERTZ[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_thermal_throttle_seconds:rate5m
        expr: |-
          max by (instance, gpu, uuid) (rate(booster_gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal"}[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_THERMAL_VIOLATION[5m]), "uuid", "$1", "UUID", "(.+)")) * 0.000000001
          or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_power_throttle_seconds:rate5m
        expr: |-
          max by (instance, gpu, uuid) (rate(booster_gpu_throttled_seconds_total{reason=~"power_cap|power_brake"}[5m]))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_POWER_VIOLATION[5m]), "uuid", "$1", "UUID", "(.+)")) * 0.000000001
          or on (uuid) max by (instance, gpu, uuid) (label_replace(rate(DCGM_FI_DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL[5m]), "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_up_ratio:last
        expr: max by (instance, gpu, uuid) (booster_gpu_up)
      - record: gpu:booster_gpu_xids:last
        expr: max by (instance, gpu, uuid, xid) (booster_gpu_xid_errors_total)
      - record: gpu:booster_gpu_last_xid:last
        expr: |-
          max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_XID_ERRORS, "uuid", "$1", "UUID", "(.+)"))
          or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_XID_ERROR, "uuid", "$1", "UUID", "(.+)"))
      - record: gpu:booster_gpu_uncorrected_ecc:last
        expr: |-
          max by (instance, gpu, uuid) (booster_gpu_ecc_errors_total{type="uncorrected"})
          or on (uuid) max by (instance, gpu, uuid) (label_replace(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, "uuid", "$1", "UUID", "(.+)"))

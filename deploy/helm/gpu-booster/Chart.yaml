apiVersion: v2
name: gpu-booster
description: Reports, alerts and dashboards for a fleet of vLLM servers that already runs.
type: application
version: 0.1.0
keywords: [vllm, gpu, prometheus, grafana]

# Written by "make manifests" from the Helm chart.
---
# Source: gpu-booster/templates/podmonitors.yaml
# Pods are scraped, not their Service: behind it the replicas' counters would alternate.
# Each monitor is a job with only engines, which is how the rules know one that has never answered.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpu-booster-engines-vllm
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  selector:
    matchLabels:
      app: vllm
  podTargetLabels: ["llm-d.ai/role"]
  podMetricsEndpoints:
    - port: "http"
      interval: 15s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}

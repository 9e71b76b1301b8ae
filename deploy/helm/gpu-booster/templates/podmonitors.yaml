{{- if .Values.monitors.enabled }}
{{- range .Values.monitors.engines }}
---
# Pods are scraped, not their Service: behind it the replicas' counters would alternate.
# Each monitor is a job with only engines, which is how the rules know one that has never answered.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "gpu-booster.name" $ }}-engines-{{ .name }}
  labels: {{- include "gpu-booster.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml .matchLabels | nindent 6 }}
  {{- with .namespaces }}
  namespaceSelector:
    matchNames: {{ toJson . }}
  {{- end }}
  podTargetLabels: {{ prepend (default list .podTargetLabels) "llm-d.ai/role" | uniq | toJson }}
  podMetricsEndpoints:
    - {{ ternary "port" "portNumber" (kindIs "string" .port) }}: {{ toJson .port }}
      interval: {{ $.Values.monitors.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- end }}

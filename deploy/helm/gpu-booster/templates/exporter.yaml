{{- if .Values.exporter.enabled }}
{{- $name := printf "%s-exporter" (include "gpu-booster.name" .) }}
{{- $shared := dict "root" . "workload" .Values.exporter "port" "exporter" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  labels: {{- include "gpu-booster.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
    spec:
      {{- include "gpu-booster.pod" $shared | nindent 6 }}
      {{- with .Values.exporter.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{- .Values.exporter.nodeSelector | default (dict "nvidia.com/gpu.present" "true") | toYaml | nindent 8 }}
      containers:
        - name: exporter
          command: [booster-exporter, "--web.listen-address=:9410"]
          env: # This shows the node's GPUs and claims none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          ports:
            - {name: exporter, containerPort: 9410}
          {{- include "gpu-booster.container" $shared | nindent 10 }}
{{- if .Values.monitors.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  labels: {{- include "gpu-booster.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  podMetricsEndpoints:
    - port: exporter
      interval: {{ .Values.monitors.interval }}
      relabelings: # Alerts then name the node, and a new pod continues the series of the last.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod|namespace}
{{- end }}
{{- end }}

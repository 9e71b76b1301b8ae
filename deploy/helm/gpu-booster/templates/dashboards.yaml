{{- if .Values.dashboards.enabled }}
{{- $files := deepCopy .Values.dashboards.files }}
{{- if not $files }}
  {{- include "gpu-booster.requireDefaults" (dict "root" . "kind" "dashboards") }}
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
    {{- $_ = set $files (base $path | trimPrefix "gpu-booster-" | trimSuffix ".json") ($.Files.Get $path) }}
  {{- end }}
{{- end }}
{{- /* Each has a ConfigMap of its own, since kubectl apply keeps a copy in an annotation of at most 256 KiB. */}}
{{- range $name, $text := $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpu-booster.name" $ }}-{{ $name }}-dashboard
  {{- with $.Values.dashboards.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- merge (dict) $.Values.dashboards.labels (include "gpu-booster.labels" $ | fromYaml) | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  gpu-booster-{{ $name }}.json: | {{- trim $text | nindent 4 }}
{{- end }}
{{- end }}

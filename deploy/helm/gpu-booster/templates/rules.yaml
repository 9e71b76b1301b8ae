{{- if .Values.rules.enabled }}
{{- $files := dict }}
{{- range $name, $text := .Values.rules.files }}
  {{- $file := fromYaml $text }}
  {{- if not $file.groups }}
    {{- fail (printf "rules.files.%s is not a Prometheus rule file; write it with \"booster-analyze rules\", without --format" $name) }}
  {{- end }}
  {{- $_ := set $files $name $file }}
{{- else }}
  {{- include "gpu-booster.requireDefaults" (dict "root" . "kind" "rules") }}
  {{- $files = dict "alerts" (.Files.Get "files/rules.yml" | fromYaml) "reporting" (.Files.Get "files/rules.reporting.yml" | fromYaml) }}
  {{- $alerts := ternary .Values.config.alerts dict (empty .Values.configFile) | default dict }}
  {{- range $files.alerts.groups }}
    {{- range .rules }}
      {{- if .alert }}
        {{- include "gpu-booster.setLabels" (dict "rule" . "alerts" $alerts) }}
        {{- include "gpu-booster.setLinks" (dict "rule" . "alerts" $alerts) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $file := $files }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gpu-booster.name" $ }}-{{ $name }}
  labels: {{- include "gpu-booster.labels" $ | nindent 4 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
{{- end }}

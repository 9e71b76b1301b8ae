{{/* The start of every object's name. It leaves room for the longest ending of a Service or a label. */}}
{{- define "gpu-booster.name" -}}
{{- ternary .Release.Name (printf "%s-gpu-booster" .Release.Name) (contains "gpu-booster" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "gpu-booster.labels" -}}
{{- merge (dict) .Values.labels (dict "app.kubernetes.io/part-of" "gpu-booster") | toYaml }}
{{- end }}

{{/* The text of booster.yaml. */}}
{{- define "gpu-booster.config" -}}
{{- .Values.configFile | default (toYaml .Values.config) }}
{{- end }}

{{/* What the pods share. Takes the root and the values of one workload. */}}
{{- define "gpu-booster.pod" -}}
automountServiceAccountToken: false
securityContext:
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .workload.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the containers share. Takes the same, and the name of the port to probe. */}}
{{- define "gpu-booster.container" -}}
image: {{ printf "%s:%s" .root.Values.image.repository .root.Values.image.tag | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
{{- with .workload.args }}
args: {{- toYaml . | nindent 2 }}
{{- end }}
livenessProbe:
  httpGet: {path: /-/healthy, port: {{ .port }}}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /-/ready, port: {{ .port }}}
  timeoutSeconds: 5
resources: {{- toYaml .workload.resources | nindent 2 }}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
Refuses a configuration that the chart's own rules or dashboards do not follow, since they
would then disagree with the reports. Takes the root and "rules" or "dashboards".
*/}}
{{- define "gpu-booster.requireDefaults" -}}
{{- $config := include "gpu-booster.config" .root | fromYaml }}
{{- $settings := pick $config "objectives" "preset" "models" "overrides" "deployments" }}
{{- $_ := set $settings "gpus" (omit (default dict $config.gpus) "hourly_price") }}
{{- $_ = set $settings "prometheus.selector" (get (default dict $config.prometheus) "selector") }}
{{- $_ = set $settings "engine.profile" (get (default dict $config.engine) "profile") }}
{{- if and .root.Values.configFile (eq .kind "rules") }}
  {{- $_ = set $settings "alerts" $config.alerts }}
{{- end }}
{{- range $key, $value := $settings }}
  {{- if $value }}
    {{- fail (printf "booster.yaml sets %s, which the chart's own %s do not follow; write them with \"booster-analyze %[2]s\" and give them as %[2]s.files, or set %[2]s.enabled=false" $key $.kind) }}
  {{- end }}
{{- end }}
{{- end }}

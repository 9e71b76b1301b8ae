{{/*
These apply config.alerts to one of the chart's own alerts, in place. Helm cannot run
booster-analyze, so they repeat what it does, and a test holds the two to the same result.
Each takes the rule and config.alerts.
*/}}

{{/* The rule files were written with links to runbook.invalid, page.invalid and grafana.invalid. */}}
{{- define "gpu-booster.setLinks" -}}
{{- range $annotation, $site := dict "runbook_url" "runbook" "page_url" "page" "dashboard_url" "grafana" }}
  {{- $rest := get $.rule.annotations $annotation | trimPrefix (printf "https://%s.invalid" $site) }}
  {{- $_ := unset $.rule.annotations $annotation }}
  {{- with get $.alerts (printf "%s_url" $site) }}
    {{- $_ = set $.rule.annotations $annotation (print (trimSuffix "/" .) $rest) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "gpu-booster.setLabels" -}}
{{- $labels := .rule.labels }}
{{- $known := dict "alertname" .rule.alert "component" $labels.component "severity" $labels.severity }}
{{- $isOfHost := contains "var-exporter" .rule.annotations.dashboard_url }}
{{- range $name, $value := .alerts.labels }}
  {{- $_ := set $labels $name (include "gpu-booster.literal" $value) }}
{{- end }}
{{- range reverse (default list .alerts.overrides) }}
  {{- if and .labels.severity (or .match.alertname .match.component) }}
    {{- fail "a severity for some alerts alone changes which of them keep others quiet; write the rules with \"booster-analyze rules\" and give them as rules.files" }}
  {{- end }}
  {{- $mayMatch := true }}
  {{- $tests := list }}
  {{- range $name, $pattern := .match }}
    {{- $regexp := printf "^%s$" (regexQuoteMeta $pattern | replace "\\*" ".*") }}
    {{- $label := ternary "model_name" $name (eq $name "model") }}
    {{- if hasKey $known $name }}
      {{- $mayMatch = and $mayMatch (regexMatch $regexp (get $known $name)) }}
    {{- else if not (has $label (list "model_name" "cluster" "namespace")) }}
      {{- fail (printf "config.alerts.overrides cannot match on %s; use model, cluster, namespace, alertname, component or severity" $name) }}
    {{- else if $isOfHost }}
      {{- $mayMatch = false }}
    {{- else if contains "*" $pattern }}
      {{- $tests = append $tests (printf "match %q $labels.%s" $regexp $label) }}
    {{- else }}
      {{- $tests = append $tests (printf "eq $labels.%s %q" $label $pattern) }}
    {{- end }}
  {{- end }}
  {{- $condition := ternary (printf "and (%s)" (join ") (" $tests)) (join "" $tests) (gt (len $tests) 1) }}
  {{- range $name, $value := ternary .labels dict $mayMatch }}
    {{- $text := include "gpu-booster.literal" $value }}
    {{- if and $condition (ne $text (get $labels $name)) }}
      {{- $text = printf "{{ if %s }}%s{{ else }}%s{{ end }}" $condition $text (get $labels $name) }}
    {{- end }}
    {{- $_ := set $labels $name $text }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A Prometheus template that gives a text as it is. */}}
{{- define "gpu-booster.literal" -}}
{{- ternary (printf "{{ %q }}" .) . (regexMatch "[{}]" .) }}
{{- end }}

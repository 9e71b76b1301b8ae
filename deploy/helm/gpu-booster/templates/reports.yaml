{{- if .Values.reports.enabled }}
{{- $name := printf "%s-reports" (include "gpu-booster.name" .) }}
{{- $shared := dict "root" . "workload" .Values.reports "port" "reports" }}
{{- $config := include "gpu-booster.config" . }}
{{- if not .Values.reports.existingConfigMap }}
{{- if not (get (default dict (fromYaml $config).prometheus) "url") }}
  {{- fail "booster.yaml needs prometheus.url, with the address of Prometheus in the cluster" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "gpu-booster.labels" . | nindent 4 }}
data: {{- dict "booster.yaml" $config | toYaml | nindent 2 }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "gpu-booster.labels" . | nindent 4 }}
spec:
  replicas: 1 # Each replica would post to Slack.
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      {{- if not .Values.reports.existingConfigMap }}
      annotations:
        checksum/config: {{ sha256sum $config }} # The service reads its file once.
      {{- end }}
    spec:
      {{- include "gpu-booster.pod" $shared | nindent 6 }}
      {{- with .Values.reports.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: reports
          command: [booster-analyze, serve, --config=/etc/gpu-booster/booster.yaml, "--web.listen-address=:9412"]
          env:
            - name: BOOSTER_SLACK_WEBHOOK_URL # Used with --slack-at.
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.reports.secretName }}, key: slack-webhook-url, optional: true}
          ports:
            - {name: reports, containerPort: 9412}
          {{- include "gpu-booster.container" $shared | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-booster, readOnly: true}
            {{- with .Values.reports.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ .Values.reports.existingConfigMap | default $name | quote }}}}
        {{- with .Values.reports.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "gpu-booster.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 9412, targetPort: reports}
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
    - port: reports
      interval: 1m
      honorLabels: true # Its series have the namespace of the deployment that they describe.
{{- end }}
{{- end }}

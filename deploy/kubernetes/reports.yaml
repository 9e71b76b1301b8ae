# Written by "make manifests" from the Helm chart.
---
# Source: gpu-booster/templates/reports.yaml
apiVersion: v1
kind: Service
metadata:
  name: gpu-booster-reports
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  selector: {app.kubernetes.io/name: gpu-booster-reports}
  ports:
    - {name: http, port: 9412, targetPort: reports}
---
# Source: gpu-booster/templates/reports.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-booster-reports
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  replicas: 1 # Each replica would post to Slack.
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-reports}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-booster-reports}
    spec:
      automountServiceAccountToken: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reports
          command: [booster-analyze, serve, --config=/etc/gpu-booster/booster.yaml, "--web.listen-address=:9412"]
          env:
            - name: BOOSTER_SLACK_WEBHOOK_URL # Used with --slack-at.
              valueFrom:
                secretKeyRef: {name: "gpu-booster", key: slack-webhook-url, optional: true}
          ports:
            - {name: reports, containerPort: 9412}
          image: "gpu-booster:local"
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet: {path: /-/healthy, port: reports}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: reports}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-booster, readOnly: true}
      volumes:
        - {name: config, configMap: {name: "gpu-booster"}}
---
# Source: gpu-booster/templates/reports.yaml
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpu-booster-reports
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-reports}
  podMetricsEndpoints:
    - port: reports
      interval: 1m
      honorLabels: true # Its series have the namespace of the deployment that they describe.

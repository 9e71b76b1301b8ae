apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-booster-reports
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
          image: gpu-booster:local
          command: [booster-analyze, serve, --config=/etc/gpu-booster/booster.yaml, "--web.listen-address=:9412"]
          env:
            - name: BOOSTER_SLACK_WEBHOOK_URL # Used with --slack-at.
              valueFrom:
                secretKeyRef: {name: gpu-booster, key: slack-webhook-url, optional: true}
          ports:
            - {name: reports, containerPort: 9412}
          livenessProbe:
            httpGet: {path: /-/healthy, port: reports}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: reports}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-booster, readOnly: true}
      volumes:
        - {name: config, configMap: {name: gpu-booster}}
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-booster-reports
spec:
  selector: {app.kubernetes.io/name: gpu-booster-reports}
  ports:
    - {name: http, port: 9412, targetPort: reports}

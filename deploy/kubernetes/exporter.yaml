# Written by "make manifests" from the Helm chart.
---
# Source: gpu-booster/templates/exporter.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-booster-exporter
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-exporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-booster-exporter}
    spec:
      automountServiceAccountToken: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - effect: NoSchedule
          key: nvidia.com/gpu
          operator: Exists
      runtimeClassName: "nvidia"
      nodeSelector:
        nvidia.com/gpu.present: "true"
      containers:
        - name: exporter
          command: [booster-exporter, "--web.listen-address=:9410"]
          env: # This shows the node's GPUs and claims none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          ports:
            - {name: exporter, containerPort: 9410}
          image: "gpu-booster:local"
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet: {path: /-/healthy, port: exporter}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /-/ready, port: exporter}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
# Source: gpu-booster/templates/exporter.yaml
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpu-booster-exporter
  labels:
    app.kubernetes.io/part-of: gpu-booster
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-exporter}
  podMetricsEndpoints:
    - port: exporter
      interval: 15s
      relabelings: # Alerts then name the node, and a new pod continues the series of the last.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod|namespace}

# No image is published. Build deploy/Dockerfile and push it to your registry.
image:
  repository: gpu-booster
  tag: local
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Labels for every object. Add the one by which your Prometheus selects monitors and rules.
labels: {}
#   release: kube-prometheus-stack

# The content of booster.yaml. It goes into a ConfigMap, so name secrets by their files.
config:
  prometheus:
    url: http://prometheus-operated.monitoring:9090
  # alerts:
  #   runbook_url: https://git.example.com/gpu-booster/docs/runbook.md
  #   page_url: https://booster.example.com
  #   grafana_url: https://grafana.example.com
  #   labels: {team: inference}
  #   overrides:
  #     - match: {namespace: staging}
  #       labels: {severity: warning}

# The text of a booster.yaml, in place of config: --set-file configFile=booster.yaml
configFile: ""

reports:
  enabled: true
  # More flags for "booster-analyze serve".
  args: []
  # A ConfigMap of yours with the key booster.yaml, in place of the chart's. The chart cannot
  # read it, so keep the rules and dashboards in step with it yourself.
  existingConfigMap: ""
  # A Secret that may hold slack-webhook-url.
  secretName: gpu-booster
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  # For the files that config names, such as a token.
  volumes: []
  volumeMounts: []

# The chart has rules and dashboards for the default objectives and labels. For others, write
# them with booster-analyze and give each file: --set-file rules.files.alerts=prometheus_rules.yml
rules:
  enabled: true
  files: {}

dashboards:
  enabled: true
  files: {}
  # What Grafana's sidecar looks for, and where. An empty namespace is that of the release.
  labels: {grafana_dashboard: "1"}
  annotations: {}
  namespace: ""

monitors:
  # False leaves out every PodMonitor.
  enabled: true
  interval: 15s
  # Engines that nothing scrapes yet. Each entry must select engines alone.
  engines: []
  #   - name: vllm
  #     namespaces: [llm]           # Default: that of the release.
  #     matchLabels: {app: vllm}
  #     port: http                  # The name or number of a container's port.
  #     podTargetLabels: [team]     # Pod labels to copy, beside llm-d.ai/role.

# booster-exporter on each GPU node, for a cluster with no dcgm-exporter.
exporter:
  enabled: false
  # More flags for booster-exporter.
  args: []
  runtimeClassName: nvidia
  # Empty means nvidia.com/gpu.present: "true", which the GPU Operator sets.
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}

apiVersion: 1
providers:
  - name: GPU Booster
    folder: GPU Booster
    type: file
    options:
      path: /etc/grafana/gpu-booster

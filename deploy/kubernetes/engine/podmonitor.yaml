# Pods are scraped, not the Service: behind it the replicas' counters would alternate.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: gpu-booster-engine
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-engine}
  # Engines have a job to themselves, which is how the rules know one that has never answered.
  podMetricsEndpoints:
    - port: engine
      interval: 15s
      relabelings: [{action: replace, targetLabel: job, replacement: engine}]
    - port: launcher
      interval: 15s
      relabelings: [{action: replace, targetLabel: job, replacement: launcher}]
    - port: launcher # It repeats the page of LMCache's server, which stays on loopback.
      path: /lmcache/metrics
      interval: 15s
      relabelings: [{action: replace, targetLabel: job, replacement: lmcache}]
    - port: exporter
      interval: 15s
      relabelings: [{action: replace, targetLabel: job, replacement: exporter}]
    - port: tap
      interval: 15s
      relabelings: [{action: replace, targetLabel: job, replacement: tap}]
      metricRelabelings: # The rest repeats the exporter's series.
        - {action: keep, sourceLabels: [__name__], regex: "booster_tap_.*"}

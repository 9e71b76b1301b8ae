# Read by the report service. booster.example.yaml has every key.
prometheus:
  url: http://prometheus-operated.monitoring:9090

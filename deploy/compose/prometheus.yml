global:
  scrape_interval: 5s

rule_files: [../prometheus_rules.yml, ../prometheus_rules.reporting.yml]

# Engines have a job to themselves, which is how the rules know one that has never answered.
scrape_configs:
  - job_name: engine
    static_configs: [{targets: ["engine:8000"]}]
  - job_name: launcher
    static_configs: [{targets: ["engine:9411"]}]
  - job_name: lmcache # The launcher repeats the page of LMCache's server, which stays on loopback.
    metrics_path: /lmcache/metrics
    static_configs: [{targets: ["engine:9411"]}]
  - job_name: exporter
    static_configs: [{targets: ["exporter:9410"]}]
  - job_name: tap
    static_configs: [{targets: ["tap:9413"]}]
    metric_relabel_configs: # The rest repeats the exporter's series.
      - {action: keep, source_labels: [__name__], regex: "booster_tap_.*"}
  - job_name: reports
    static_configs: [{targets: ["reports:9412"]}]

# One model on one host, with its monitoring. docs/deploy.md has the settings.
name: gpu-booster

x-tools: &tools
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["./booster.yaml:/data/booster.yaml:ro"]

services:
  engine:
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: vllm}
    environment:
      MODEL_NAME: ${MODEL_NAME:?name the model to serve}
      TENSOR_PARALLEL_SIZE: ${TENSOR_PARALLEL_SIZE:-1}
      BOOSTER_CONFIG: /etc/gpu-booster/booster.yaml
      HF_HOME: /models
      HF_TOKEN:
      VLLM_API_KEY:
    volumes:
      - ./booster.yaml:/etc/gpu-booster/booster.yaml:ro
      - models:/models
    shm_size: 16gb
    ulimits: {memlock: -1}
    restart: unless-stopped
    stop_grace_period: 75s # More than --drain-timeout and --stop-timeout together.
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: "${TENSOR_PARALLEL_SIZE:-1}", capabilities: [gpu]}

  exporter:
    <<: *tools
    command: [booster-exporter, "--engine-url=http://engine:8000", --engine-gpus=all, "--web.listen-address=:9410"]
    deploy:
      resources:
        reservations:
          devices: # The same count gives the same GPUs.
            - {driver: nvidia, count: "${TENSOR_PARALLEL_SIZE:-1}", capabilities: [gpu, utility]}

  # Clients come in here. It reads no GPU, so a driver's fault cannot take it down.
  tap:
    <<: *tools
    command:
      - booster-exporter
      - --engine-url=http://engine:8000
      - --gpus=none
      - --tap.listen-address=:8080
      - --web.listen-address=:9413
    ports: ["127.0.0.1:8000:8080"]
    stop_grace_period: 45s

  reports:
    <<: *tools
    command: [booster-analyze, serve, "--prometheus-url=http://prometheus:9090", "--web.listen-address=:9412"]
    ports: ["127.0.0.1:9412:9412"]

  prometheus:
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=10GB
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus_rules.yml:/etc/prometheus_rules.yml:ro
      - ../prometheus_rules.reporting.yml:/etc/prometheus_rules.reporting.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin of Grafana}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/gpu-booster.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gpu-booster.yaml:ro
      - ../../dashboards/json:/etc/grafana/gpu-booster:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  models:
  prometheus:
  grafana:

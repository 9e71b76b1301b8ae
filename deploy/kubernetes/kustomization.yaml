# Monitoring for a fleet that already runs: what the Helm chart installs, as plain manifests.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - reports.yaml
  - prometheusrule.yaml
  - prometheusrule.reporting.yaml
  - dashboards.yaml
  # - podmonitors.yaml # If nothing scrapes your engines yet. Change its selector and port.
  # - exporter.yaml    # If you have no dcgm-exporter.

configMapGenerator:
  - name: gpu-booster
    files: [booster.yaml]

# Add the label by which your Prometheus selects monitors and rules.
labels:
  - pairs:
      app.kubernetes.io/part-of: gpu-booster

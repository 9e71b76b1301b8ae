apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - engine.yaml
  - reports.yaml
  - podmonitors.yaml
  - prometheusrule.yaml
  - dashboards.yaml

configMapGenerator:
  - name: gpu-booster
    files: [booster.yaml]

# Add the label by which your Prometheus selects monitors and rules.
labels:
  - pairs:
      app.kubernetes.io/part-of: gpu-booster

# One model with the launcher, the exporter and the tap. Monitoring does not need it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - engine.yaml
  - podmonitor.yaml

configMapGenerator:
  - name: gpu-booster-engine
    files: [booster.yaml]

# Add the label by which your Prometheus selects monitors.
labels:
  - pairs:
      app.kubernetes.io/part-of: gpu-booster

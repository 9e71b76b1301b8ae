# A load test in four shards. The kustomization leaves it out, so that a deployment starts no load.
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-booster-load
spec:
  completionMode: Indexed
  completions: 4 # Keep these two and --shard the same.
  parallelism: 4
  backoffLimit: 0 # A shard that ran again would run alone.
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-booster-load}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: gpu-booster-load}
      containers:
        - name: load
          image: gpu-booster:local
          command:
            - booster-loadtest
            - run
            - --url=http://gpu-booster-engine:8000
            - --concurrency=256
            - --duration=10m
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --start-at=$(START_AT)
            - --out-dir=/results/shard-$(JOB_COMPLETION_INDEX)
          env:
            - name: START_AT
              valueFrom:
                configMapKeyRef: {name: gpu-booster-load, key: start-at}
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: gpu-booster, key: api-key}
          resources: # A CPU limit would show as latency.
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: results, mountPath: /results}
      volumes:
        - {name: results, persistentVolumeClaim: {claimName: gpu-booster-results}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gpu-booster-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}

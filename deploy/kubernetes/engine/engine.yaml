apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-booster-engine
spec:
  replicas: 1
  progressDeadlineSeconds: 3900 # More than --startup-timeout.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0} # With no spare GPU, swap the two numbers.
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-booster-engine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-booster-engine}
    spec:
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named vllm would set VLLM_PORT.
      terminationGracePeriodSeconds: 80 # More than preStop, --drain-timeout and --stop-timeout together.
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: engine
          image: gpu-booster-vllm:local
          command: [booster-launch, run, --config=/etc/gpu-booster/booster.yaml, --host=0.0.0.0, "--web.listen-address=:9411"]
          env:
            - {name: HF_HOME, value: /models}
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: gpu-booster, key: api-key}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: gpu-booster, key: hf-token, optional: true}
          ports:
            - {name: engine, containerPort: 8000}
            - {name: launcher, containerPort: 9411}
          # The launcher restarts the engine, so liveness asks only whether the launcher runs.
          startupProbe:
            httpGet: {path: /-/healthy, port: launcher}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: launcher}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: launcher}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            postStart: # Tells the exporter which of the node's GPUs are this pod's.
              exec:
                command: [sh, -c, "nvidia-smi --query-gpu=uuid --format=csv,noheader | grep ^GPU- | paste -sd, > /pod/new; mv /pod/new /pod/gpus"]
            preStop: &leave-the-service
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-booster, readOnly: true}
            - {name: models, mountPath: /models}
            - {name: shm, mountPath: /dev/shm}
            - {name: pod, mountPath: /pod}

        # It has no readiness probe: monitoring must not take the pod out of service.
        - name: exporter
          image: gpu-booster:local
          command:
            - sh
            - -c
            - |
              until [ -e /pod/gpus ]; do sleep 1; done
              read -r gpus < /pod/gpus
              exec booster-exporter --engine-url localhost:8000 --web.listen-address :9410 \
                --gpus "${gpus:-none}" --engine-gpus "${gpus:-none}"
          env: # Containers cannot share a claim on a GPU. This shows the node's GPUs and claims none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          ports:
            - {name: exporter, containerPort: 9410}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext: &unprivileged
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pod, mountPath: /pod, readOnly: true}

        - name: tap
          image: gpu-booster:local
          command:
            - booster-exporter
            - --config=/etc/gpu-booster/booster.yaml
            - --engine-url=localhost:8000
            - --gpus=none
            - --tap.listen-address=:8100
            - --web.listen-address=:9413
          ports:
            - {name: http, containerPort: 8100}
            - {name: tap, containerPort: 9413}
          livenessProbe:
            httpGet: {path: /-/healthy, port: tap}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: tap}
            timeoutSeconds: 5
          lifecycle:
            preStop: *leave-the-service
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: config, mountPath: /etc/gpu-booster, readOnly: true}
      volumes:
        - {name: config, configMap: {name: gpu-booster-engine}}
        - {name: models, emptyDir: {}} # With a persistent volume, a new pod need not download the weights.
        - {name: shm, emptyDir: {medium: Memory}}
        - {name: pod, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-booster-engine
spec:
  selector: {app.kubernetes.io/name: gpu-booster-engine}
  ports:
    - {name: http, port: 8000, targetPort: http}

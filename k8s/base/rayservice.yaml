apiVersion: ray.io/v1
kind: RayService
metadata:
  name: callseal-blue
spec:
  serveConfigV2: ""  # An overlay's serve.yaml.
  excludeHeadPodFromServeSvc: true
  # KubeRay's own upgrades have no gate. Pods change by a canary to the other colour.
  upgradeStrategy: {type: None}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: &unprivileged
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    gcsFaultToleranceOptions:
      redisAddress: gcs-redis:6379
      redisPassword:
        valueFrom:
          secretKeyRef: {name: callseal, key: gcs-redis-password}

    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        metadata:
          labels:
            app.kubernetes.io/part-of: callseal
            app.kubernetes.io/instance: callseal-blue
            app.kubernetes.io/component: head
        spec:
          # A Service's variables, such as CALLSEAL_BLUE_PORT, would be read as settings.
          enableServiceLinks: false
          securityContext: &non-root
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes: &volumes
            - {name: shm, emptyDir: {medium: Memory}}  # The pod's memory limit bounds it.
            - {name: cache, emptyDir: {}}
            - {name: ray-logs, emptyDir: {}}
          containers:
            - name: ray
              image: callseal
              securityContext: *unprivileged
              env:
                # It serves no request, and the sooner it ends the sooner it is replaced.
                - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "0"}
                # HAProxy and the ingress together take far less CPU than with Ray's Python proxy.
                - &haproxy {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
                # It reloads when ingresses come or go, and would cut older replies after 120 s.
                - &reload {name: RAY_SERVE_HAPROXY_HARD_STOP_AFTER_S, value: "900"}
                - &export {name: RAY_SERVE_METRICS_EXPORT_INTERVAL_MS, value: "5000"}
                - &control {name: RAY_SERVE_CONTROL_LOOP_INTERVAL_S, value: "0.5"}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - &serve {name: serve, containerPort: 8000}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              volumeMounts: &mounts
                - {name: shm, mountPath: /dev/shm}
                - {name: cache, mountPath: /home/callseal/.cache}
                - &logs {name: ray-logs, mountPath: /tmp/ray}
              startupProbe: &started
                httpGet: &node-health {path: /api/healthz, port: 52365}
                timeoutSeconds: 5
                periodSeconds: 5
                failureThreshold: 60
              livenessProbe: &alive
                httpGet: *node-health
                timeoutSeconds: 5
                periodSeconds: 10
                failureThreshold: 12
              readinessProbe:
                httpGet: *node-health
                timeoutSeconds: 5

    # A deployment asks for the resource of its name, so a pod holds one of each at most.
    # maxReplicas is above the most replicas, for those that start while others drain.
    workerGroupSpecs:
      - groupName: engine
        minReplicas: 2
        maxReplicas: 5
        resources: {engine: "1"}
        template:
          metadata:
            labels:
              app.kubernetes.io/part-of: callseal
              app.kubernetes.io/instance: callseal-blue
              app.kubernetes.io/component: engine
          spec:
            enableServiceLinks: false
            automountServiceAccountToken: false
            terminationGracePeriodSeconds: &grace 930
            securityContext: *non-root
            volumes: *volumes
            initContainers: &log-sidecar
              - name: logs
                image: callseal
                command: [/opt/callseal/k8s/follow-logs]
                restartPolicy: Always
                securityContext: *unprivileged
                resources:
                  requests: {cpu: 10m, memory: 64Mi}
                volumeMounts: [*logs]
            containers:
              - name: ray
                image: callseal
                securityContext: *unprivileged
                env:
                  # Time for a successor to start, and then for the longest request to end.
                  - &drain {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "900"}
                  - *haproxy
                  - *reload
                  - *export
                  - *control
                  - name: HF_TOKEN
                    valueFrom:
                      secretKeyRef: {name: huggingface, key: token, optional: true}
                ports: [*serve]
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {memory: 16Gi}
                volumeMounts: *mounts
                startupProbe: *started
                livenessProbe: *alive
                # The disruption budget must not count a pod whose model is still loading.
                readinessProbe:
                  exec:
                    command:
                      - bash
                      - -c
                      - "! flock --nonblock /tmp/warm true && wget -qO- localhost:8000/-/healthz"
                  timeoutSeconds: 5
                  periodSeconds: 5
                  failureThreshold: 2

      - groupName: front
        minReplicas: 2
        maxReplicas: 16
        resources: {ingress: "1", grammars: "1"}
        template:
          metadata:
            labels:
              app.kubernetes.io/part-of: callseal
              app.kubernetes.io/instance: callseal-blue
              app.kubernetes.io/component: front
          spec:
            enableServiceLinks: false
            automountServiceAccountToken: false
            terminationGracePeriodSeconds: *grace
            securityContext: *non-root
            volumes: *volumes
            initContainers: *log-sidecar
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels: {app.kubernetes.io/component: front}
            containers:
              - name: ray
                image: callseal
                securityContext: *unprivileged
                env:
                  - *drain
                  - *haproxy
                  - *reload
                  - *export
                  - *control
                  - name: CALLSEAL_API_KEY
                    valueFrom:
                      secretKeyRef: {name: callseal, key: api-key}
                  - name: CALLSEAL_MORE_API_KEYS
                    valueFrom:
                      secretKeyRef: {name: callseal, key: more-api-keys, optional: true}
                  - name: GRAMMAR_REDIS_PASSWORD
                    valueFrom:
                      secretKeyRef: {name: callseal, key: grammar-redis-password}
                  - name: CALLSEAL_REDIS
                    value: redis://:$(GRAMMAR_REDIS_PASSWORD)@grammar-redis:6379
                ports: [*serve]
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {memory: 8Gi}
                volumeMounts: *mounts
                startupProbe: *started
                livenessProbe: *alive
                # HAProxy, which fails this as soon as its node begins to drain.
                readinessProbe:
                  httpGet: {path: /-/healthz, port: serve}
                  timeoutSeconds: 5
                  periodSeconds: 5
                  failureThreshold: 2

# Ray's own state, from which a new head takes over. It must never evict, so it is not the cache.
apiVersion: v1
kind: Service
metadata:
  name: gcs-redis
spec:
  selector: {app.kubernetes.io/component: gcs-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gcs-redis
spec:
  serviceName: gcs-redis
  selector:
    matchLabels: {app.kubernetes.io/component: gcs-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gcs-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4
          command: [redis-server]
          args: [--requirepass, $(REDISCLI_AUTH), --appendonly, "yes",
                 --maxmemory-policy, noeviction]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: callseal, key: gcs-redis-password}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            timeoutSeconds: 5
          workingDir: /data
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}

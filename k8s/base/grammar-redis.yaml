# Compiled automata, which both colours share. It is a cache: what it loses is compiled again.
apiVersion: v1
kind: Service
metadata:
  name: grammar-redis
spec:
  selector: {app.kubernetes.io/component: grammar-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grammar-redis
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: grammar-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/component: grammar-redis}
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
          args: [--requirepass, $(REDISCLI_AUTH), --save, "",
                 --maxmemory, 1gb, --maxmemory-policy, allkeys-lru]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: callseal, key: grammar-redis-password}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            requests: {cpu: 250m, memory: 1536Mi}
            limits: {memory: 1536Mi}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            timeoutSeconds: 5

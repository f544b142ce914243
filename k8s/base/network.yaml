apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-the-rest
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray
spec:
  podSelector: &ray
    matchLabels: {app.kubernetes.io/part-of: callseal}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: *ray}]  # Ray picks its ports as it goes.
    - from:  # KubeRay, in whichever namespace it was installed.
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
      ports: [{port: 8000}, {port: 8265}]
  egress:
    - to: [{podSelector: {}}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: front}
  policyTypes: [Ingress]
  ingress:
    - from:  # Give this label to the namespaces of your gateway and your Prometheus.
        - namespaceSelector:
            matchLabels: {callseal-client: "true"}
      ports: [{port: 8000}]
---
# Engines fetch their model, and the head's autoscaler calls the Kubernetes API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outward
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [engine, head]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 6443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: grammar-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: grammar-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: front}
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gcs-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: gcs-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: head}
      ports: [{port: 6379}]

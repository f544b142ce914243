# A RayCluster has no scale subresource, so only a whole-number minAvailable works for its pods.
# Keep it below the least replicas, or no node can be drained while the deployment is quiet.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callseal-blue-engine
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: callseal-blue
      app.kubernetes.io/component: engine
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: callseal-blue-front
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: callseal-blue
      app.kubernetes.io/component: front

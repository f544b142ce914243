apiVersion: v1
kind: Namespace
metadata:
  name: callseal
  labels:
    pod-security.kubernetes.io/enforce: restricted

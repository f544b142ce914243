# Create this once, with your Gateway and host name: `kubectl create -f k8s/route.yaml`.
# The canary owns its backends from then on, so no overlay includes it: applying one would
# move the traffic.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: callseal
  namespace: callseal
spec:
  parentRefs:
    - {name: gateway, namespace: gateway}
  hostnames: [callseal.example.com]
  rules:
    - matches:  # Not /metrics.
        - path: {type: PathPrefix, value: /v1}
        - path: {type: Exact, value: /health}
      # The server has its own deadline, which ends a reply validly. A gateway's would cut it.
      timeouts: {request: 0s}
      backendRefs:
        - {name: callseal-blue, port: 8000, weight: 100}

# KubeRay's own Service also sends clients to the engine pods. A stream that came in through
# one would be cut with it, where one that came in through a front pod resumes elsewhere.
apiVersion: v1
kind: Service
metadata:
  name: callseal-blue
spec:
  selector:
    app.kubernetes.io/instance: callseal-blue
    app.kubernetes.io/component: front
  ports:
    - {name: http, port: 8000, targetPort: serve}

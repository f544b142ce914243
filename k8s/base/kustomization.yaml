# Apply an overlay, not this: it has no model.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: callseal
resources:
  - namespace.yaml
  - rayservice.yaml
  - service.yaml
  - budgets.yaml
  - grammar-redis.yaml
  - gcs-redis.yaml
  - network.yaml

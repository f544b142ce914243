apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
images:
  - {name: callseal, newName: registry.example.com/callseal, newTag: 0.1.0-gpu}
configMapGenerator:
  - name: serve
    files: [serve.yaml]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  - source: {kind: ConfigMap, name: serve, fieldPath: "data.[serve.yaml]"}
    targets:
      - select: {kind: RayService}
        fieldPaths: [spec.serveConfigV2]
patches:
  - {path: engine.yaml, target: {kind: RayService}}

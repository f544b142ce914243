# The same deployment under a second name, to stand beside the first during a canary.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../gpu]  # Or ../cpu.
patches:
  - target: {kind: RayService}
    patch: |
      - {op: replace, path: /metadata/name, value: callseal-green}
replacements:
  - source: {kind: RayService}
    targets:
      - select: {kind: RayService}
        fieldPaths:
          - spec.rayClusterConfig.headGroupSpec.template.metadata.labels.[app.kubernetes.io/instance]
          - spec.rayClusterConfig.workerGroupSpecs.*.template.metadata.labels.[app.kubernetes.io/instance]
      - select: {kind: Service, name: callseal-blue}
        fieldPaths: ["spec.selector.[app.kubernetes.io/instance]", metadata.name]
      - select: {kind: PodDisruptionBudget}
        fieldPaths: ["spec.selector.matchLabels.[app.kubernetes.io/instance]"]
  - source:
      kind: RayService
      options: {delimiter: "-", index: 1}
    targets:
      - select: {kind: PodDisruptionBudget}
        fieldPaths: [metadata.name]
        options: {delimiter: "-", index: 1}

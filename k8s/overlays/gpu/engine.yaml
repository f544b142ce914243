- {op: test, path: /spec/rayClusterConfig/workerGroupSpecs/0/groupName, value: engine}
- {op: replace, path: /spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas, value: 20}
- op: replace
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/resources
  value:
    requests: {cpu: "12", memory: 128Gi, ephemeral-storage: 100Gi}
    limits: {memory: 128Gi, nvidia.com/gpu: "2"}  # As many as tensor_parallel_size.
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/tolerations
  value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

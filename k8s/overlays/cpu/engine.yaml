- {op: test, path: /spec/rayClusterConfig/workerGroupSpecs/0/groupName, value: engine}
# vLLM would otherwise pin a thread to each of the node's cores, not the pod's.
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/env/-
  value: {name: VLLM_CPU_OMP_THREADS_BIND, value: nobind}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/env/-
  value: {name: OMP_NUM_THREADS, value: "7"}

http_options: {host: 0.0.0.0, port: 8000}
logging_config: {enable_access_log: false}  # The ingress logs each request itself.
applications:
  - name: callseal
    route_prefix: /
    import_path: serve.deploy.builder:app
    args:  # See docs/configuration.md.
      version: 1
      model: Qwen/Qwen3-32B
      device: gpu
      tensor_parallel_size: 2
      engine_flags: [--max-model-len=32768]
      replicas: "2:16"
      placement: {resources: {engine: 1}}
      warm_file: /tmp/warm  # For the engine pods' readiness probe.
      ingress_replicas: "2:8"
      ingress_placement: {resources: {ingress: 1}}
      grammar_replicas: 2
      grammar_placement: {resources: {grammars: 1}}

http_options: {host: 0.0.0.0, port: 8000}
logging_config: {enable_access_log: false}  # The ingress logs each request itself.
applications:
  - name: callseal
    route_prefix: /
    import_path: serve.deploy.builder:app
    args:  # See docs/configuration.md.
      version: 1
      model: ibm-granite/granite-4.0-350m
      device: cpu
      engine_flags: [--max-model-len=8192]
      replicas: "2:4"
      autoscaling: {target: 8}
      placement: {resources: {engine: 1}}
      warm_file: /tmp/warm  # For the engine pods' readiness probe.
      ingress_replicas: "2:4"
      ingress_placement: {resources: {ingress: 1}}
      grammar_replicas: 2
      grammar_placement: {resources: {grammars: 1}}

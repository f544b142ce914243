# Merge this into your Prometheus's configuration.
rule_files: [alerts.yaml]
scrape_configs:
  # Any pod's /metrics has the totals of its whole deployment, so the target is the Service.
  # A ServiceMonitor would scrape each pod, and count every request once for each.
  - job_name: callseal
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: service
        namespaces: {names: [callseal]}
        selectors:
          - {role: service, label: app.kubernetes.io/name=callseal}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_service_name], target_label: service}

# Merge this into your Prometheus's configuration.
rule_files: [alerts.yaml]
scrape_configs:
  # Any pod's /metrics has the totals of its whole deployment, so the target is the Service.
  # A ServiceMonitor would scrape each pod, and count every request once for each.
  - job_name: callseal
    scrape_interval: 15s
    dns_sd_configs:  # A colour that is not deployed has no address, and so is no target.
      - type: A
        port: 8000
        names:
          - callseal-blue.callseal.svc.cluster.local
          - callseal-green.callseal.svc.cluster.local
    relabel_configs:
      - {source_labels: [__meta_dns_name], regex: '([^.]+)\..*', target_label: service}

# For a Prometheus in the namespace "monitoring", allowed to list Baton's pods.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: baton
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [baton]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: baton-(submitter|poller);http
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance

# An example. Any one web process answers for the whole programme, so scrape the public address.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rimscreen
    scheme: https
    authorization:
      credentials_file: metrics-token # holds RIMSCREEN_METRICS_TOKEN
    static_configs:
      - targets: [screening.example.org]

# Scrapes one counterd on each host. Each needs "prometheus = ADDRESS:9464" under [daemon].
global:
  # At most 60s, or a peak can pass between two scrapes.
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording.rules.yml
  - alerting.rules.yml

scrape_configs:
  - job_name: counterd
    static_configs:
      - targets:
          - 127.0.0.1:9464

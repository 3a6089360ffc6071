# One job for each cluster, named seqstream or seqstream-SOMETHING.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: seqstream
    static_configs:
      - targets: [127.0.0.1:9080] # each node's HTTP address
    # For a cluster with TLS and users. The user needs read on the cluster; see docs/users.md.
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/seqstream-ca.pem
    # basic_auth:
    #   username: prometheus
    #   password_file: /etc/prometheus/seqstream.password

# docs/monitoring.md says what to do about each alert. A cluster is a job.
groups:
  - name: seqstream
    rules:
      - alert: SeqstreamNodeDown
        expr: up{job=~"seqstream.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."

      - alert: SeqstreamClusterDown
        expr: max by (job) (up{job=~"seqstream.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped."

      - alert: SeqstreamNodeNotReady
        expr: seqstream_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but is not ready."

      - alert: SeqstreamPeerUnreachable
        expr: max by (job, peer) (1 - seqstream_peer_up) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.peer }} does not answer all of its peers."

      - alert: SeqstreamShardWithoutLeader
        expr: max by (job, shard) (seqstream_shard_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader, and takes no reads or writes."

      - alert: SeqstreamShardsUnderReplicated
        expr: count by (job) (min by (job, shard) (seqstream_shard_replicas - seqstream_shard_replicas_available) > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shards that lack a replica: {{ $value }}."

      - alert: SeqstreamFrequentElections
        expr: max by (job, shard) (increase(seqstream_shard_leader_changes_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} keeps changing its leader."

      - alert: SeqstreamFollowerBehind
        expr: max by (job, peer) (seqstream_shard_follower_lag_entries) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.peer }} is {{ $value }} Raft entries behind a leader."

      - alert: SeqstreamClockOffset
        expr: max by (job, peer) (abs(seqstream_peer_clock_offset_seconds)) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of node {{ $labels.peer }} is {{ $value | humanizeDuration }} from a peer's."

      - alert: SeqstreamWritesFailing
        expr: |-
          sum by (job) (rate(seqstream_mutations_total{result=~"overloaded|unavailable|outcome_unknown|internal"}[5m]))
            / sum by (job) (rate(seqstream_mutations_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The cluster fails {{ $value | humanizePercentage }} of mutations."

      - alert: SeqstreamWritesSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(seqstream_mutation_request_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write request in a hundred takes over a second."

      - alert: SeqstreamInternalErrors
        expr: sum by (job, instance) (rate(seqstream_http_requests_total{code="500"}[5m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers requests with internal errors."

      - alert: SeqstreamDiskFilling
        expr: predict_linear(seqstream_disk_free_bytes[6h], 86400) < seqstream_disk_reserve_bytes
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will refuse writes within a day if its disk goes on filling."

      - alert: SeqstreamDiskFull
        expr: seqstream_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes, since its disk is nearly full."

      - alert: SeqstreamFileDescriptorsLow
        expr: process_open_fds{job=~"seqstream.*"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."

      - alert: SeqstreamGroupFallingBehind
        expr: |-
          max by (job, group, topic) (seqstream_group_lag_records) > 1000
            and max by (job, group, topic) (seqstream_group_lag_records)
              > max by (job, group, topic) (seqstream_group_lag_records offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is falling behind in {{ $labels.topic }}."

      - alert: SeqstreamGroupNearHoldLimit
        expr: max by (job, group, topic) (seqstream_group_held_bytes / seqstream_group_hold_limit_bytes) > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} keeps {{ $value | humanizePercentage }} of what it may for group {{ $labels.group }}."

      - alert: SeqstreamGroupAboutToLoseRecords
        expr: min by (job, group, topic) (seqstream_group_lost_in_seconds > 0) < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Group {{ $labels.group }} loses records of {{ $labels.topic }} in {{ $value | humanizeDuration }}."

      - alert: SeqstreamGroupOverrun
        expr: max by (job, group, topic) (seqstream_group_overrun) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has trimmed records that group {{ $labels.group }} had yet to read."

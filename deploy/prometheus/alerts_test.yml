# Run with: promtool test rules alerts_test.yml
# Each case has series that must fire beside series that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: nodes
    interval: 1m
    input_series:
      - {series: 'up{job="seqstream", instance="a"}', values: 1x30}
      - {series: 'up{job="seqstream", instance="b"}', values: 1x9 0x20}
      - {series: 'up{job="seqstream-eu", instance="c"}', values: 1x19 0x10}
      - {series: 'up{job="other", instance="d"}', values: 0x30}
      - {series: 'seqstream_ready{job="seqstream", instance="a"}', values: 0x30}
      - {series: 'seqstream_ready{job="seqstream", instance="b"}', values: 0x9 1x20}
      - {series: 'seqstream_peer_up{job="seqstream", instance="a", peer="2"}', values: 0x30}
      - {series: 'seqstream_peer_up{job="seqstream", instance="c", peer="2"}', values: 1x30}
      - {series: 'seqstream_peer_up{job="seqstream", instance="a", peer="3"}', values: 1x30}
      - {series: 'seqstream_peer_clock_offset_seconds{job="seqstream", instance="a", peer="2"}', values: -0.4+0x30}
      - {series: 'seqstream_peer_clock_offset_seconds{job="seqstream", instance="a", peer="3"}', values: 0.01+0x30}
      - {series: 'process_open_fds{job="seqstream", instance="a"}', values: 900x30}
      - {series: 'process_max_fds{job="seqstream", instance="a"}', values: 1000x30}
      - {series: 'process_open_fds{job="other", instance="d"}', values: 900x30}
      - {series: 'process_max_fds{job="other", instance="d"}', values: 1000x30}
    alert_rule_test:
      - alertname: SeqstreamNodeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, instance: b}
            exp_annotations: {summary: Prometheus cannot scrape b.}
      - alertname: SeqstreamClusterDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream-eu}
            exp_annotations: {summary: No node of seqstream-eu can be scraped.}
      - alertname: SeqstreamNodeNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, instance: a}
            exp_annotations: {summary: "a runs, but is not ready."}
      - alertname: SeqstreamPeerUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, peer: "2"}
            exp_annotations: {summary: Node 2 does not answer all of its peers.}
      - alertname: SeqstreamClockOffset
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, peer: "2"}
            exp_annotations: {summary: The clock of node 2 is 400ms from a peer's.}
      - alertname: SeqstreamFileDescriptorsLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, instance: a}
            exp_annotations: {summary: a uses 90% of its file descriptors.}

  - name: disks, of which one fills and one is steady
    interval: 1m
    input_series:
      - {series: 'seqstream_disk_free_bytes{job="seqstream", instance="a"}', values: 2000-10x120}
      - {series: 'seqstream_disk_free_bytes{job="seqstream", instance="b"}', values: 2000x120}
      - {series: 'seqstream_disk_reserve_bytes{job="seqstream", instance="a"}', values: 1000x120}
      - {series: 'seqstream_disk_reserve_bytes{job="seqstream", instance="b"}', values: 1000x120}
      - {series: 'seqstream_disk_full{job="seqstream", instance="a"}', values: 0x100 1x20}
      - {series: 'seqstream_disk_full{job="seqstream", instance="b"}', values: 0x120}
    alert_rule_test:
      - alertname: SeqstreamDiskFilling
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, instance: a}
            exp_annotations: {summary: a will refuse writes within a day if its disk goes on filling.}
      - alertname: SeqstreamDiskFull
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream, instance: a}
            exp_annotations: {summary: "a refuses writes, since its disk is nearly full."}

  - name: shards, where one node that is cut off does not speak for the cluster
    interval: 1m
    input_series:
      - {series: 'seqstream_shard_has_leader{job="seqstream", instance="a", shard="0"}', values: 0x30}
      - {series: 'seqstream_shard_has_leader{job="seqstream", instance="b", shard="0"}', values: 1x30}
      - {series: 'seqstream_shard_has_leader{job="seqstream", instance="a", shard="1"}', values: 0x30}
      - {series: 'seqstream_shard_has_leader{job="seqstream", instance="b", shard="1"}', values: 0x30}
      - {series: 'seqstream_shard_replicas{job="seqstream", instance="a", shard="0"}', values: 3x30}
      - {series: 'seqstream_shard_replicas{job="seqstream", instance="b", shard="0"}', values: 3x30}
      - {series: 'seqstream_shard_replicas{job="seqstream", instance="b", shard="1"}', values: 3x30}
      - {series: 'seqstream_shard_replicas_available{job="seqstream", instance="a", shard="0"}', values: 0x30}
      - {series: 'seqstream_shard_replicas_available{job="seqstream", instance="b", shard="0"}', values: 3x30}
      - {series: 'seqstream_shard_replicas_available{job="seqstream", instance="b", shard="1"}', values: 1x30}
      - {series: 'seqstream_shard_leader_changes_total{job="seqstream", instance="a", shard="0"}', values: 0+1x30}
      - {series: 'seqstream_shard_leader_changes_total{job="seqstream", instance="a", shard="1"}', values: 0x14 1 2 3x14}
      - {series: 'seqstream_shard_follower_lag_entries{job="seqstream", instance="a", shard="0", peer="2"}', values: 5000x30}
      - {series: 'seqstream_shard_follower_lag_entries{job="seqstream", instance="a", shard="0", peer="3"}', values: 2x14 5000x3 2x12}
    alert_rule_test:
      - alertname: SeqstreamShardWithoutLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream, shard: "1"}
            exp_annotations: {summary: "Shard 1 has no leader, and takes no reads or writes."}
      - alertname: SeqstreamShardsUnderReplicated
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream}
            exp_annotations: {summary: "Shards that lack a replica: 1."}
      - alertname: SeqstreamFrequentElections
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, shard: "0"}
            exp_annotations: {summary: Shard 0 keeps changing its leader.}
      - alertname: SeqstreamFollowerBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, peer: "2"}
            exp_annotations: {summary: Node 2 is 5000 Raft entries behind a leader.}

  - name: requests, where a client's own mistakes are no failure
    interval: 1m
    input_series:
      - {series: 'seqstream_mutations_total{job="seqstream", result="committed"}', values: 0+90x30}
      - {series: 'seqstream_mutations_total{job="seqstream", result="unavailable"}', values: 0+10x30}
      - {series: 'seqstream_mutations_total{job="seqstream-eu", result="exists"}', values: 0+100x30}
      - {series: 'seqstream_mutations_total{job="seqstream-eu", result="unavailable"}', values: 0x30}
      - {series: 'seqstream_mutation_request_seconds_bucket{job="seqstream", le="1.024"}', values: 0+90x30}
      - {series: 'seqstream_mutation_request_seconds_bucket{job="seqstream", le="+Inf"}', values: 0+100x30}
      - {series: 'seqstream_mutation_request_seconds_bucket{job="seqstream-eu", le="0.512"}', values: 0+100x30}
      - {series: 'seqstream_mutation_request_seconds_bucket{job="seqstream-eu", le="+Inf"}', values: 0+100x30}
      - {series: 'seqstream_http_requests_total{job="seqstream", instance="a", code="500"}', values: 0+1x30}
      - {series: 'seqstream_http_requests_total{job="seqstream", instance="b", code="404"}', values: 0+9x30}
    alert_rule_test:
      - alertname: SeqstreamWritesFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream}
            exp_annotations: {summary: The cluster fails 10% of mutations.}
      - alertname: SeqstreamWritesSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream}
            exp_annotations: {summary: One write request in a hundred takes over a second.}
      - alertname: SeqstreamInternalErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, instance: a}
            exp_annotations: {summary: a answers requests with internal errors.}

  - name: groups, of which one changes its coordinator as it falls behind
    interval: 1m
    input_series:
      - {series: 'seqstream_group_lag_records{job="seqstream", instance="a", group="slow", topic="t"}', values: 2000+100x19 stale}
      - {series: 'seqstream_group_lag_records{job="seqstream", instance="b", group="slow", topic="t"}', values: _x20 4000+100x20}
      - {series: 'seqstream_group_lag_records{job="seqstream", instance="a", group="recovering", topic="t"}', values: 90000-100x40}
      - {series: 'seqstream_group_lag_records{job="seqstream", instance="a", group="close", topic="t"}', values: 0+1x40}
      - {series: 'seqstream_group_held_bytes{job="seqstream", group="slow", topic="t", shard="0"}', values: 90x40}
      - {series: 'seqstream_group_hold_limit_bytes{job="seqstream", group="slow", topic="t", shard="0"}', values: 100x40}
      - {series: 'seqstream_group_held_bytes{job="seqstream", group="close", topic="t", shard="0"}', values: 0x40}
      - {series: 'seqstream_group_hold_limit_bytes{job="seqstream", group="close", topic="t", shard="0"}', values: 0x40}
      - {series: 'seqstream_group_lost_in_seconds{job="seqstream", group="slow", topic="t", shard="0"}', values: 3600x40}
      - {series: 'seqstream_group_lost_in_seconds{job="seqstream", group="close", topic="t", shard="0"}', values: 600000x40}
      - {series: 'seqstream_group_lost_in_seconds{job="seqstream", group="lost", topic="t", shard="0"}', values: 0x40}
      - {series: 'seqstream_group_overrun{job="seqstream", group="lost", topic="t", shard="0"}', values: 1x40}
      - {series: 'seqstream_group_overrun{job="seqstream", group="slow", topic="t", shard="0"}', values: 0x40}
    alert_rule_test:
      - alertname: SeqstreamGroupFallingBehind
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning, job: seqstream, group: slow, topic: t}
            exp_annotations: {summary: Group slow is falling behind in t.}
      - alertname: SeqstreamGroupNearHoldLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream, group: slow, topic: t}
            exp_annotations: {summary: t keeps 90% of what it may for group slow.}
      - alertname: SeqstreamGroupAboutToLoseRecords
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream, group: slow, topic: t}
            exp_annotations: {summary: Group slow loses records of t in 1h 0m 0s.}
      - alertname: SeqstreamGroupOverrun
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: seqstream, group: lost, topic: t}
            exp_annotations: {summary: t has trimmed records that group lost had yet to read.}

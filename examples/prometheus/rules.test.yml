# promtool test rules rules.test.yml
rule_files: [recording.rules.yml, alerting.rules.yml]
evaluation_interval: 1m

tests:
  - name: rates are summed over rows and hosts, and peaks are not
    interval: 1m
    input_series:
      - series: counterd_events_total{job="counterd",instance="a",set="s",event="cycles",cgroup="x"}
        values: 0+600x10
      - series: counterd_events_total{job="counterd",instance="a",set="s",event="cycles",cgroup="y"}
        values: 0+1800x10
      - series: counterd_events_total{job="counterd",instance="b",set="s",event="cycles",cgroup="x"}
        values: 0+1200x10
      - series: counterd_events_total{job="counterd",instance="a",set="s",event="instructions"}
        values: 0+4800x10
      - series: counterd_event_peak_rate{job="counterd",instance="a",set="s",event="cycles",cgroup="x"}
        values: 10x7 900 10 10
      - series: counterd_event_peak_rate{job="counterd",instance="a",set="s",event="cycles",cgroup="y"}
        values: 30x10
    promql_expr_test:
      - expr: sum(set_event:counterd_events:rate5m{event="cycles"})
        eval_time: 10m
        exp_samples: [{value: 60}]
      - expr: sum(cgroup_set_event:counterd_events:rate5m{cgroup="x"})
        eval_time: 10m
        exp_samples: [{value: 30}]
      - expr: sum(instance_set_event:counterd_event_peak_rate:max5m)
        eval_time: 10m
        exp_samples: [{value: 900}]
      - expr: sum by (instance) (instance_set:counterd_instructions_per_cycle:ratio_rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{instance="a"}', value: 2}]

  - name: rates and alerts get the names of containers, and rows without any stay
    interval: 1m
    input_series:
      - {series: 'counterd_events_total{instance="a",cgroup="c1"}', values: 0+60x10}
      - {series: 'counterd_events_total{instance="b",cgroup="c1"}', values: 0+120x10}
      - {series: 'counterd_events_total{instance="a",cgroup="ssh"}', values: 0+180x10}
      - {series: 'counterd_events_total{instance="a",cgroup="bare"}', values: 0+240x10}
      - {series: 'counterd_cgroup_info{instance="a",cgroup="c1",container="app",pod="p"}', values: 1x10}
      # Its name comes late, and nothing marks the first series as stale.
      - {series: 'counterd_cgroup_info{instance="b",cgroup="c1",pod="p"}', values: 1x2}
      - {series: 'counterd_cgroup_info{instance="b",cgroup="c1",container="app",pod="p"}', values: _x3 1x7}
      - {series: 'counterd_cgroup_info{instance="a",cgroup="ssh",unit="ssh.service"}', values: 1x10}
      - {series: 'counterd_alert_firing{instance="a",cgroup="c1",set="s",alert="hot"}', values: 1x10}
      - {series: 'counterd_alert_firing{instance="a",cgroup="bare",set="s",alert="hot"}', values: 1x10}
    promql_expr_test:
      - expr: count(instance_cgroup_set_event:counterd_events:rate5m)
        eval_time: 4m
        exp_samples: [{value: 4}]
      - expr: round(instance_cgroup_set_event:counterd_events:rate5m{instance="a"})
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a",cgroup="c1",container="app",pod="p"}', value: 1}
          - {labels: '{instance="a",cgroup="ssh",unit="ssh.service"}', value: 3}
          - {labels: '{instance="a",cgroup="bare"}', value: 4}
      - expr: round(container_set_event:counterd_events:rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{container="app",pod="p"}', value: 3}]
    alert_rule_test:
      - alertname: CounterdAlertFiring
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, cgroup: c1, set: s, alert: hot, container: app, pod: p}
            exp_annotations: {summary: Alert hot of set s is firing for app}
          - exp_labels: {severity: warning, instance: a, cgroup: bare, set: s, alert: hot}
            exp_annotations: {summary: Alert hot of set s is firing}

  - name: a service that has died, but not one that restarts or has never run
    interval: 1m
    input_series:
      - {series: 'counterd_set_targets{instance="a",set="dead"}', values: 1x4 0x5}
      - {series: 'counterd_set_state{instance="a",set="dead",state="counting"}', values: 1x10}
      - {series: 'counterd_set_targets{instance="a",set="restarts"}', values: 1x9 0}
      - {series: 'counterd_set_targets{instance="a",set="never"}', values: 0x10}
      - {series: 'counterd_set_state{instance="a",set="never",state="unmatched"}', values: 1x10}
      - {series: 'counterd_set_unscraped_rows_total{set="churn"}', values: 0x4 9x5}
      - {series: 'counterd_set_unscraped_rows_total{set="calm"}', values: 3x10}
    alert_rule_test:
      - alertname: CounterdTargetsGone
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, set: dead}
            exp_annotations: {summary: Every target of set dead on a has gone}
      - alertname: CounterdRowsUnscraped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, set: churn}
            exp_annotations:
              summary: Set churn dropped ended rows before their last counts were scraped

  - name: a percentile weighs each host by its occurrences
    interval: 1m
    input_series:
      - {series: 'counterd_event_distribution_bucket{instance="a",le="4"}', values: 0+5880x10}
      - {series: 'counterd_event_distribution_bucket{instance="a",le="8"}', values: 0+5880x10}
      - {series: 'counterd_event_distribution_bucket{instance="a",le="+Inf"}', values: 0+5880x10}
      - {series: 'counterd_event_distribution_bucket{instance="b",le="4"}', values: 0x10}
      - {series: 'counterd_event_distribution_bucket{instance="b",le="8"}', values: 0+120x10}
      - {series: 'counterd_event_distribution_bucket{instance="b",le="+Inf"}', values: 0+120x10}
    promql_expr_test:
      - expr: round(set_event:counterd_event_distribution:p99_rate5m)
        eval_time: 10m
        exp_samples: [{value: 6}]

  - name: the daemon's health, on a sick host and a well one
    interval: 1m
    input_series:
      - {series: 'up{job="counterd",instance="a"}', values: 1 0x10}
      - {series: 'up{job="counterd",instance="b"}', values: 1 0 1x9}
      - {series: 'counterd_failed_sets{instance="a"}', values: 1x10}
      - {series: 'counterd_failed_sets{instance="b"}', values: 0x10}
      - {series: 'counterd_set_omitted_rows{instance="a",set="s"}', values: 7x10}
      - {series: 'counterd_set_omitted_rows{instance="b",set="s"}', values: 0x10}
      - {series: 'counterd_failed_reloads_total{instance="a"}', values: 0x4 1x5}
      - {series: 'counterd_failed_reloads_total{instance="b"}', values: 3x10}
    alert_rule_test:
      - alertname: CounterdDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: counterd, instance: a}
            exp_annotations: {summary: counterd on a does not answer}
      - alertname: CounterdSetFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A set on a cannot count; see counterctl list}
      - alertname: CounterdRowsOmitted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, set: s}
            exp_annotations: {summary: Set s leaves out 7 targets; see counterctl list}
      - alertname: CounterdReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: counterd on a refused a config; see counterctl check}

  - name: an event that the machine lacks is no alarm
    interval: 1m
    input_series:
      - {series: 'counterd_event_state{set="s",event="lacking",state="unsupported"}', values: 1x20}
      - {series: 'counterd_event_coverage_ratio{set="s",event="lacking"}', values: 0x20}
      - {series: 'counterd_event_state{set="s",event="secret",state="denied"}', values: 1x20}
      - {series: 'counterd_event_state{set="s",event="starved",state="counting"}', values: 1x20}
      - {series: 'counterd_event_coverage_ratio{set="s",event="starved"}', values: 0.01x20}
      - {series: 'counterd_event_state{set="s",event="shared",state="counting"}', values: 1x20}
      - {series: 'counterd_event_coverage_ratio{set="s",event="shared"}', values: 0.5x20}
    alert_rule_test:
      - alertname: CounterdEventNotCounted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, set: s, event: secret, state: denied}
            exp_annotations: {summary: "secret in set s: denied"}
      - alertname: CounterdLowCoverage
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, set: s, event: starved}
            exp_annotations: {summary: starved in set s is measured under a tenth of the time}

  - name: a target that matches nothing
    interval: 1m
    input_series:
      - {series: 'counterd_set_state{set="s",state="unmatched"}', values: 1x20}
    alert_rule_test:
      - alertname: CounterdSetUnmatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, set: s, state: unmatched}
            exp_annotations: {summary: The target of set s matches nothing; see counterctl list}

  - name: a burst, but not a steady high rate
    interval: 1m
    input_series:
      - {series: 'counterd_events_total{set="bursty",event="page-faults"}', values: 0+6000x10}
      - {series: 'counterd_event_peak_rate{set="bursty",event="page-faults"}', values: 100x9 400000}
      - {series: 'counterd_events_total{set="busy",event="page-faults"}', values: 0+18000000x10}
      - {series: 'counterd_event_peak_rate{set="busy",event="page-faults"}', values: 400000x10}
      - {series: 'counterd_events_total{set="new",event="page-faults"}', values: _x9 0 0}
      - {series: 'counterd_event_peak_rate{set="new",event="page-faults"}', values: _x9 400000x1}
      - {series: 'counterd_alert_firing{set="busy",alert="storm"}', values: 1x10}
    alert_rule_test:
      - {alertname: CounterdPageFaultBurst, eval_time: 9m}
      - alertname: CounterdPageFaultBurst
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, set: bursty, event: page-faults}
            exp_annotations: {summary: Page faults in set bursty burst to 400k a second}
      - alertname: CounterdAlertFiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, set: busy, alert: storm}
            exp_annotations: {summary: Alert storm of set busy is firing}

groups:
  - name: counterd.alerting
    rules:
      - alert: CounterdDown
        expr: up{job="counterd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "counterd on {{ $labels.instance }} does not answer"

      - alert: CounterdSetFailed
        expr: counterd_failed_sets > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A set on {{ $labels.instance }} cannot count; see counterctl list"

      # "unsupported" is left out: it is the normal state of hardware events in a virtual machine.
      - alert: CounterdEventNotCounted
        expr: counterd_event_state{state=~"denied|failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.event }} in set {{ $labels.set }}: {{ $labels.state }}"

      - alert: CounterdLowCoverage
        expr: |
          avg by (job, instance, set, event) (avg_over_time(counterd_event_coverage_ratio[5m])) < 0.1
          and on (job, instance, set, event) counterd_event_state{state="counting"}
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.event }} in set {{ $labels.set }} is measured under a tenth of the time"

      - alert: CounterdSetUnmatched
        expr: counterd_set_state{state="unmatched"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The target of set {{ $labels.set }} matches nothing; see counterctl list"

      # Such as a service that has died. Leave out a set whose targets are jobs that come and go.
      - alert: CounterdTargetsGone
        expr: |
          counterd_set_targets == 0
          unless on (job, instance, set) counterd_set_state{state!="counting"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Every target of set {{ $labels.set }} on {{ $labels.instance }} has gone"

      - alert: CounterdRowsUnscraped
        expr: increase(counterd_set_unscraped_rows_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Set {{ $labels.set }} dropped ended rows before their last counts were scraped"

      - alert: CounterdRowsOmitted
        expr: counterd_set_omitted_rows > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Set {{ $labels.set }} leaves out {{ $value }} targets; see counterctl list"

      - alert: CounterdReloadRefused
        expr: increase(counterd_failed_reloads_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "counterd on {{ $labels.instance }} refused a config; see counterctl check"

      - alert: CounterdAlertFiring
        expr: |
          counterd_alert_firing
            * on (job, instance, cgroup) group_left (unit, container, container_id, pod, namespace)
            topk by (job, instance, cgroup) (1, counterd_cgroup_info)
          or on (job, instance, cgroup) counterd_alert_firing
        labels: {severity: warning}
        annotations:
          summary: >-
            Alert {{ $labels.alert }} of set {{ $labels.set }} is firing
            {{- with or $labels.container $labels.pod $labels.unit }} for {{ . }}{{ end }}

      # What a scrape alone cannot see: one tick far above the average around it. A row that is new
      # has a rate of 0 for a scrape or two.
      - alert: CounterdPageFaultBurst
        expr: |
          counterd_event_peak_rate{event="page-faults"} > 100000
          and counterd_event_peak_rate > 100 * (rate(counterd_events_total[5m]) > 0)
        labels: {severity: info}
        annotations:
          summary: "Page faults in set {{ $labels.set }} burst to {{ $value | humanize }} a second"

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
          unless on (job, instance, set) counterd_set_state{state="unmatched"}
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
        expr: counterd_alert_firing == 1
        labels: {severity: warning}
        annotations:
          summary: "Alert {{ $labels.alert }} of set {{ $labels.set }} is firing"

      # What a scrape alone cannot see: one tick far above the average around it.
      - alert: CounterdPageFaultBurst
        expr: |
          counterd_event_peak_rate{event="page-faults"} > 100000
          and counterd_event_peak_rate > 100 * rate(counterd_events_total[5m])
        labels: {severity: info}
        annotations:
          summary: "Page faults in set {{ $labels.set }} burst to {{ $value | humanize }} a second"

# Each alert stands for one thing that a replay could get wrong.
groups:
  - name: alerts
    interval: 30s
    labels: {team: serving}
    rules:
      - {alert: Held, expr: queue > 5, for: 2m, labels: {severity: page}}
      - {alert: Kept, expr: queue > 9, for: 30s, keep_firing_for: 3m}
      - {alert: Down, expr: up == 0, for: 30s}
      - {alert: Flagged, expr: flag}
      - {alert: Absent, expr: 'absent(queue{instance="gpu1"})'}
      - {alert: Unlisted, expr: count(up) < 3}
      - {alert: Recorded, expr: job:requests:rate2m > 16, for: 1m}
      - {alert: LongRange, expr: 'job:requests:rate2m > avg_over_time(job:requests:rate2m[90m] offset 5m)'}
      - {alert: Subquery, expr: 'min_over_time(sum(queue)[3m:]) > 12'}
      - {alert: Future, expr: 'queue offset -2m > 8'}
      - {alert: Pinned, expr: 'queue @ end() > 8'}
      - {alert: Late, expr: late:queue > 8}
      - {alert: TwoWriters, expr: 'sum(level:queue) > 20'}
      - {alert: Nameless, expr: 'count({__name__=~"flag|job:.*"}) > 2'}
      - alert: Templated
        expr: queue > 7
        labels: {host: '{{ $labels.instance | toUpper }}', size: '{{ if gt $value 9.0 }}large{{ else }}small{{ end }}'}
      - {alert: Storm, expr: 'count(ALERTS{alertname="Held", alertstate="firing"}) > 1'}
      - {alert: SometimesFails, expr: 'queue > 7 and on (job) (sum by (job) (queue) * on (job) flag)'}
  - name: records
    rules:
      - {record: instance:requests:rate2m, expr: 'rate(requests_total[2m])'}
      - {record: job:requests:rate2m, expr: 'sum by (job) (instance:requests:rate2m)'}
      - {record: level:queue, expr: queue > 5, labels: {level: high}}
      - {record: level:queue, expr: queue <= 5, labels: {level: low}}
      - {record: unread, expr: never_asked_for}
  - name: in-order
    interval: 45s
    rules:
      - {alert: ReadsPrevious, expr: next:queue > 7}
      - {record: next:queue, expr: max(queue)}
      - {record: streak, expr: '(streak + 1 or vector(1)) and on () min(queue) < 5'}
      - {alert: ReadsItself, expr: streak > 3}
      - record: smooth
        expr: |-
          (max_over_time(smooth[2m]) + quantile_over_time(0.5, queue[1m])) / 2
            or sum by (job, instance) (last_over_time(queue[20s]))and(sum by (job, instance) (rate(requests_total[1m])) > 2)
      - {alert: ReadsItselfAndRanges, expr: smooth > 6}
  - name: late
    query_offset: 1m
    rules:
      - {record: late:queue, expr: queue}
  - name: delayed
    query_offset: 45s
    rules:
      - {alert: Delayed, expr: queue > 5, for: 1m}
  - name: limited
    limit: 1
    rules:
      - {record: limited:queue, expr: queue > 5}
      - {alert: Limited, expr: count(limited:queue)}

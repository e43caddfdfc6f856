# Alerts for the daemons' "monitor" ports. HlodDown assumes that they are scraped as the job "hlod".
groups:
  - name: hlod
    rules:
      - alert: HlodDown
        expr: up{job="hlod"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: HlodPoolDown
        expr: avg(hlod_pool_up) < 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most hosts cannot use the pool, and each compiles for itself. Run hloc doctor on one.

      - alert: HlodPoolFallbacks
        expr: >-
          sum(rate(hlod_pool_fallbacks_total[10m]))
          > 0.1 * sum(rate(hlod_forwarded_total[10m]) + rate(hlod_pool_fallbacks_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the misses are compiled on the hosts. Their logs say why.

      - alert: HlodQueueIsLong
        expr: hlod_queued_jobs > 4 * hlod_workers
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} jobs waiting. Add workers or members."

      - alert: HlodWorkersCrash
        expr: increase(hlod_worker_crashes_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers crash on {{ $labels.instance }}. The modules are in its cache's crashes/."

      - alert: HlodCacheDown
        expr: hlod_cache_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its cache. Run hloc doctor there."

      - alert: HlodRemoteCacheDown
        expr: hlod_remote_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its remote cache. Run hloc doctor there."

      - alert: HlodCertificateExpires
        expr: min(hlod_certificate_seconds_left) < 7 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A certificate expires within a week. hlod_certificate_seconds_left shows whose.

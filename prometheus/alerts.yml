# Alert rules for the figures of `cubinctl metrics`. docs/cluster.md says how to use them.
groups:
  - name: cubind
    rules:
      - alert: CubindDown
        expr: cubind_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer."
      - alert: CubindRemoteDown
        expr: cubind_remote_configured == 1 and cubind_remote_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the remote, or cannot upload to it."
      - alert: CubindEntriesRefused
        expr: increase(cubind_remote_refused_total[15m]) + increase(cubind_bundle_refused_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} meets entries that are damaged or not trusted."
      - alert: CubindToolkitMissing
        expr: increase(cubind_toolkit_missing_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} use a toolkit that the daemon lacks."
      - alert: CubindStoreFailing
        expr: cubind_store_open == 0 or increase(cubind_store_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read or write its store."

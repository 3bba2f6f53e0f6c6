# Prometheus rules for a manager that serves /metrics. docs/monitoring.md says what to do about each alert.
groups:
  - name: ironherd
    rules:
      - alert: IronherdNoLeader
        expr: absent(ironherd_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Ironherd manager leads, so no Machine is created, repaired or deleted.
      - alert: IronherdClusterUnavailable
        expr: ironherd_condition{kind="Cluster", type="Available", status!="True"} == 1
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.name }} is not available.
      - alert: IronherdReplicasNotReady
        expr: ironherd_replicas_ready < ironherd_replicas_desired
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has too few ready Machines."
      - alert: IronherdRolloutStuck
        expr: >-
          ironherd_replicas_up_to_date < ironherd_replicas_desired
          and changes(ironherd_replicas_up_to_date[1h]) == 0
          unless on (namespace, kind, name) ironherd_paused
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The rollout of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} does not advance.
      - alert: IronherdPausedTooLong
        expr: ironherd_paused{kind="Cluster"} == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.namespace }}/{{ $labels.name }} is paused, so it is neither scaled nor repaired.
      - alert: IronherdMachineStuck
        expr: ironherd_machine_phase_seconds{phase!="Running"} > 3600
        labels: { severity: warning }
        annotations:
          summary: A Machine of {{ $labels.namespace }}/{{ $labels.cluster }} has been {{ $labels.phase }} for an hour.
      - alert: IronherdCertificatesExpiring
        expr: ironherd_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: { severity: warning }
        annotations:
          summary: The certificates of Machine {{ $labels.namespace }}/{{ $labels.machine }} expire within 30 days.
      - alert: IronherdCloudCallsFailing
        expr: >-
          sum by (provider) (rate(ironherd_cloud_calls_total{result="error"}[10m]))
          / sum by (provider) (rate(ironherd_cloud_calls_total[10m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a quarter of the requests to {{ $labels.provider }} fail.
      - alert: IronherdCloudThrottling
        expr: sum by (provider) (rate(ironherd_cloud_calls_total{result="throttled"}[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} keeps throttling the manager."
      - alert: IronherdQueueBacklog
        expr: ironherd_queue_depth > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The controller {{ $labels.controller }} does not keep up.

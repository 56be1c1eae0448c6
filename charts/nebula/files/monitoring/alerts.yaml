# A Prometheus rule file. docs/observability.md says what to do about each alert.
groups:
  - name: nebula
    rules:
      - alert: NebulaNoLeader
        expr: absent(nebula_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Nebula leads, or none can be scraped. Without a leader no instance is launched or ended.

      - alert: NebulaInstanceNotEnding
        expr: max by (provider) (nebula_oldest_terminating_claim_seconds) > 1800
        labels: {severity: critical}
        annotations:
          summary: An instance on {{ $labels.provider }} has been on its way out for over 30 minutes, and may be billing.

      - alert: NebulaAccountDisconnected
        expr: max by (provider) (nebula_claims_disconnected) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Nebula cannot open the {{ $labels.provider }} account of {{ $value }} instances, so it cannot end them.

      - alert: NebulaOrphansFound
        # A new manager sweeps before it is first scraped, which increase would miss.
        expr: |
          sum by (provider) (increase(nebula_orphans_total[30m])) > 0
          or sum by (provider) (nebula_orphans_total unless nebula_orphans_total offset 30m) > 0
        labels: {severity: warning}
        annotations:
          summary: The sweep found an instance on {{ $labels.provider }} that no NodeClaim wants.

      - alert: NebulaSweepsFailing
        # Not a ratio: one account of a provider may fail while the others succeed.
        expr: sum by (provider) (increase(nebula_sweeps_total{result="Error"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nebula cannot search all of {{ $labels.provider }} for orphans, or cannot end them.

      - alert: NebulaLaunchesFailing
        # An invalid request is one Pod's own problem, and refusals beside successes are only failover.
        expr: |
          sum by (provider) (increase(nebula_launches_total{result!~"Held|InvalidRequest"}[15m])) > 0
          unless sum by (provider) (increase(nebula_launches_total{result="Held"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Every launch on {{ $labels.provider }} has been refused for 30 minutes.

      - alert: NebulaProviderCallsFailing
        expr: |
          sum by (provider, method) (rate(nebula_provider_calls_total{result=~"Error|Credentials|Unreachable"}[10m]))
          / sum by (provider, method) (rate(nebula_provider_calls_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most {{ $labels.method }} calls to {{ $labels.provider }} fail.

      - alert: NebulaPodsLost
        expr: sum by (provider, reason) (increase(nebula_pod_failures_total{reason=~"InstanceLost|InstanceRestarted|AgentLost|BindTimeout"}[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: Several Pods on {{ $labels.provider }} failed with {{ $labels.reason }} within 30 minutes.

      - alert: NebulaCertificateExpiring
        # Lives range from hours to years, and the latest renewal is due with a tenth left.
        expr: |
          nebula_certificate_expiry_timestamp_seconds - time()
          < 0.05 * (nebula_certificate_expiry_timestamp_seconds - nebula_certificate_start_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.instance }} is nearly or fully expired, and has not been renewed.

      - alert: NebulaBudgetRunningOut
        expr: max by (kind, name) (nebula_budget_spent_dollars / (nebula_budget_dollars > 0)) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has spent {{ $value | humanizePercentage }} of its budget."

# For `promtool test rules`. rules.yaml is the spec of the rendered PrometheusRule, less its links.
# In each case, the series that get no alert are as near to one as a healthy install comes.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'nebula_leader{instance="a"}', values: 1x10 0x30}
      - {series: 'nebula_leader{instance="b"}', values: 0x12 1x7 stale}
    alert_rule_test:
      - {alertname: NebulaNoLeader, eval_time: 12m}
      - {alertname: NebulaNoLeader, eval_time: 20m}
      - alertname: NebulaNoLeader
        eval_time: 27m
        exp_alerts: &noLeader
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of Nebula leads, or none can be scraped. Without a leader no instance is launched or ended."}
      - {alertname: NebulaNoLeader, eval_time: 60m, exp_alerts: *noLeader}

  - interval: 1m
    input_series:
      - {series: 'nebula_oldest_terminating_claim_seconds{provider="aws"}', values: 0+60x40}
      - {series: 'nebula_oldest_terminating_claim_seconds{provider="modal"}', values: 600x40}
    alert_rule_test:
      - {alertname: NebulaInstanceNotEnding, eval_time: 30m}
      - alertname: NebulaInstanceNotEnding
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical, provider: aws}
            exp_annotations: {summary: "An instance on aws has been on its way out for over 30 minutes, and may be billing."}

  - interval: 1m
    input_series:
      - {series: 'nebula_claims_disconnected{provider="aws"}', values: 3x20}
      - {series: 'nebula_claims_disconnected{provider="modal"}', values: 0x14 9x5}
    alert_rule_test:
      - alertname: NebulaAccountDisconnected
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, provider: aws}
            exp_annotations: {summary: "Nebula cannot open the aws account of 3 instances, so it cannot end them."}

  - interval: 1m
    input_series:
      - {series: 'nebula_orphans_total{provider="aws"}', values: 0x5 1x60}
      - {series: 'nebula_orphans_total{provider="modal"}', values: 4x5 0x60} # a restart
      - {series: 'nebula_orphans_total{provider="kubernetes"}', values: _x45 2x20}
    alert_rule_test:
      - alertname: NebulaOrphansFound
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, provider: aws}
            exp_annotations: {summary: The sweep found an instance on aws that no NodeClaim wants.}
      - {alertname: NebulaOrphansFound, eval_time: 40m}
      - alertname: NebulaOrphansFound
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, provider: kubernetes}
            exp_annotations: {summary: The sweep found an instance on kubernetes that no NodeClaim wants.}

  - interval: 1m
    input_series:
      - {series: 'nebula_sweeps_total{provider="kubernetes", result="Error"}', values: 0+1x40}
      - {series: 'nebula_sweeps_total{provider="kubernetes", result="Success"}', values: 0+5x40}
      - {series: 'nebula_sweeps_total{provider="aws", result="Error"}', values: 0+2x10 20x30}
      - {series: 'nebula_sweeps_total{provider="aws", result="Success"}', values: 0+1x40}
    alert_rule_test:
      - alertname: NebulaSweepsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, provider: kubernetes}
            exp_annotations: {summary: "Nebula cannot search all of kubernetes for orphans, or cannot end them."}

  - interval: 1m
    input_series:
      - {series: 'nebula_launches_total{provider="aws", result="Quota"}', values: 0+2x40}
      - {series: 'nebula_launches_total{provider="aws", result="Held"}', values: 7x40}
      - {series: 'nebula_launches_total{provider="modal", result="NoCapacity"}', values: 0+9x40}
      - {series: 'nebula_launches_total{provider="modal", result="Held"}', values: 0+1x40}
      - {series: 'nebula_launches_total{provider="kubernetes", result="InvalidRequest"}', values: 0+2x40}
    alert_rule_test:
      - alertname: NebulaLaunchesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, provider: aws}
            exp_annotations: {summary: Every launch on aws has been refused for 30 minutes.}

  - interval: 1m
    input_series:
      - {series: 'nebula_provider_calls_total{provider="aws", method="Terminate", result="Credentials"}', values: 0+2x20}
      - {series: 'nebula_provider_calls_total{provider="aws", method="Status", result="Error"}', values: 0+2x20}
      - {series: 'nebula_provider_calls_total{provider="aws", method="Status", result="Success"}', values: 0+90x20}
      - {series: 'nebula_provider_calls_total{provider="aws", method="Start", result="Throttled"}', values: 0+9x20}
      - {series: 'nebula_provider_calls_total{provider="aws", method="Stop", result="Error"}', values: 0x20}
    alert_rule_test:
      - alertname: NebulaProviderCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, provider: aws, method: Terminate}
            exp_annotations: {summary: Most Terminate calls to aws fail.}

  - interval: 1m
    input_series:
      - {series: 'nebula_pod_failures_total{provider="modal", reason="InstanceLost"}', values: 0x30 3x10}
      - {series: 'nebula_pod_failures_total{provider="aws", reason="InstanceLost"}', values: 0x30 2x10}
      - {series: 'nebula_pod_failures_total{provider="aws", reason="SpotInterruption"}', values: 0+1x40}
      - {series: 'nebula_pod_failures_total{provider="aws", reason="ContainerFailed"}', values: 0+9x40}
    alert_rule_test:
      - alertname: NebulaPodsLost
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, provider: modal, reason: InstanceLost}
            exp_annotations: {summary: Several Pods on modal failed with InstanceLost within 30 minutes.}

  # The test begins at time 0. Of a year, the webhook's has 10 days left; of 45 days, the kubelet API's has 4.
  - interval: 1m
    input_series:
      - {series: 'nebula_certificate_start_timestamp_seconds{instance="a", certificate="webhook"}', values: -30672000x10}
      - {series: 'nebula_certificate_expiry_timestamp_seconds{instance="a", certificate="webhook"}', values: 864000x10}
      - {series: 'nebula_certificate_start_timestamp_seconds{instance="a", certificate="kubelet"}', values: -3542400x10}
      - {series: 'nebula_certificate_expiry_timestamp_seconds{instance="a", certificate="kubelet"}', values: 345600x10}
    alert_rule_test:
      - alertname: NebulaCertificateExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, certificate: webhook}
            exp_annotations: {summary: "The webhook certificate of a is nearly or fully expired, and has not been renewed."}

  - interval: 1m
    input_series:
      - {series: 'nebula_budget_dollars{kind="Queue", name="research"}', values: 200x10}
      - {series: 'nebula_budget_spent_dollars{kind="Queue", name="research"}', values: 170+5x10}
      - {series: 'nebula_budget_dollars{kind="NodePool", name="frozen"}', values: 0x10}
      - {series: 'nebula_budget_spent_dollars{kind="NodePool", name="frozen"}', values: 5x10}
    alert_rule_test:
      - {alertname: NebulaBudgetRunningOut, eval_time: 1m}
      - alertname: NebulaBudgetRunningOut
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Queue, name: research}
            exp_annotations: {summary: Queue research has spent 95% of its budget.}

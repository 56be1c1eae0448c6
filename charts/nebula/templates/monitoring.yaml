{{- /* The labels of one of these objects, after a check that the cluster has its kind. Takes root, key and kind. */ -}}
{{- define "nebula.monitoringLabels" -}}
{{- $has := .root.Capabilities.APIVersions }}
{{- /* Only a real cluster lists kinds, so `helm template` is not refused. */}}
{{- if and .kind ($has.Has "apps/v1/Deployment") (not ($has.Has (print "monitoring.coreos.com/v1/" .kind))) }}
{{- fail (printf "metrics.%s.enabled is true, but the cluster has no kind %s: install the Prometheus Operator first, or set it to false" .key .kind) }}
{{- end }}
{{- $own := include "nebula.labels" .root | fromYaml }}
{{- include "nebula.stringMap" (merge $own ((get .root.Values.metrics .key).labels | default dict)) }}
{{- end }}

{{- $metrics := .Values.metrics | default dict }}
{{- if ($metrics.serviceMonitor).enabled }}
{{- if not (include "nebula.metricsPort" .) }}
{{- fail "metrics.serviceMonitor.enabled needs the secure metrics: set metrics.enabled=true, and serve nothing else on metrics.port" }}
{{- end }}
---
# The scraper cannot verify the manager, so it sends a token that has no other role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nebula-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: nebula-metrics-reader
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: nebula-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nebula-service-monitor
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nebula-metrics-reader
subjects:
  - kind: ServiceAccount
    name: nebula-metrics-reader
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nebula
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.monitoringLabels" (dict "root" . "key" "serviceMonitor" "kind" "ServiceMonitor") | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nebula
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      scheme: https
      {{- with $metrics.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      # The cost metrics' namespace is the tenant's.
      honorLabels: true
      tlsConfig:
        insecureSkipVerify: true
      authorization:
        credentials:
          name: nebula-metrics-reader
          key: token
{{- end }}

{{- if ($metrics.prometheusRule).enabled }}
{{- $file := .Files.Get "files/monitoring/alerts.yaml" | fromYaml }}
{{- $group := first $file.groups }}
{{- $disabled := $metrics.prometheusRule.disabled | default list }}
{{- $unknown := $disabled }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $disabled) }}
{{- $_ := set .annotations "runbook_url" (print $.Chart.Home "/blob/main/docs/observability.md#alerts") }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "metrics.prometheusRule.disabled has %s, which is none of the chart's alerts" (first .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nebula
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.monitoringLabels" (dict "root" . "key" "prometheusRule" "kind" "PrometheusRule") | nindent 4 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}

{{- if ($metrics.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nebula-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels := include "nebula.monitoringLabels" (dict "root" . "key" "dashboard") | fromYaml }}
    {{- merge $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  nebula.json: |
    {{- .Files.Get "files/monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}

{{- /* A role and its binding for the InstanceGroup controller. Takes root, name, rules and, for a Role, namespace. */ -}}
{{- define "nebula.groupRole" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "nebula.labels" $.root | nindent 4 }}
{{- if $suffix }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $.name }}
subjects:
  - kind: ServiceAccount
    name: nebula-instance-groups
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules:
  {{- toYaml $.rules | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- $groups := .Values.instanceGroups | default dict -}}
{{- if eq (include "nebula.string" $groups.enabled) "true" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nebula-instance-groups
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
  {{- with ($groups.serviceAccount).annotations }}
  annotations:
    {{- include "nebula.stringMap" . | nindent 4 }}
  {{- end }}
{{- $rules := .Files.Get "files/rbac/instance-groups.yaml" | fromYaml }}
{{- include "nebula.groupRole" (dict "root" . "name" "nebula-instance-groups" "rules" $rules.cluster) }}
{{- include "nebula.groupRole" (dict "root" . "name" "nebula-instance-groups" "rules" $rules.release "namespace" .Release.Namespace) }}
{{- include "nebula.groupRole" (dict "root" . "name" "nebula-instance-groups-aws-auth" "rules" $rules.kubeSystem "namespace" "kube-system") }}
{{- $strategies := list }}
{{- range $groups.strategyResources }}
{{- $name := splitn "." 2 . }}
{{- $strategies = append $strategies (dict "apiGroups" (list $name._1) "resources" (list $name._0) "verbs" (list "get" "list" "create" "delete")) }}
{{- end }}
{{- if $strategies }}
{{- range uniq ($groups.namespaces | default list) }}
{{- include "nebula.groupRole" (dict "root" $ "name" "nebula-instance-groups-strategies" "rules" $strategies "namespace" (toString .)) }}
{{- end }}
{{- end }}
{{- end }}

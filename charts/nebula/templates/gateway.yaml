{{- $gateway := .Values.gateway | default dict -}}
{{- if ne (include "nebula.string" $gateway.enabled) "false" -}}
{{- $selector := dict "app.kubernetes.io/name" "nebula" "control-plane" "gateway" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nebula-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
    control-plane: gateway
spec:
  replicas: {{ include "nebula.string" $gateway.replicaCount | default 2 }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      # All at once, so that an upgrade moves each Pod's traffic as seldom as it can.
      maxSurge: 100%
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (include "nebula.podLabels" . | fromYaml) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "nebula.stringMap" . | nindent 8 }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ include "nebula.string" $gateway.drainSeconds | default 300 }}
      containers:
        - name: gateway
          args:
            - gateway
            - --release-name={{ .Release.Name }}
            {{- with .Values.logLevel }}
            - --zap-log-level={{ . }}
            {{- end }}
          env:
            {{- include "nebula.fieldEnv" (dict "name" "POD_NAMESPACE" "path" "metadata.namespace") | nindent 12 }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: health
              containerPort: 8081
              protocol: TCP
          {{- include "nebula.readinessProbe" . | nindent 10 }}
          {{- include "nebula.livenessProbe" . | nindent 10 }}
          {{- include "nebula.volumeMounts" . | nindent 10 }}
          {{- include "nebula.container" (dict "Chart" .Chart "Values" (dict "image" .Values.image "resources" $gateway.resources)) | nindent 10 }}
      {{- include "nebula.volumes" . | nindent 6 }}
      {{- /* It has the manager's service account, because that is the name which a cloud's role trusts. */}}
      {{- include "nebula.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
{{- if (.Values.podDisruptionBudget).enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nebula-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}

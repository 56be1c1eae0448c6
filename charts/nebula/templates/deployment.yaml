apiVersion: apps/v1
kind: Deployment
metadata:
  name: nebula-controller-manager
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
    control-plane: controller-manager
spec:
  replicas: {{ include "nebula.string" .Values.replicaCount | default 2 }}
  selector:
    matchLabels:
      {{- include "nebula.selectorLabels" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        {{- include "nebula.podLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "nebula.stringMap" . | nindent 8 }}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: 45
      containers:
        - name: manager
          args:
            - --release-name={{ .Release.Name }}
            - --leader-elect
            {{- $flags := dict
              "kubelet-auth" (.Values.kubelet).auth
              "kubelet-certificate-signer" (include "nebula.kubeletSigner" .)
              "kubelet-certificate-self-approve" (include "nebula.kubeletSelfApproves" .)
              "forward-service-account-tokens" .Values.forwardServiceAccountTokens
              "bind-timeout" (include "nebula.duration" (dict "name" "timeouts.bind" "value" (.Values.timeouts).bind))
              "start-timeout" (include "nebula.duration" (dict "name" "timeouts.start" "value" (.Values.timeouts).start))
              "sweep-interval" (include "nebula.duration" (dict "name" "sweepInterval" "value" .Values.sweepInterval))
              "cluster-domain" .Values.clusterDomain
              "zap-log-level" .Values.logLevel
            }}
            {{- range $flag, $value := $flags }}
            {{- with include "nebula.string" $value }}
            - --{{ $flag }}={{ . }}
            {{- end }}
            {{- end }}
            {{- with include "nebula.metricsPort" . }}
            - --metrics-secure-bind-address=:{{ . }}
            {{- end }}
            {{- with .Values.expose }}
            {{- $expose := dict "domain" .domain "tls" .tls "ingress-class" .ingressClassName "disabled" (eq (toString .enabled) "false") }}
            {{- if (.gateway).name }}
            {{- $_ := set $expose "gateway-name" .gateway.name }}
            {{- $_ := set $expose "gateway-namespace" (.gateway.namespace | default $.Release.Namespace) }}
            {{- $_ := set $expose "gateway-section" .gateway.sectionName }}
            {{- end }}
            {{- range $flag, $value := $expose }}
            {{- if $value }}
            - {{ printf "--expose-%s=%v" $flag $value | toJson }}
            {{- end }}
            {{- end }}
            {{- range $key, $value := include "nebula.stringMap" .annotations | fromYaml }}
            {{- /* The kubelet would expand $(NAME) in an argument. */}}
            - {{ printf "--expose-annotation=%s=%s" $key $value | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- include "nebula.fieldEnv" (dict "name" "POD_NAMESPACE" "path" "metadata.namespace") | nindent 12 }}
            {{- include "nebula.fieldEnv" (dict "name" "POD_NAME" "path" "metadata.name") | nindent 12 }}
            {{- include "nebula.fieldEnv" (dict "name" "POD_IP" "path" "status.podIP") | nindent 12 }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ ((.Values.providers).modal).existingSecret | default "nebula-modal-credentials" | quote }}
                optional: true
            - secretRef:
                name: {{ ((.Values.providers).aws).existingSecret | default "nebula-aws-credentials" | quote }}
                optional: true
          ports:
            - name: webhook
              containerPort: 9443
              protocol: TCP
            - name: kubelet
              containerPort: 10260
              protocol: TCP
            - name: health
              containerPort: 8081
              protocol: TCP
            {{- with include "nebula.metricsPort" . }}
            - name: metrics
              containerPort: {{ . }}
              protocol: TCP
            {{- end }}
          {{- include "nebula.readinessProbe" . | nindent 10 }}
          {{- include "nebula.livenessProbe" . | nindent 10 }}
          lifecycle:
            # Keeps serving admission until the Service has stopped routing here and callers have hung up.
            preStop:
              sleep:
                seconds: 5
          {{- include "nebula.volumeMounts" . | nindent 10 }}
          {{- include "nebula.container" . | nindent 10 }}
      {{- include "nebula.volumes" . | nindent 6 }}
      {{- include "nebula.pod" . | nindent 6 }}
      {{- if .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- include "nebula.topologySpread" . | nindent 8 }}
      {{- end }}

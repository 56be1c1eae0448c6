{{- $groups := .Values.instanceGroups | default dict -}}
{{- if eq (include "nebula.string" $groups.enabled) "true" -}}
{{- $selector := dict "app.kubernetes.io/name" "nebula" "control-plane" "instance-groups" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nebula-instance-groups
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
    control-plane: instance-groups
spec:
  # It serves nothing, and resumes from what is saved, so one is enough.
  replicas: 1
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (include "nebula.podLabels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        {{- /* EKS gives a Pod its role only when the Pod is created. */}}
        {{- $own := dict "checksum/service-account" (toJson ($groups.serviceAccount).annotations | sha256sum) }}
        {{- include "nebula.stringMap" (merge $own (.Values.podAnnotations | default dict)) | nindent 8 }}
    spec:
      containers:
        - name: controller
          args:
            - instance-groups
            - --leader-elect
            - --release-name={{ .Release.Name }}
            - --namespaces={{ join "," ($groups.namespaces | default list) }}
            - --strategy-resources={{ join "," ($groups.strategyResources | default list) }}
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
          readinessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 2
            timeoutSeconds: 3
          {{- include "nebula.livenessProbe" . | nindent 10 }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "nebula.container" (dict "Chart" .Chart "Values" (dict "image" .Values.image "resources" $groups.resources)) | nindent 10 }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "nebula.pod" (dict "Values" .Values "serviceAccount" "nebula-instance-groups") | nindent 6 }}

{{- $aws := $groups.aws | default dict -}}
{{- include "nebula.cloudSecrets" (dict "root" . "provider" "instance-groups" "path" "instanceGroups.aws" "values" $aws "settings" (dict "regions" ($aws.region | default ""))
  "id" "accessKeyID" "idKey" "AWS_ACCESS_KEY_ID" "secret" "secretAccessKey" "secretKey" "AWS_SECRET_ACCESS_KEY") -}}
{{- end }}

{{/* What every Pod of the chart has in common: it runs our image, on a real node, under restricted Pod Security. */}}
{{- define "nebula.pod" -}}
serviceAccountName: {{ get . "serviceAccount" | default "nebula-controller-manager" }}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
affinity:
  {{- include "nebula.affinity" . | nindent 2 }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- include "nebula.stringMap" . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "nebula.container" -}}
image: {{ include "nebula.image" . | quote }}
{{- with (.Values.image).pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

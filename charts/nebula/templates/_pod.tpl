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

{{/* Takes name and path. */}}
{{- define "nebula.fieldEnv" -}}
- name: {{ .name }}
  valueFrom:
    fieldRef:
      apiVersion: v1
      fieldPath: {{ .path }}
{{- end -}}

{{/* Every second between two probes is a second of `helm install --wait`. */}}
{{- define "nebula.readinessProbe" -}}
readinessProbe:
  httpGet:
    path: /readyz
    port: health
  periodSeconds: 1
  timeoutSeconds: 3
  failureThreshold: 5
{{- end -}}

{{- define "nebula.livenessProbe" -}}
livenessProbe:
  httpGet:
    path: /healthz
    port: health
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end -}}

{{/* The token is what IRSA would mount. It lets a kept role work after an upgrade that dropped the annotation. */}}
{{- define "nebula.volumes" -}}
volumes:
  - name: nebula-aws-token
    projected:
      sources:
        - serviceAccountToken:
            audience: sts.amazonaws.com
            expirationSeconds: 3600
            path: token
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "nebula.volumeMounts" -}}
volumeMounts:
  - name: nebula-aws-token
    mountPath: /var/run/secrets/nebula/aws
    readOnly: true
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- with include "nebula.metricsPort" . }}
apiVersion: v1
kind: Service
metadata:
  name: nebula-metrics
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" $ | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  # Each replica is scraped by itself, since only the leader has the controllers' metrics.
  clusterIP: None
  selector:
    {{- include "nebula.selectorLabels" $ | nindent 4 }}
  ports:
    - name: metrics
      port: {{ . }}
      targetPort: metrics
      protocol: TCP
      appProtocol: https
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nebula-metrics-reader
  labels:
    {{- include "nebula.labels" $ | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}

{{/*
Names are fixed, whatever the release is called: virtual nodes are cluster-wide, so a cluster has one install.
Templates tolerate any missing value, because `helm upgrade --reuse-values` brings no new defaults.
*/}}

{{/* A Deployment's selector is immutable, so these two never change. */}}
{{- define "nebula.selectorLabels" -}}
app.kubernetes.io/name: nebula
control-plane: controller-manager
{{- end -}}

{{- define "nebula.labels" -}}
app.kubernetes.io/name: nebula
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ include "nebula.labelValue" .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ include "nebula.labelValue" (printf "%s-%s" .Chart.Name .Chart.Version) }}
{{- end -}}

{{- define "nebula.labelValue" -}}
{{- regexReplaceAll "[-_.]+$" (. | replace "+" "_" | trunc 63) "" | quote -}}
{{- end -}}

{{/* A scalar as it was typed. A values file makes 20240101 a float, which would print as 2.0240101e+07. */}}
{{- define "nebula.string" -}}
{{- if kindIs "float64" . -}}
{{- toJson . -}}
{{- else if not (kindIs "invalid" .) -}}
{{- toString . -}}
{{- end -}}
{{- end -}}

{{/* A map of labels or annotations, whose values `--set` may have turned into numbers or booleans. */}}
{{- define "nebula.stringMap" -}}
{{- $strings := dict -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $_ := set $strings $key (include "nebula.string" $value) -}}
{{- end -}}
{{- end -}}
{{- toYaml $strings -}}
{{- end -}}

{{/* Checked here because the schema could only answer with its pattern. Takes name and value. */}}
{{- define "nebula.duration" -}}
{{- with .value -}}
{{- if not (and (regexMatch `^([0-9]{1,6}(\.[0-9]+)?(h|m|s|ms))+$` .) (regexMatch "[1-9]" .)) -}}
{{- fail (printf "%s is %q: give a duration above zero, such as 90s, 5m or 1h30m" $.name .) -}}
{{- end -}}
{{- . -}}
{{- end -}}
{{- end -}}

{{/* A duration as whole seconds. */}}
{{- define "nebula.seconds" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" -}}
{{- sub (unixEpoch (dateModify . $start)) (unixEpoch $start) -}}
{{- end -}}

{{/* The port of the secure metrics, or nothing. They give way to plain ones that extraArgs serves on the same port. */}}
{{- define "nebula.metricsPort" -}}
{{- if ne (include "nebula.string" (.Values.metrics).enabled) "false" -}}
{{- $port := include "nebula.string" (.Values.metrics).port | default "8443" | int -}}
{{- if or (lt $port 1024) (gt $port 65535) (has $port (list 8081 9443 10260)) -}}
{{- fail (printf "metrics.port is %d: give one from 1024 to 65535, other than the manager's 8081, 9443 and 10260" $port) -}}
{{- end -}}
{{- if not (regexMatch (printf `-metrics-bind-address[= ]\S*:%d( |$)` $port) (join " " (.Values.extraArgs | default list))) -}}
{{- $port -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "nebula.image" -}}
{{- $image := .Values.image | default dict -}}
{{- $repository := required "image.repository is empty: set it to the image that you built" $image.repository -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ include "nebula.string" $image.tag | default (.Chart.AppVersion | replace "+" "_") }}
{{- end -}}
{{- end -}}

{{- define "nebula.podLabels" -}}
{{- $own := merge (include "nebula.labels" . | fromYaml) (include "nebula.selectorLabels" . | fromYaml) -}}
{{- range $key, $_ := .Values.podLabels -}}
{{- if hasKey $own $key -}}
{{- fail (printf "podLabels.%s is one of the chart's own labels: remove it" $key) -}}
{{- end -}}
{{- end -}}
{{- include "nebula.stringMap" (merge $own (.Values.podLabels | default dict)) -}}
{{- end -}}

{{/*
The user's affinity, with virtual nodes ruled out: the taint alone would not hold against a
toleration of everything. Node terms are alternatives, so each one needs the requirement.
*/}}
{{- define "nebula.affinity" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- $nodeAffinity := $affinity.nodeAffinity | default dict -}}
{{- $terms := ($nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) -}}
{{- $realNode := dict "key" "nebula.inftyai.com/provider" "operator" "DoesNotExist" -}}
{{- range $terms -}}
{{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $realNode) -}}
{{- end -}}
{{- $_ := set $nodeAffinity "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
{{- toYaml (set $affinity "nodeAffinity" $nodeAffinity) -}}
{{- end -}}

{{- define "nebula.topologySpread" -}}
{{- $manager := dict "matchLabels" (include "nebula.selectorLabels" . | fromYaml) -}}
{{- $constraints := deepCopy .Values.topologySpreadConstraints -}}
{{- range $constraints -}}
{{- $_ := set . "labelSelector" (.labelSelector | default $manager) -}}
{{- end -}}
{{- toYaml $constraints -}}
{{- end -}}

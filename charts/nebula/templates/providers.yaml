{{- $providers := .Values.providers | default dict -}}

{{- $modal := include "nebula.modalSettings" ($providers.modal | default dict) | fromJson -}}
{{- include "nebula.cloudSecrets" (dict "root" . "provider" "modal" "settings" $modal "id" "tokenID" "idKey" "MODAL_TOKEN_ID" "secret" "tokenSecret" "secretKey" "MODAL_TOKEN_SECRET") -}}
{{- $aws := include "nebula.awsSettings" ($providers.aws | default dict) | fromJson -}}
{{- /* An IRSA role is a credential, so it is kept like one. */ -}}
{{- $_ := set $aws "roleARN" (get ((.Values.serviceAccount).annotations | default dict) "eks.amazonaws.com/role-arn" | default "" | toString) -}}
{{- include "nebula.cloudSecrets" (dict "root" . "provider" "aws" "settings" $aws "id" "accessKeyID" "idKey" "AWS_ACCESS_KEY_ID" "secret" "secretAccessKey" "secretKey" "AWS_SECRET_ACCESS_KEY") -}}
{{- include "nebula.settingsSecret" (dict "root" . "provider" "fake" "values" ($providers.fake | default dict) "implied" false) -}}

{{- $kubernetes := $providers.kubernetes | default dict -}}
{{- $hasCluster := false -}}
{{- range $name, $cluster := $kubernetes.clusters -}}
{{- if not (kindIs "invalid" $cluster) -}}
{{- $path := printf "providers.kubernetes.clusters.%s" $name -}}
{{- $kubeconfig := include "nebula.fileText" (dict "name" (printf "%s.kubeconfig" $path) "value" $cluster.kubeconfig "maxKiB" 256) -}}
{{- $existing := include "nebula.existingSecret" (dict "path" $path "values" $cluster) -}}
{{- $enabled := include "nebula.string" $cluster.enabled | default "true" -}}
{{- if and $kubeconfig $existing -}}
{{- fail (printf "%s.kubeconfig and %s.existingSecret are both set: give one" $path $path) -}}
{{- else if and $kubeconfig (not (regexMatch `\bclusters["']?\s*:` $kubeconfig)) -}}
{{- fail (printf "%s.kubeconfig names no clusters: pass the file with --set-file, not its path with --set" $path) -}}
{{- else if or $kubeconfig $existing -}}
{{- $hasCluster = true -}}
{{- else if eq $enabled "true" -}}
{{- fail (printf "%s.kubeconfig is empty: give it with --set-file, or set %s.existingSecret" $path $path) -}}
{{- end -}}
{{- $data := dict "enabled" $enabled "kubeconfig" (and $kubeconfig (printf "%s\n" $kubeconfig)) "existingSecret" $existing -}}
{{- $_ := set $data "network" (include "nebula.string" $cluster.network) -}}
{{- $_ := set $data "prices" (include "nebula.memberPrices" (dict "path" (printf "%s.prices" $path) "prices" ($cluster.prices | default dict))) -}}
{{- include "nebula.providerSecret" (dict "root" $ "provider" "kubernetes" "region" $name "name" (printf "nebula-kubernetes-cluster-%s" $name) "data" $data) -}}
{{- end -}}
{{- end -}}
{{- include "nebula.settingsSecret" (dict "root" . "provider" "kubernetes" "values" $kubernetes "implied" $hasCluster) }}

{{/*
The text of a --set-file value, however its editor saved it: no byte-order mark, LF line ends, and no
space around it. Takes name (for messages), value and maxKiB. Messages never quote the value.
*/}}
{{- define "nebula.fileText" -}}
{{- if .value -}}
{{- $text := .value -}}
{{- if gt (len $text) (mul .maxKiB 1024) -}}
{{- fail (printf "%s is larger than %d KiB: check that it is the right file" .name .maxKiB) -}}
{{- end -}}
{{- /* Windows PowerShell's ">" writes UTF-16. A pattern reads each byte of its mark as U+FFFD. */ -}}
{{- if regexMatch `^\x{FFFD}{2}(([\x01-\x7F]\x00)*|(\x00[\x01-\x7F])*)$` $text -}}
{{- $text = regexReplaceAll `[\x{FFFD}\x00]` $text "" -}}
{{- end -}}
{{- if regexMatch `[\x{FFFD}\x00]` $text -}}
{{- fail (printf "%s is not UTF-8 text: save the file as UTF-8" .name) -}}
{{- end -}}
{{- $text = regexReplaceAll `\r\n?` (trimPrefix "\uFEFF" $text) "\n" -}}
{{- if not (trim $text) -}}
{{- fail (printf "%s holds only white space: check the file, or leave the value out" .name) -}}
{{- end -}}
{{- /* If every line is indented alike, trimming only the first would change what YAML means. */ -}}
{{- $indent := regexFind `(?m)^[ \t]*\S` $text | regexFind `^[ \t]*` -}}
{{- if regexMatch (printf `^((%s.*|[ \t]*)\n)*$` $indent) (printf "%s\n" $text) -}}
{{- $text = regexReplaceAll (printf "(?m)^%s" $indent) $text "" -}}
{{- end -}}
{{- trim $text -}}
{{- end -}}
{{- end -}}

{{/* One half of a credential pair. Takes name and value. */}}
{{- define "nebula.token" -}}
{{- $token := include "nebula.fileText" (dict "name" .name "value" .value "maxKiB" 4) -}}
{{- if not (regexMatch "^[!-~]*$" $token) -}}
{{- fail (printf "%s must be one word of ASCII: give the value alone, or pass a whole file as credentialsFile" .name) -}}
{{- end -}}
{{- $token -}}
{{- end -}}

{{/* Checks an existingSecret value. Takes path (of the map that holds it) and values. */}}
{{- define "nebula.existingSecret" -}}
{{- with .values.existingSecret -}}
{{- if or (gt (len .) 253) (not (regexMatch `^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$` .)) -}}
{{- fail (printf "%s.existingSecret must be the name of a Secret in the release's namespace" $.path) -}}
{{- end -}}
{{- . -}}
{{- end -}}
{{- end -}}

{{/*
A provider's Secret. It is kept, so that an upgrade without the original flags loses nothing. Unused
keys are written empty, because Helm removes no key from a kept Secret that it takes back.
Takes root, provider, name, data and, for a member cluster, region.
*/}}
{{- define "nebula.providerSecret" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "nebula.labels" .root | nindent 4 }}
    nebula.inftyai.com/provider: {{ .provider }}
    {{- with .region }}
    nebula.inftyai.com/region: {{ quote . }}
    {{- end }}
  annotations:
    helm.sh/resource-policy: keep
type: Opaque
data:
  {{- range $key, $value := .data }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end -}}

{{/*
A provider's settings, if the user set any. Takes root, provider, values, data (the keys besides
enabled) and implied, which is true when credentials or a cluster turn the provider on.
*/}}
{{- define "nebula.settingsSecret" -}}
{{- $enabled := include "nebula.string" .values.enabled | default (ternary "true" "" .implied) -}}
{{- $data := merge (dict "enabled" $enabled) (.data | default dict) -}}
{{- if values $data | compact -}}
{{- include "nebula.providerSecret" (dict "root" .root "provider" .provider "name" (printf "nebula-%s-settings" .provider) "data" $data) -}}
{{- end -}}
{{- end -}}

{{/*
The Secrets of a provider that signs in with a pair of tokens. Takes root, provider, and for each of
id and secret the name of its value and (idKey, secretKey) its key in the Secret. Any settings are
the provider's own. Values that are not under providers come as path and values.
*/}}
{{- define "nebula.cloudSecrets" -}}
{{- $path := .path | default (printf "providers.%s" .provider) -}}
{{- $values := .values | default (get (.root.Values.providers | default dict) .provider) | default dict -}}
{{- $id := include "nebula.token" (dict "name" (printf "%s.%s" $path .id) "value" (get $values .id)) -}}
{{- $secret := include "nebula.token" (dict "name" (printf "%s.%s" $path .secret) "value" (get $values .secret)) -}}
{{- $file := include "nebula.fileText" (dict "name" (printf "%s.credentialsFile" $path) "value" $values.credentialsFile "maxKiB" 64) -}}
{{- $existing := include "nebula.existingSecret" (dict "path" $path "values" $values) -}}
{{- $profile := include "nebula.string" $values.profile -}}

{{- if ne (empty $id) (empty $secret) -}}
{{- fail (printf "%s.%s is empty: give both %s and %s, or neither" $path (ternary .id .secret (empty $id)) .id .secret) -}}
{{- end -}}
{{- $sources := compact (list (and $id .id) (and $file "credentialsFile") (and $existing "existingSecret")) -}}
{{- if gt (len $sources) 1 -}}
{{- fail (printf "%s.%s and %s.%s are both set: give one source of credentials" $path (first $sources) $path (last $sources)) -}}
{{- end -}}
{{- if and (not $sources) (kindIs "string" $values.credentialsFile) -}}
{{- fail (printf "%s.credentialsFile is empty: check the file, or leave the value out" $path) -}}
{{- end -}}
{{- if and $file (not (regexMatch `(?m)^\s*\[` $file)) -}}
{{- fail (printf "%s.credentialsFile has no [profile] section: pass the file with --set-file, not its path with --set" $path) -}}
{{- end -}}
{{- if and $id $profile -}}
{{- fail (printf "%s.profile chooses from a credentials file, but %s.%s is set: remove one" $path $path .id) -}}
{{- end -}}

{{- $settings := merge (dict "endpoint" ($values.endpoint | default "") "profile" $profile "existingSecret" $existing) (.settings | default dict) -}}
{{- include "nebula.settingsSecret" (dict "root" .root "provider" .provider "values" $values "data" $settings "implied" (not (empty $sources))) -}}
{{- if or $id $file -}}
{{- $data := dict .idKey $id .secretKey $secret "credentialsFile" (and $file (printf "%s\n" $file)) "fileProfile" $profile -}}
{{- include "nebula.providerSecret" (dict "root" .root "provider" .provider "name" (printf "nebula-%s-credentials" .provider) "data" $data) -}}
{{- end -}}
{{- end -}}

{{/* Extra tags with their values as text, since --set makes numbers of some. Takes name and value. */}}
{{- define "nebula.awsTags" -}}
{{- $tags := dict -}}
{{- range $key, $value := .value -}}
{{- if or (hasPrefix "aws:" (lower $key)) (hasPrefix "nebula.inftyai.com/" (lower $key)) -}}
{{- fail (printf "%s.%s is reserved: choose a name that starts with neither aws: nor nebula.inftyai.com/" $.name $key) -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- $_ := set $tags $key (include "nebula.string" $value) -}}
{{- end -}}
{{- end -}}
{{- toJson $tags -}}
{{- end -}}

{{/* The settings that only AWS has, as JSON. Takes its values. */}}
{{- define "nebula.awsSettings" -}}
{{- $perRegion := dict -}}
{{- range $name, $region := .perRegion -}}
{{- if $region -}}
{{- $own := omit $region "tags" -}}
{{- with include "nebula.awsTags" (dict "name" (printf "providers.aws.perRegion.%s.tags" $name) "value" $region.tags) | fromJson -}}
{{- $_ := set $own "tags" . -}}
{{- end -}}
{{- $_ := set $perRegion $name $own -}}
{{- end -}}
{{- end -}}
{{- $tags := include "nebula.awsTags" (dict "name" "providers.aws.tags" "value" .tags) -}}

{{- with .silenceTimeout -}}
{{- if lt (include "nebula.seconds" . | int) 10 -}}
{{- fail (printf "providers.aws.silenceTimeout must be at least 10s, not %s" .) -}}
{{- end -}}
{{- end -}}

{{- dict
  "regions" (join "," (.regions | default list))
  "allowedCIDRs" (join "," (.allowedCIDRs | default list))
  "instanceProfile" (.instanceProfile | default "")
  "kubernetesVersion" (include "nebula.string" .kubernetesVersion)
  "silenceTimeout" (.silenceTimeout | default "")
  "tags" (ternary "" $tags (eq $tags "{}"))
  "perRegion" (ternary "" (toJson $perRegion) (empty $perRegion))
  | toJson -}}
{{- end -}}

{{/* A number as text, whether it came from a file or from --set. Takes name, value, min and max. */}}
{{- define "nebula.number" -}}
{{- if not (kindIs "invalid" .value) -}}
{{- $number := float64 .value -}}
{{- if not (and (ge $number (float64 .min)) (le $number (float64 .max))) -}}
{{- fail (printf "%s must be a number from %v to %v, not %v" .name .min .max .value) -}}
{{- end -}}
{{- $number -}}
{{- end -}}
{{- end -}}

{{/* The settings that only Modal has, as JSON. Takes its values. */}}
{{- define "nebula.modalSettings" -}}
{{- $given := .prices | default dict -}}
{{- $prices := dict -}}
{{- range $key, $min := dict "cpuCore" 0.0001 "memoryGiB" 0.0001 "broadRegionFactor" 1 "narrowRegionFactor" 1 -}}
{{- with include "nebula.number" (dict "name" (printf "providers.modal.prices.%s" $key) "value" (index $given $key) "min" $min "max" 1000) -}}
{{- $_ := set $prices $key . -}}
{{- end -}}
{{- end -}}

{{- $types := splitList " " "T4 L4 A10 A10G L40S A100 A100-40GB A100-80GB RTX-PRO-6000 H100 H200 B200 B300" -}}
{{- $gpus := dict -}}
{{- range $type, $price := $given.gpus -}}
{{- $name := printf "providers.modal.prices.gpus.%s" $type -}}
{{- if not (has (upper $type) $types) -}}
{{- fail (printf "%s is no GPU of Modal's: use one of %s" $name (join ", " $types)) -}}
{{- end -}}
{{- with include "nebula.number" (dict "name" $name "value" $price "min" 0.0001 "max" 1000) -}}
{{- $_ := set $gpus $type . -}}
{{- $_ := set $prices "gpus" $gpus -}}
{{- end -}}
{{- end -}}

{{- with .maxLifetime -}}
{{- $seconds := include "nebula.seconds" . | int -}}
{{- if or (lt $seconds 10) (gt $seconds 86400) -}}
{{- fail (printf "providers.modal.maxLifetime must be from 10s to 24h, not %s" .) -}}
{{- end -}}
{{- end -}}

{{- dict
  "environment" (include "nebula.string" .environment)
  "maxLifetime" (.maxLifetime | default "")
  "createsPerSecond" (include "nebula.number" (dict "name" "providers.modal.createsPerSecond" "value" .createsPerSecond "min" 0.1 "max" 1000))
  "trustedRegistries" (join "," (.trustedRegistries | default list))
  "prices" (ternary "" (toJson $prices) (empty $prices))
  | toJson -}}
{{- end -}}

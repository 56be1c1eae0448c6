{{/* A price as text. It is matched first, because float64 reads any word as zero, which is a price. Takes name and value. */}}
{{- define "nebula.price" -}}
{{- if not (kindIs "invalid" .value) -}}
{{- $text := include "nebula.string" .value | trim -}}
{{- if or (not (regexMatch `^([0-9]{1,4}(\.[0-9]*)?|\.[0-9]+)([eE]-[0-9]{1,2})?$` $text)) (gt (float64 $text) 1000.0) -}}
{{- fail (printf "%s must be US dollars an hour, from 0 to 1000, such as 2.5, not %q" .name $text) -}}
{{- end -}}
{{- $text -}}
{{- end -}}
{{- end -}}

{{/* A member cluster's prices as JSON, or nothing. Takes path and prices. */}}
{{- define "nebula.memberPrices" -}}
{{- $prices := dict -}}
{{- range $key := list "cpuCore" "memoryGiB" -}}
{{- with include "nebula.price" (dict "name" (printf "%s.%s" $.path $key) "value" (index $.prices $key)) -}}
{{- $_ := set $prices $key . -}}
{{- end -}}
{{- end -}}
{{- $gpus := dict -}}
{{- range $type, $price := .prices.gpus -}}
{{- $name := printf "%s.gpus.%s" $.path $type -}}
{{- with include "nebula.price" (dict "name" $name "value" $price) -}}
{{- if hasKey $gpus (upper $type) -}}
{{- fail (printf "%s is given twice, in different letter cases: remove one" $name) -}}
{{- end -}}
{{- $_ := set $gpus (upper $type) . -}}
{{- $_ := set $prices "gpus" $gpus -}}
{{- end -}}
{{- end -}}
{{- if $prices -}}
{{- toJson $prices -}}
{{- end -}}
{{- end -}}

{{/* Each takes a list: the root context, then a component. */}}

{{/* What every pod's template begins with. A third item holds further annotations. The spec is left open. */}}
{{- define "unseat.pod" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
metadata:
  labels: {{ include "unseat.labels" (list $root (index . 1) $values.podLabels) }}
  {{- with merge dict (eq (len .) 3 | ternary (last .) dict) ($values.podAnnotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  enableServiceLinks: false
  securityContext: {{ toJson $values.podSecurityContext }}
  {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "dnsConfig" }}
  {{- with get $values $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "unseat.container" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $tag := kindIs "float64" $values.image.tag | ternary (int64 $values.image.tag) $values.image.tag }}
{{- $own := get $values (index . 1) | default dict -}}
name: {{ index . 1 }}
image: {{ printf "%s:%v" $values.image.repository ($tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext: {{ toJson $values.securityContext }}
resources: {{ mergeOverwrite (deepCopy ($values.resources | default dict)) ($own.resources | default dict) | toJson }}
{{- end }}

{{/* Takes the root context. Some clusters forbid automatic tokens, and have pods project their own. */}}
{{- define "unseat.token" -}}
{{- $mount := true }}
{{- range list .Values.serviceAccount.automountServiceAccountToken .Values.automountServiceAccountToken }}
  {{- if kindIs "bool" . }}{{ $mount = . }}{{ end }}
{{- end -}}
automountServiceAccountToken: {{ $mount }}
{{- end }}

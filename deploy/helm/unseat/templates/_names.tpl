{{- define "unseat.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for a suffix, and for the labels that a StatefulSet makes from its name. */}}
{{- define "unseat.fullname" -}}
{{- $name := include "unseat.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 47 | trimSuffix "-" }}
{{- end }}

{{- define "unseat.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "unseat.natsSecret" -}}
{{ .Values.nats.existingSecret | default (printf "%s-nats" (include "unseat.fullname" .)) }}
{{- end }}

{{/* From here on, each takes a list: the root context, then a component. An empty component is the whole release. */}}

{{- define "unseat.selector" -}}
{{- $root := first . }}
{{- $labels := dict "app.kubernetes.io/name" (include "unseat.name" $root) "app.kubernetes.io/instance" $root.Release.Name }}
{{- with index . 1 }}{{ $_ := set $labels "app.kubernetes.io/component" . }}{{ end }}
{{- toJson $labels }}
{{- end }}

{{/* A third item holds further labels. */}}
{{- define "unseat.labels" -}}
{{- $root := first . }}
{{- $more := eq (len .) 3 | ternary (last .) dict | default dict }}
{{- $standard := dict "app.kubernetes.io/managed-by" $root.Release.Service "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- merge (include "unseat.selector" . | fromJson) $more ($root.Values.commonLabels | default dict) $standard | toJson }}
{{- end }}

{{- define "unseat.metadata" -}}
name: {{ include "unseat.fullname" (first .) }}-{{ index . 1 }}
namespace: {{ include "unseat.namespace" (first .) | quote }}
labels: {{ include "unseat.labels" . }}
{{- end }}

{{/* For what lies outside the release's namespace, where releases of one name in two namespaces would collide. */}}
{{- define "unseat.globalName" -}}
{{ include "unseat.namespace" (first .) }}:{{ include "unseat.fullname" (first .) }}-{{ index . 1 }}
{{- end }}

{{- define "unseat.account" -}}
{{- $account := (first .).Values.serviceAccount }}
{{- if $account.create }}{{ $account.name | default (include "unseat.fullname" (first .)) }}-{{ index . 1 }}
{{- else }}{{ $account.name }}
{{- end }}
{{- end }}

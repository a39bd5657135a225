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
  securityContext: {{ include "unseat.securityContext" (list $root $values.podSecurityContext) }}
  {{- if kindIs "bool" $values.hostUsers }}
  hostUsers: {{ $values.hostUsers }}
  {{- end }}
  {{- range $key := list "imagePullSecrets" "priorityClassName" "schedulerName" "runtimeClassName" "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints" "dnsConfig" }}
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
securityContext: {{ include "unseat.securityContext" (list $root $values.securityContext) }}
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

{{/*
Takes a list: the root context, then a pod's or a container's security context. OpenShift gives each pod a user and an
fsGroup from its namespace's range, and refuses others. So the ID 1000, which is this chart's and upstream's default, is
left out there.
*/}}
{{- define "unseat.securityContext" -}}
{{- $root := first . }}
{{- $context := last . | default dict }}
{{- $assigned := $root.Values.openShift }}
{{- if not (kindIs "bool" $assigned) }}
  {{- /* In these namespaces OpenShift assigns nothing, and NATS's image would start as root. */}}
  {{- $exempt := list "default" "kube-system" "kube-public" "openshift" "openshift-infra" "openshift-node" }}
  {{- $assigned = and ($root.Capabilities.APIVersions.Has "security.openshift.io/v1") (not (has (include "unseat.namespace" $root) $exempt)) }}
{{- end }}
{{- range $key := list "runAsUser" "runAsGroup" "fsGroup" }}
  {{- if and $assigned (eq (get $context $key | int) 1000) }}{{ $context = omit $context $key }}{{ end }}
{{- end }}
{{- toJson $context }}
{{- end }}

{{/* Takes the root context. A line of a Deployment's or StatefulSet's spec, or nothing. 0 is a limit too. */}}
{{- define "unseat.revisionHistory" -}}
{{- $limit := .Values.revisionHistoryLimit }}
{{- if not (or (kindIs "invalid" $limit) (kindIs "string" $limit)) }}revisionHistoryLimit: {{ int $limit }}{{ end }}
{{- end }}

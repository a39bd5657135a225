{{/* A role and its binding. Takes a dict: root, name, account, rules, and optionally namespace and annotations. */}}
{{- define "unseat.grant" }}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- $name := include "unseat.globalName" (list .root .name) }}
{{- $metadata := merge (dict "name" $name "labels" (include "unseat.labels" (list .root "") | fromJson)) (pick . "namespace" "annotations") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ include "unseat.namespace" .root | quote }}}
{{- end }}

{{/* An admission policy that confines an account to unseat's marks. Takes a dict: root, name, account, and optionally annotations. */}}
{{- define "unseat.confine" }}
{{- $namespace := include "unseat.namespace" .root }}
{{- $name := printf "%s-%s.%s" (include "unseat.fullname" .root) .name $namespace }}
{{- $metadata := merge (dict "name" $name "labels" (include "unseat.labels" (list .root "") | fromJson)) (pick . "annotations") }}
{{- $spec := .root.Files.Get "files/admission-rules.yaml" | fromYaml }}
{{- $user := printf "request.userInfo.?username.orValue('') == 'system:serviceaccount:%s:%s'" $namespace .account }}
{{- $_ := set $spec "matchConditions" (list (dict "name" "is-unseat" "expression" $user)) }}
{{- $ignored := (.root.Values.admissionPolicy).ignoredKeys | default list }}
{{- range $spec.variables }}
  {{- if eq .name "ignoredKeys" }}{{ $_ := set . "expression" (toJson $ignored) }}{{ end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- toYaml $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec: {policyName: {{ quote $name }}, validationActions: [Deny]}
{{- end }}

{{/* Takes the policy. */}}
{{- define "unseat.rules.watcher" }}
- apiGroups: [""]
  resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes, services]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
{{- $wanted := (.metricsCollector).enabled }}
{{- range .metricsProviders }}{{ $wanted = or $wanted (eq .source "KubernetesMetrics") }}{{ end }}
{{- if $wanted }}
- {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}
{{- end }}
{{- end }}

{{- define "unseat.rules.surgeWatcher" }}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
{{- end }}

{{- define "unseat.rules.autoscalerStatus" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
{{- end }}

{{- define "unseat.rules.secret" }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get]}
{{- end }}

{{- define "unseat.rules.evictor" }}
- {apiGroups: [""], resources: [pods], verbs: [get]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
{{- end }}

{{- define "unseat.rules.holds" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
{{- end }}

{{- define "unseat.rules.surge" }}
- {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
{{- end }}

{{- define "unseat.rules.hints" }}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}

{{- define "unseat.rules.steeringCheck" }}
- {apiGroups: [""], resources: [pods], verbs: [create]}
{{- end }}

{{- define "unseat.rules.steering" }}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- end }}

{{/* Takes the Lease's name, by which RBAC cannot limit `create`. */}}
{{- define "unseat.rules.lease" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote . }}], verbs: [get, update]}
{{- end }}

{{/* Takes a list: an API group, a resource, and the name of the one object. */}}
{{- define "unseat.rules.edit" }}
- {apiGroups: [{{ first . | quote }}], resources: [{{ index . 1 }}], resourceNames: [{{ last . | quote }}], verbs: [get, patch]}
{{- end }}

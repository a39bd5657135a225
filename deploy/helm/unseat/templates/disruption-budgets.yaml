{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if $budget.enabled }}
{{- $settings := include "unseat.settings" . | fromJson }}
{{- $planner := .Values.planner }}
{{- $planners := $planner.autoscaling.enabled | ternary $planner.autoscaling.minReplicas $planner.replicas }}
{{- /* Kubernetes takes only one of the two, and minAvailable has a default. */}}
{{- $spec := dict "minAvailable" 1 }}
{{- range $key := list "minAvailable" "maxUnavailable" }}
  {{- $value := get $budget $key }}
  {{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}{{ $spec = dict $key $value }}{{ end }}
{{- end }}
{{- with $budget.unhealthyPodEvictionPolicy }}{{ $_ := set $spec "unhealthyPodEvictionPolicy" . }}{{ end }}
{{- range $service := $settings.services }}
{{- /* These have one pod whatever `replicas` says, so a budget that was written for that number would block drains. */}}
{{- $alone := or (and (eq $service "planner") (le (int $planners) 1)) (and $settings.dryRun (eq $service $settings.evictor)) }}
{{- if not $alone }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "unseat.metadata" (list $ $service) | nindent 2 }}
  {{- with $budget.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- toYaml $spec | nindent 2 }}
  selector:
    matchLabels: {{ include "unseat.selector" (list $ $service) }}
{{- end }}
{{- end }}
{{- end }}

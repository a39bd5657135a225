{{- $settings := include "unseat.settings" . | fromJson }}
{{- $namespace := include "unseat.namespace" . }}
{{- if .Values.serviceAccount.create }}
{{- range $settings.accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "unseat.account" (list $ .) }}
  namespace: {{ quote $namespace }}
  labels: {{ include "unseat.labels" (list $ .) }}
  {{- with $.Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $watcher := dict "root" . "account" (include "unseat.account" (list . $settings.watcher)) }}
{{- include "unseat.grant" (merge (dict "name" "watcher" "rules" (include "unseat.rules.watcher" $settings.policy)) $watcher) }}
{{- if $settings.surge }}
  {{- include "unseat.grant" (merge (dict "name" "surge-watcher" "rules" (include "unseat.rules.surgeWatcher" .)) $watcher) }}
{{- end }}
{{- if and $settings.emptiesNodes $settings.autoscalerNamespace }}
  {{- $rules := include "unseat.rules.autoscalerStatus" . }}
  {{- include "unseat.grant" (merge (dict "name" "autoscaler-status" "rules" $rules "namespace" $settings.autoscalerNamespace) $watcher) }}
{{- end }}
{{- if ne .Values.mode "single" }}
  {{- $rules := include "unseat.rules.lease" (printf "unseat-%s-watcher" .Values.cluster) }}
  {{- include "unseat.grant" (merge (dict "name" "watcher-lease" "rules" $rules "namespace" $namespace) $watcher) }}
{{- end }}
{{- range $provider := $settings.policy.metricsProviders }}
  {{- with and (eq $provider.source "Prometheus") (($provider.prometheus).authToken).secretReference }}
    {{- if not (and .name .namespace) }}
      {{- fail "deschedulerPolicy.metricsProviders: a secretReference needs a name and a namespace" }}
    {{- end }}
    {{- $rules := include "unseat.rules.secret" .name }}
    {{- include "unseat.grant" (merge (dict "name" "prometheus-token" "rules" $rules "namespace" .namespace) $watcher) }}
  {{- end }}
{{- end }}

{{- if not $settings.dryRun }}
  {{- $evictor := dict "root" . "account" (include "unseat.account" (list . $settings.evictor)) }}
  {{- include "unseat.grant" (merge (dict "name" "evictor" "rules" (include "unseat.rules.evictor" .)) $evictor) }}
  {{- $rules := include "unseat.rules.lease" (printf "unseat-%s-evictor" .Values.cluster) }}
  {{- include "unseat.grant" (merge (dict "name" "evictor-lease" "rules" $rules "namespace" $namespace) $evictor) }}
  {{- if $settings.holds }}
    {{- include "unseat.grant" (merge (dict "name" "holds" "rules" (include "unseat.rules.holds" .)) $evictor) }}
  {{- end }}
  {{- if $settings.surge }}
    {{- include "unseat.grant" (merge (dict "name" "surge" "rules" (include "unseat.rules.surge" .)) $evictor) }}
  {{- end }}
  {{- if $settings.hints }}
    {{- include "unseat.grant" (merge (dict "name" "hints" "rules" (include "unseat.rules.hints" .)) $evictor) }}
  {{- end }}
  {{- if $settings.steers }}
    {{- include "unseat.grant" (merge (dict "name" "steering" "rules" (include "unseat.rules.steering" .)) $evictor) }}
  {{- end }}
{{- end }}
{{- end }}

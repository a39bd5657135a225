{{/* What follows from the values, as JSON. */}}
{{- define "unseat.settings" -}}
{{- include "unseat.check" . }}
{{- $timing := include "unseat.timing" . | fromJson }}
{{- $policy := tpl (toYaml .Values.deschedulerPolicy) . | fromYaml }}
{{- with $policy.Error }}{{ fail (printf "deschedulerPolicy: %s" .) }}{{ end }}
{{- $own := $policy.unseat | default dict }}
{{- with $timing.window }}
  {{- if $own.windows }}{{ fail "schedule and deschedulerPolicy.unseat.windows both say when to evict; keep one" }}{{ end }}
  {{- $_ := set $own "windows" (list .) }}
{{- end }}
{{- if .Values.suspend }}{{ $_ := set $own "paused" true }}{{ end }}
{{- with $own }}{{ $_ := set $policy "unseat" . }}{{ end }}
{{- $policy = merge $policy (dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerPolicy") }}

{{- $options := .Values.cmdOptions | default dict }}
{{- $flagged := and (hasKey $options "dry-run") (not (has (get $options "dry-run" | toString | lower) (list "false" "f" "0"))) }}
{{- $dryRun := or (ne .Values.dryRun false) $flagged }}
{{- $single := eq .Values.mode "single" }}
{{- dict
  "policy" $policy
  "interval" $timing.interval
  "window" $timing.window
  "dryRun" $dryRun
  "holds" (and (not $dryRun) (eq (toString $own.holdNodes) "true"))
  "services" ($single | ternary (list "run") (list "watcher" "planner" "evictor"))
  "watcher" ($single | ternary "run" "watcher")
  "evictor" ($single | ternary "run" "evictor")
  "accounts" ($single | ternary (list "run") ($dryRun | ternary (list "watcher") (list "watcher" "evictor")))
  "ownNats" (not (or $single .Values.nats.url))
  | toJson }}
{{- end }}

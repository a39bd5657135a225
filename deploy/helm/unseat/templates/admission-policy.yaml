{{- $settings := include "unseat.settings" . | fromJson }}
{{- if and $settings.confined (not $settings.dryRun) (or $settings.holds $settings.surge $settings.hints $settings.webhook) }}
{{- $evictor := dict "root" . "account" (include "unseat.account" (list . $settings.evictor)) }}
{{- include "unseat.confine" (merge (dict "name" "evictor") $evictor) }}
{{- /* RBAC cannot limit this right to dry runs, so it comes only with the policy that does. */}}
{{- if and $settings.steers .Values.rbac.create }}
  {{- include "unseat.grant" (merge (dict "name" "steering-check" "rules" (include "unseat.rules.steeringCheck" .)) $evictor) }}
{{- end }}
{{- end }}

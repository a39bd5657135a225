{{/* What follows from the values, as JSON. `webhook` is empty unless steering or surgeOnEviction is on outside a dry run. */}}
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
{{- /* The defaults are repeated here, since an upgrade with --reuse-values does not read this version's values.yaml. */}}
{{- $steering := merge (deepCopy (.Values.steering | default dict)) (dict "port" 10250 "timeoutSeconds" 2 "certManager" dict) }}
{{- $skipped := $own.unsteeredNamespaces | default list }}
{{- if $steering.enabled }}
  {{- include "unseat.checkSteering" $own }}
  {{- $skipped = append $skipped (include "unseat.namespace" .) | toStrings | uniq }}
  {{- $_ := set $own "steering" true }}
  {{- $_ := set $own "unsteeredNamespaces" $skipped }}
{{- end }}
{{- $onEviction := or (.Values.surge).onEviction (eq (toString $own.surgeOnEviction) "true") }}
{{- if $onEviction }}
  {{- include "unseat.checkSurgeOnEviction" (list (.Values.surge).enabled $own) }}
  {{- $_ := set $own "surgeOnEviction" true }}
{{- end }}
{{- if or $steering.enabled $onEviction }}{{ include "unseat.checkWebhook" $steering }}{{ end }}
{{- /* `unseat.surge: false` beside surge.enabled stops new surges, and keeps the rights to end the open ones. */}}
{{- $surge := or (.Values.surge).enabled (eq (toString $own.surge) "true") }}
{{- if and $surge (kindIs "invalid" $own.surge) }}{{ $_ := set $own "surge" true }}{{ end }}
{{- /* In the same way, `unseat.scaleInHints: false` beside scaleInHints.enabled lets the evictor remove the hints. */}}
{{- $hints := or (.Values.scaleInHints).enabled (eq (toString $own.scaleInHints) "true") }}
{{- if and $hints (kindIs "invalid" $own.scaleInHints) }}{{ $_ := set $own "scaleInHints" true }}{{ end }}
{{- with $own }}{{ $_ := set $policy "unseat" . }}{{ end }}
{{- $policy = merge $policy (dict "apiVersion" "descheduler/v1alpha2" "kind" "DeschedulerPolicy") }}

{{- $options := .Values.cmdOptions | default dict }}
{{- $flagged := and (hasKey $options "dry-run") (not (has (get $options "dry-run" | toString | lower) (list "false" "f" "0"))) }}
{{- $dryRun := or (ne .Values.dryRun false) $flagged }}
{{- $single := eq .Values.mode "single" }}
{{- if and (eq (toString $own.steering) "true") (not $steering.enabled) (not $dryRun) }}
  {{- fail "deschedulerPolicy.unseat.steering needs the webhook; set steering.enabled instead" }}
{{- end }}
{{- $webhook := dict }}
{{- if and (or $steering.enabled $onEviction) (not $dryRun) }}
  {{- $suffix := $steering.certManager.enabled | default false | ternary "webhook-issued" "webhook" }}
  {{- $webhook = merge $steering (dict
    "onEviction" $onEviction
    "skipped" (prepend $skipped "kube-system" | uniq)
    "secret" ($steering.existingSecret | default (printf "%s-%s" (include "unseat.fullname" .) $suffix))
    "configuration" (printf "%s-steering.%s" (include "unseat.fullname" .) (include "unseat.namespace" .))
    "ownCertificate" (not (or $steering.existingSecret $steering.certManager.enabled))) }}
{{- end }}
{{- $confined := (.Values.admissionPolicy).enabled }}
{{- if not (kindIs "bool" $confined) }}
  {{- /* `helm template` knows a version, but no kinds. Whoever may not create roles is unlikely to be allowed a policy. */}}
  {{- $served := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
  {{- $confined = and .Values.rbac.create (or $served (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version)) }}
{{- end }}
{{- $emptiesNodes := false }}
{{- range $policy.profiles }}
  {{- range ((.plugins).balance).enabled }}
    {{- $emptiesNodes = or $emptiesNodes (has . (list "ConsolidateNodes" "HighNodeUtilization")) }}
  {{- end }}
{{- end }}
{{- dict
  "policy" $policy
  "interval" $timing.interval
  "window" $timing.window
  "dryRun" $dryRun
  "holds" (and (not $dryRun) (eq (toString $own.holdNodes) "true"))
  "webhook" $webhook
  "steers" (and $steering.enabled (not $dryRun))
  "surge" $surge
  "hints" (and $hints (not $dryRun))
  "emptiesNodes" $emptiesNodes
  "autoscalerNamespace" (dig "namespace" "kube-system" (.Values.clusterAutoscaler | default dict))
  "confined" $confined
  "services" ($single | ternary (list "run") (list "watcher" "planner" "evictor"))
  "watcher" ($single | ternary "run" "watcher")
  "evictor" ($single | ternary "run" "evictor")
  "accounts" ($single | ternary (list "run") ($dryRun | ternary (list "watcher") (list "watcher" "evictor")))
  "ownNats" (not (or $single .Values.nats.url))
  | toJson }}
{{- end }}

{{- /*
An evictor removes its holds and gates and gives released pods back itself, unless it has crashed or its role went
first. These hooks run after the role has gone, when nothing new can be placed: after an uninstall, or after an upgrade
that turns holds, steering, surge or scale-in hints off. Hints outlast an evictor on purpose, so only these hooks remove
them then. An upgrade's hook gets the rights to nodes or pods only if it needs them.

A released pod has no owner, so nothing else would ever clean it up. Turning surge off therefore runs the hook before
the upgrade too: if that fails, Helm changes nothing, and the evictor keeps its right to patch pods.
*/}}
{{- $settings := include "unseat.settings" . | fromJson }}
{{- $features := dict "holds" $settings.holds "steering" $settings.steers "hints" $settings.hints "surge" (and $settings.surge (not $settings.dryRun)) }}
{{- $names := dict "post-delete" "lift-holds" "pre-upgrade" "before-upgrade" "post-upgrade" "after-upgrade" }}
{{- $rulesAt := dict }}
{{- range $role, $on := $features }}
  {{- /* A hook that may list pods finds both gates and released pods, and would fail on those that it may not get. */}}
  {{- $rules := include (eq $role "holds" | ternary "unseat.rules.holds" "unseat.rules.surge") $ }}
  {{- $wasOn := and $.Values.rbac.create (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "unseat.globalName" (list $ $role))) }}
  {{- $turnedOff := and $wasOn (not $on) }}
  {{- range $event, $needed := dict "post-delete" (or $on $wasOn) "pre-upgrade" (and $turnedOff (eq $role "surge")) "post-upgrade" $turnedOff }}
    {{- $sofar := get $rulesAt $event }}
    {{- if and $needed (not (contains $rules $sofar)) }}{{ $_ := set $rulesAt $event (print $sofar $rules) }}{{ end }}
  {{- end }}
{{- end }}
{{- range $event, $rules := $rulesAt }}
{{- $name := get $names $event }}
{{- $hook := dict "helm.sh/hook" $event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $account := $.Values.serviceAccount.name }}
{{- if or $.Values.rbac.create $.Values.serviceAccount.create }}
{{- $account = printf "%s-%s" (include "unseat.fullname" $) $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "unseat.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ toJson $hook }}
{{- end }}
{{- if $settings.confined }}
{{- /* The release's own policy has gone by now, or names another account. This one comes before the role. */}}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- include "unseat.confine" (dict "root" $ "name" $name "account" $account "annotations" $first) }}
{{- end }}
{{- if $.Values.rbac.create }}
{{- include "unseat.grant" (dict "root" $ "name" $name "account" $account "rules" $rules "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "unseat.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    {{- include "unseat.pod" (list $ "lift-holds") | trim | nindent 4 }}
      restartPolicy: Never
      serviceAccountName: {{ $account }}
      {{ include "unseat.token" $ }}
      containers:
        - {{ include "unseat.container" (list $ "lift-holds") | indent 10 | trim }}
          args: [lift-holds, --cluster={{ $.Values.cluster }}]
          {{- with $.Values.extraServiceAccountVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with $.Values.extraServiceAccountVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
{{- end }}

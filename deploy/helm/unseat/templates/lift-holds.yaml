{{- /*
An evictor removes its holds and gates itself, unless it has crashed or its role went first. These hooks run after the
role has gone, when no new one can be placed: after an uninstall, or after an upgrade that turns holds or steering off.
The upgrade's hook gets the rights only for what was turned off, so it leaves the other to the evictor.
*/}}
{{- $settings := include "unseat.settings" . | fromJson }}
{{- $rulesAt := dict "post-delete" "" "post-upgrade" "" }}
{{- range $role, $on := dict "holds" $settings.holds "steering" $settings.webhook }}
  {{- $rules := include (eq $role "holds" | ternary "unseat.rules.holds" "unseat.rules.gates") $ }}
  {{- $wasOn := and $.Values.rbac.create (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "unseat.globalName" (list $ $role))) }}
  {{- if or $on $wasOn }}{{ $_ := set $rulesAt "post-delete" (print (get $rulesAt "post-delete") $rules) }}{{ end }}
  {{- if and $wasOn (not $on) }}{{ $_ := set $rulesAt "post-upgrade" (print (get $rulesAt "post-upgrade") $rules) }}{{ end }}
{{- end }}
{{- range $event, $rules := $rulesAt }}
{{- if $rules }}
{{- $name := eq $event "post-delete" | ternary "lift-holds" "after-upgrade" }}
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
{{- end }}

{{- /*
An evictor lifts its holds as it stops, unless it has crashed or its role went first. This hook runs after the role has
gone, when no new hold can be placed: after an uninstall, or after an upgrade that turns holds off.
*/}}
{{- $settings := include "unseat.settings" . | fromJson }}
{{- $hadHolds := and .Values.rbac.create (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "unseat.globalName" (list . "holds"))) }}
{{- if or $settings.holds $hadHolds }}
{{- $hook := dict "helm.sh/hook" ($settings.holds | ternary "post-delete" "post-upgrade,post-delete") "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $account := .Values.serviceAccount.name }}
{{- if or .Values.rbac.create .Values.serviceAccount.create }}
{{- $account = printf "%s-lift-holds" (include "unseat.fullname" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "unseat.metadata" (list . "lift-holds") | nindent 2 }}
  annotations: {{ toJson $hook }}
{{- end }}
{{- if .Values.rbac.create }}
{{- include "unseat.grant" (dict "root" . "name" "lift-holds" "account" $account "rules" (include "unseat.rules.holds" .) "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "unseat.metadata" (list . "lift-holds") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    {{- include "unseat.pod" (list . "lift-holds") | trim | nindent 4 }}
      restartPolicy: Never
      serviceAccountName: {{ $account }}
      {{ include "unseat.token" . }}
      containers:
        - {{ include "unseat.container" (list . "lift-holds") | indent 10 | trim }}
          args: [lift-holds, --cluster={{ .Values.cluster }}]
          {{- with .Values.extraServiceAccountVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with .Values.extraServiceAccountVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
{{- end }}

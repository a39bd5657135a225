{{- /*
The webhook's certificate without cert-manager. The chart renders an empty Secret and no caBundle, so every render is
the same, and this pod fills both in. It has its own account, since whoever may patch a webhook can change any new pod.
*/}}
{{- $webhook := (include "unseat.settings" . | fromJson).webhook }}
{{- if $webhook.ownCertificate }}
{{- $namespace := include "unseat.namespace" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "unseat.metadata" (list . "webhook") | nindent 2 }}
{{- $account := .Values.serviceAccount.name }}
{{- if or .Values.rbac.create .Values.serviceAccount.create }}
{{- $account = printf "%s-certificate" (include "unseat.fullname" .) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "unseat.metadata" (list . "certificate") | nindent 2 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $rules := include "unseat.rules.edit" (list "" "secrets" $webhook.secret) }}
{{- include "unseat.grant" (dict "root" . "name" "certificate" "account" $account "rules" $rules "namespace" $namespace) }}
{{- $rules = include "unseat.rules.edit" (list "admissionregistration.k8s.io" "mutatingwebhookconfigurations" $webhook.configuration) }}
{{- include "unseat.grant" (dict "root" . "name" "ca-bundle" "account" $account "rules" $rules) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "unseat.metadata" (list . "certificate") | nindent 2 }}
  {{- with .Values.deploymentAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: 1
  {{- include "unseat.revisionHistory" . | nindent 2 }}
  selector:
    matchLabels: {{ include "unseat.selector" (list . "certificate") }}
  template:
    {{- include "unseat.pod" (list . "certificate") | trim | nindent 4 }}
      serviceAccountName: {{ $account }}
      {{ include "unseat.token" . }}
      containers:
        - {{ include "unseat.container" (list . "certificate") | indent 10 | trim }}
          args:
            - webhook-certificate
            - --namespace={{ $namespace }}
            - --secret={{ $webhook.secret }}
            - --service={{ include "unseat.fullname" . }}-webhook
            - --webhook-configuration={{ $webhook.configuration }}
            - --http-address=:8080
            {{- with get (.Values.cmdOptions | default dict) "logging-format" }}
            - --logging-format={{ . }}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            timeoutSeconds: 5
          {{- with .Values.extraServiceAccountVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with .Values.extraServiceAccountVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
{{- end }}

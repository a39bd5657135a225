{{- $webhook := (include "unseat.settings" . | fromJson).webhook }}
{{- if ($webhook.certManager).enabled }}
{{- $name := include "unseat.fullname" . }}
{{- if not $webhook.certManager.issuerRef }}
{{- /* A long-lived authority signs the certificate, so that a renewal does not change the caBundle. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "unseat.metadata" (list . "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "unseat.metadata" (list . "authority") | nindent 2 }}
spec:
  isCA: true
  commonName: unseat webhook authority
  duration: 87600h0m0s
  secretName: {{ $name }}-authority
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "unseat.metadata" (list . "authority") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-authority}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "unseat.metadata" (list . "webhook") | nindent 2 }}
spec:
  dnsNames: [{{ $name }}-webhook.{{ include "unseat.namespace" . }}.svc]
  secretName: {{ $webhook.secret }}
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "name" (printf "%s-authority" $name)) | toJson }}
{{- end }}

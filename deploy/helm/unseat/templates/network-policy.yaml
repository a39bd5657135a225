{{- if .Values.networkPolicy.enabled }}
{{- $settings := include "unseat.settings" . | fromJson }}
{{- range $settings.services }}
{{- /* The others need the API server, and an outside NATS has an address that the chart cannot know. */}}
{{- $confined := and $settings.ownNats (not (has . $settings.accounts)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "unseat.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "unseat.selector" (list $ .) }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- with and (eq . $settings.evictor) $settings.webhook }}
    - ports: [{port: {{ int .port }}}]
      {{- with $.Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  egress:
    {{- if $confined }}
    - ports: [{port: 4222}]
      to:
        - podSelector:
            matchLabels: {{ include "unseat.selector" (list $ "nats") }}
    # OpenShift's DNS pods listen on 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    {{- else }}
    - {}
    {{- end }}
{{- end }}
{{- if $settings.webhook.ownCertificate }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "unseat.metadata" (list . "certificate") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "unseat.selector" (list . "certificate") }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress: [{}]
{{- end }}
{{- if $settings.ownNats }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "unseat.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "unseat.selector" (list . "nats") }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchLabels: {{ include "unseat.selector" (list . "") }}
        {{- range .Values.networkPolicy.natsFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}

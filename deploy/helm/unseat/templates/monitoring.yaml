{{- $name := include "unseat.fullname" . }}
{{- $namespace := include "unseat.namespace" . }}
{{- if or .Values.service.enabled .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "unseat.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "unseat.selector" (list . "") }}
  ports:
    # By name, which leaves out the NATS pod.
    - {name: http-metrics, port: 8080, targetPort: http}
  {{- range $key, $value := pick .Values.service "ipFamilyPolicy" "ipFamilies" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
{{- with .Values.serviceMonitor }}
---
apiVersion: {{ .apiVersion }}
kind: ServiceMonitor
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .namespace | default $namespace | quote }}
  labels: {{ include "unseat.labels" (list $ "metrics" .additionalLabels) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $namespace }}]
  selector:
    matchLabels: {{ include "unseat.selector" (list $ "metrics") }}
  endpoints:
    - port: http-metrics
      honorLabels: {{ .honorLabels | default false }}
      {{- range $key, $value := pick . "interval" "relabelings" "metricRelabelings" }}
      {{- with $value }}
      {{ $key }}: {{ tpl (toYaml .) $ | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- /* Helm can read a duration only by adding it to a date. */}}
{{- $timeout := ((include "unseat.settings" . | fromJson).policy.unseat).moveTimeout | default "10m" | toString }}
{{- $date := toDate "2006-01-02" "2000-01-01" }}
{{- $seconds := sub (dateModify $timeout $date | unixEpoch) (unixEpoch $date) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "unseat.metadata" (list . "alerts" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "release_seconds) > 600" (printf "release_seconds) > %d" $seconds) | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "unseat.metadata" (list . "dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  unseat.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

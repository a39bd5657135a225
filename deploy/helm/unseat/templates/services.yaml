{{- $settings := include "unseat.settings" . | fromJson }}
{{- $options := .Values.cmdOptions | default dict }}
{{- $nats := .Values.nats }}
{{- $name := include "unseat.fullname" . }}
{{- range $service := $settings.services }}
{{- $hasAccount := has $service $settings.accounts }}
{{- $login := and (ne $service "run") (ne $nats.auth "none") }}
{{- $webhook := and (eq $service $settings.evictor) $settings.webhook }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "unseat.metadata" (list $ $service) | nindent 2 }}
  {{- with $.Values.deploymentAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- if eq $service "planner" }}
  {{- if not $.Values.planner.autoscaling.enabled }}
  replicas: {{ int $.Values.planner.replicas }}
  {{- end }}
  {{- else if and $settings.dryRun (eq $service $settings.evictor) }}
  {{- /* A dry run takes no Lease, so a second one would report everything twice. */}}
  replicas: {{ min 1 $.Values.replicas }}
  {{- else }}
  replicas: {{ int $.Values.replicas }}
  {{- end }}
  {{- include "unseat.revisionHistory" $ | nindent 2 }}
  selector:
    matchLabels: {{ include "unseat.selector" (list $ $service) }}
  template:
    {{- include "unseat.pod" (list $ $service) | trim | nindent 4 }}
      {{- if $hasAccount }}
      serviceAccountName: {{ include "unseat.account" (list $ $service) }}
      {{ include "unseat.token" $ }}
      {{- else }}
      {{- /* If the key were left out, the API server would restore the earlier account from the alias serviceAccount. */}}
      serviceAccountName: default
      automountServiceAccountToken: false
      {{- end }}
      {{- if eq $service $settings.evictor }}
      {{- /* Before it stops, it gives released pods back, for up to 20 s, and lifts its holds, for up to 10 s. */}}
      terminationGracePeriodSeconds: 45
      {{- end }}
      {{- with $.Values.initContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - {{ include "unseat.container" (list $ $service) | indent 10 | trim }}
          args:
            - {{ $service }}
            - --policy-config-file=/etc/unseat/policy/policy.yaml
            - --cluster={{ $.Values.cluster }}
            - --http-address=:8080
            {{- if $hasAccount }}
            - --leader-elect-resource-namespace={{ include "unseat.namespace" $ }}
            {{- end }}
            {{- if and (eq $service $settings.watcher) (not (has $settings.autoscalerNamespace (list "" "kube-system"))) }}
            - --cluster-autoscaler-namespace={{ $settings.autoscalerNamespace }}
            {{- end }}
            {{- if eq $service $settings.evictor }}
            - --descheduling-interval={{ $settings.interval }}
            {{- if $settings.dryRun }}
            - --dry-run
            {{- end }}
            {{- with get $options "feature-gates" }}
            - {{ printf "--feature-gates=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- with $webhook }}
            - --webhook-address=:{{ int .port }}
            - --webhook-cert-dir=/etc/unseat/webhook
            {{- end }}
            {{- range $key, $value := pick $options "v" "logging-format" }}
            {{- if not (kindIs "invalid" $value) }}
            - {{ printf "--%s=%v" $key $value | quote }}
            {{- end }}
            {{- end }}
            {{- if ne $service "run" }}
            - {{ printf "--nats-url=%s" ($nats.url | default (printf "nats://%s-nats:4222" $name)) | quote }}
            {{- end }}
            {{- if and $login (eq $nats.auth "creds") }}
            - --nats-creds=/etc/unseat/login/{{ $service }}
            {{- else if $login }}
            - --nats-user={{ $service }}
            - --nats-password-file=/etc/unseat/login/{{ $service }}
            {{- end }}
            {{- if $nats.tls.secretName }}
            - --nats-ca=/etc/unseat/tls/ca.crt
            {{- end }}
            {{- if $nats.tls.handshakeFirst }}
            - --nats-tls-first
            {{- end }}
            {{- if $nats.tls.clientCertificate }}
            - --nats-cert=/etc/unseat/tls/tls.crt
            - --nats-key=/etc/unseat/tls/tls.key
            {{- end }}
            {{- if eq $service "watcher" }}
            - --nats-replicas={{ int $nats.streamReplicas }}
            - --retention={{ $nats.retention }}
            {{- with $nats.retentionSize }}
            - --retention-size={{ . }}
            {{- end }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- with $webhook }}
            - {name: webhook, containerPort: {{ int .port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            {{- /* The whole folder: the kubelet never updates a file that is mounted by subPath. */}}
            - {name: policy, mountPath: /etc/unseat/policy, readOnly: true}
            {{- if $login }}
            - {name: login, mountPath: /etc/unseat/login, readOnly: true}
            {{- end }}
            {{- if $nats.tls.secretName }}
            - {name: tls, mountPath: /etc/unseat/tls, readOnly: true}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, mountPath: /etc/unseat/webhook, readOnly: true}
            {{- end }}
            {{- range $hasAccount | ternary $.Values.extraServiceAccountVolumeMounts list }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: policy, configMap: {name: {{ $name }}-policy}}
        {{- if $login }}
        - name: login
          secret:
            secretName: {{ include "unseat.natsSecret" $ }}
            items: [{key: {{ $service }}, path: {{ $service }}}]
        {{- end }}
        {{- with $nats.tls.secretName }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $webhook }}
        {{- /* With the keys named, the kubelet starts the pod only once the Secret has them. */}}
        - name: webhook
          secret:
            secretName: {{ quote .secret }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- range $hasAccount | ternary $.Values.extraServiceAccountVolumes list }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- if and .Values.planner.autoscaling.enabled (has "planner" $settings.services) }}
{{- with .Values.planner.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "unseat.metadata" (list $ "planner") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-planner}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: {{ quote .targetCPU }}}
  behavior:
    # A scope that changes hands settles anew, and a new planner is busy while it loads the cluster.
    scaleUp: {stabilizationWindowSeconds: 120}
    scaleDown: {stabilizationWindowSeconds: 900}
{{- end }}
{{- end }}

{{- define "unseat.natsConfig" -}}
port: 4222
http_port: 8222
# Left to itself it takes a share of the free space at each start, and so refuses streams that have grown.
jetstream {store_dir: "/data", max_file_store: {{ .Values.nats.persistence.size }}}

{{ .Files.Get "files/nats-permissions.conf" | replace "CLUSTER" .Values.cluster }}
authorization {
  users: [
    {{- range list "watcher" "planner" "evictor" "auditor" }}
    {user: {{ . }}, password: ${{ upper . }}_PASSWORD, permissions: ${{ upper . }}}
    {{- end }}
  ]
}
{{- end }}

{{- if (include "unseat.settings" . | fromJson).ownNats }}
{{- $name := printf "%s-nats" (include "unseat.fullname" .) }}
{{- $users := list "watcher" "planner" "evictor" "auditor" }}
{{- $nats := .Values.nats }}
{{- include "unseat.checkVolume" . }}
{{- $checksums := dict "checksum/config" (include "unseat.natsConfig" . | sha256sum) }}
{{- if not $nats.existingSecret }}
{{- $kept := (lookup "v1" "Secret" (include "unseat.namespace" .) $name).data | default dict }}
{{- $passwords := dict }}
{{- range $users }}
  {{- /* Letters only: nats-server parses a variable's value, and would take a leading digit for a number. */}}
  {{- $_ := set $passwords . (get $kept . | default (randAlpha 32 | b64enc)) }}
{{- end }}
{{- /* Without a cluster to look at, each render makes new passwords, and the server reads them only at its start. */}}
{{- $_ := set $checksums "checksum/passwords" (toJson $passwords | sha256sum) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "unseat.metadata" (list . "nats") | nindent 2 }}
data: {{ toJson $passwords }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "unseat.metadata" (list . "nats") | nindent 2 }}
data:
  nats.conf: |
    {{- include "unseat.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "unseat.metadata" (list . "nats") | nindent 2 }}
spec:
  selector: {{ include "unseat.selector" (list . "nats") }}
  ports:
    - {name: nats, port: 4222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "unseat.metadata" (list . "nats") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  {{- include "unseat.revisionHistory" . | nindent 2 }}
  selector:
    matchLabels: {{ include "unseat.selector" (list . "nats") }}
  template:
    {{- include "unseat.pod" (list . "nats" $checksums) | trim | nindent 4 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote $nats.image }}
          command: [nats-server]
          args: [--config=/etc/nats/nats.conf]
          securityContext: {{ include "unseat.securityContext" (list . .Values.securityContext) }}
          resources: {{ toJson $nats.resources }}
          env:
            {{- with (($nats.resources).limits).memory }}
            {{- /* Go's collector does not know the container's limit. */}}
            - {name: GOMEMLIMIT, value: {{ mulf (include "unseat.bytes" .) 0.8 | int64 | quote }}}
            {{- end }}
            {{- range $users }}
            - name: {{ upper . }}_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ include "unseat.natsSecret" $ }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
  {{- if not $nats.persistence.enabled }}
        - {name: data, emptyDir: {sizeLimit: {{ $nats.persistence.size }}}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $nats.persistence.size }}}}
        {{- with $nats.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
{{- end }}

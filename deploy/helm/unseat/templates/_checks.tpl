{{/* Upstream's values that mean nothing here, and do no harm. The notes name those that were given. */}}
{{- define "unseat.idleKeys" -}}
activeDeadlineSeconds annotations command cronJobAnnotations cronJobApiVersion cronJobLabels failedJobsHistoryLimit
jobAnnotations jobLabels leaderElection livenessProbe podSecurityPolicy ports startingDeadlineSeconds
successfulJobsHistoryLimit ttlSecondsAfterFinished
{{- end }}

{{- define "unseat.idleOptions" -}}
^(leader-elect.*|client-connection-(qps|burst)|vmodule|log-.+|otel-.+)$
{{- end }}

{{/* What values.schema.json cannot say in plain words. */}}
{{- define "unseat.check" -}}
{{- $values := .Values }}
{{- if eq (base $values.image.repository) "descheduler" }}
  {{- fail "image.repository names upstream's image; name unseat's" }}
{{- end }}
{{- if and (eq $values.image.repository "unseat") (regexMatch `^v0\.[23][0-9]\.` (toString $values.image.tag)) }}
  {{- fail "image.tag is a version of upstream; remove it" }}
{{- end }}
{{- if and (kindIs "float64" $values.image.tag) (or (ne (floor $values.image.tag) $values.image.tag) (gt $values.image.tag 1e15)) }}
  {{- fail "image.tag was read as a number, which may have changed it; put it in quotes" }}
{{- end }}
{{- if and $values.command (ne (toJson $values.command) `["/bin/descheduler"]`) }}
  {{- fail "command cannot be changed; remove it" }}
{{- end }}
{{- if not $values.deschedulerPolicy }}
  {{- fail "deschedulerPolicy is empty; the chart needs the policy, to grant what it asks for" }}
{{- end }}
{{- if or $values.deschedulerPolicy.strategies (ne ($values.deschedulerPolicyAPIVersion | default "descheduler/v1alpha2") "descheduler/v1alpha2") }}
  {{- fail "deschedulerPolicyAPIVersion must be descheduler/v1alpha2, which has profiles in place of deschedulerPolicy.strategies" }}
{{- end }}
{{- range $key, $_ := $values.cmdOptions }}
  {{- $mapped := list "v" "logging-format" "feature-gates" "descheduling-interval" "dry-run" }}
  {{- if not (or (has $key $mapped) (regexMatch (include "unseat.idleOptions" $) $key)) }}
    {{- fail (printf "cmdOptions.%s has no counterpart in this chart; remove it. These have: %s" $key (join ", " $mapped)) }}
  {{- end }}
{{- end }}
{{- if not (or $values.serviceAccount.create $values.serviceAccount.name) }}
  {{- fail "serviceAccount.name must name an existing account when serviceAccount.create is false" }}
{{- end }}
{{- with and (ne $values.mode "single") $values.nats }}
  {{- $date := toDate "2006-01-02" "2000-01-01" }}
  {{- if and .retention (not (contains "d" .retention)) (lt (sub (dateModify .retention $date | unixEpoch) (unixEpoch $date)) 600) }}
    {{- fail "nats.retention must be at least 10m, to reach back to the last snapshot" }}
  {{- else if and .retentionSize (lt (include "unseat.bytes" .retentionSize | float64) 16777216.0) }}
    {{- fail "nats.retentionSize must be at least 16Mi" }}
  {{- end }}
{{- end }}
{{- with $values.nats }}
  {{- if contains "@" .url }}
    {{- fail "nats.url must hold no password, which would show in the pods' arguments; use nats.existingSecret" }}
  {{- else if and .url (eq $values.mode "single") }}
    {{- fail "nats.url needs mode: services; the single pod uses no NATS" }}
  {{- else if and .url (ne .auth "none") (not .existingSecret) }}
    {{- fail "nats.url needs nats.existingSecret, or nats.auth: none" }}
  {{- else if and (not .url) (or (ne .auth "password") .tls.secretName .tls.handshakeFirst (gt (int .streamReplicas) 1)) }}
    {{- fail "nats.auth, nats.tls and nats.streamReplicas are for an outside NATS; set nats.url" }}
  {{- else if and .tls.clientCertificate (not .tls.secretName) }}
    {{- fail "nats.tls.clientCertificate needs nats.tls.secretName" }}
  {{- else if and (not .url) (ne $values.mode "single") .retentionSize }}
    {{- if ge (include "unseat.bytes" .retentionSize | float64) (include "unseat.bytes" .persistence.size | float64) }}
      {{- fail "nats.retentionSize must be below nats.persistence.size, or NATS has no room for the streams; about 60% of it suits" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a list: surge.enabled, then the policy's settings. */}}
{{- define "unseat.checkSurgeOnEviction" -}}
{{- $own := last . }}
{{- if eq (toString $own.surgeOnEviction) "false" }}
  {{- fail "surge.onEviction contradicts deschedulerPolicy.unseat.surgeOnEviction; remove the latter" }}
{{- else if or (eq (toString $own.surge) "false") (not (or (first .) $own.surge)) }}
  {{- fail "surge.onEviction needs surge; set surge.enabled, or turn both off" }}
{{- end }}
{{- end }}

{{/* Takes the values under `steering`, which both webhooks share. */}}
{{- define "unseat.checkWebhook" -}}
{{- with . }}
  {{- if eq (int .port) 8080 }}
    {{- fail "steering.port cannot be 8080, which serves the probes and metrics" }}
  {{- else if and .existingSecret .certManager.enabled }}
    {{- fail "steering.existingSecret and steering.certManager both supply the certificate; keep one" }}
  {{- else if and .certManager.issuerRef (not .certManager.enabled) }}
    {{- fail "steering.certManager.issuerRef needs steering.certManager.enabled" }}
  {{- else if and .certManager.issuerRef (not (.certManager.issuerRef).name) }}
    {{- fail "steering.certManager.issuerRef needs a name" }}
  {{- else if and .existingSecret (not (or .caBundle .annotations)) }}
    {{- fail "steering.existingSecret needs steering.caBundle, or steering.annotations for a controller that injects it" }}
  {{- else if and .caBundle (not .existingSecret) }}
    {{- fail "steering.caBundle needs steering.existingSecret" }}
  {{- else if and .caBundle (not (contains "-----BEGIN CERTIFICATE-----" (toString .caBundle))) }}
    {{- fail "steering.caBundle must be PEM text, not base64 or a file's name; give it with --set-file" }}
  {{- else if contains "PRIVATE KEY" (toString .caBundle) }}
    {{- fail "steering.caBundle holds a private key; give only certificates" }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the policy's settings. */}}
{{- define "unseat.checkSteering" -}}
{{- if eq (toString .steering) "false" }}
  {{- fail "steering.enabled contradicts deschedulerPolicy.unseat.steering; remove the latter" }}
{{- else if not (kindIs "slice" (.unsteeredNamespaces | default list)) }}
  {{- fail "deschedulerPolicy.unseat.unsteeredNamespaces must be a list" }}
{{- end }}
{{- range .unsteeredNamespaces }}
  {{- if not (regexMatch `^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` (toString .)) }}
    {{- fail (printf "deschedulerPolicy.unseat.unsteeredNamespaces: %q is not a namespace's name" (toString .)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
A StatefulSet's claim template cannot change. The API server would refuse it only after Helm had applied the rest, and
NATS would then have limits that its volume cannot hold. A claim also outlasts its StatefulSet.
*/}}
{{- define "unseat.checkVolume" -}}
{{- $name := printf "%s-nats" (include "unseat.fullname" .) }}
{{- $namespace := include "unseat.namespace" . }}
{{- $wanted := .Values.nats.persistence }}
{{- $bytes := include "unseat.bytes" $wanted.size | float64 }}
{{- $delete := printf "kubectl -n %s delete statefulset %s" $namespace $name }}
{{- $claim := printf "data-%s-0" $name }}
{{- $resize := printf `kubectl -n %s patch pvc %s -p '{"spec":{"resources":{"requests":{"storage":"%s"}}}}'` $namespace $claim $wanted.size }}
{{- $anew := printf "%s && kubectl -n %s delete pvc %s --ignore-not-found" $delete $namespace $claim }}
{{- with lookup "apps/v1" "StatefulSet" $namespace $name }}
  {{- $present := (.spec.volumeClaimTemplates | default (list dict) | first).spec }}
  {{- if ne (empty $present) (empty $wanted.enabled) }}
    {{- fail (printf "nats.persistence.enabled cannot change in place. To give up NATS's history, run this and upgrade again: %s" $anew) }}
  {{- else if and $present (ne ($present.storageClassName | default "") ($wanted.storageClassName | default "")) }}
    {{- fail (printf "nats.persistence.storageClassName cannot change in place. To give up NATS's history, run this and upgrade again: %s" $anew) }}
  {{- else if $present }}
    {{- $size := $present.resources.requests.storage }}
    {{- if gt $bytes (include "unseat.bytes" $size | float64) }}
      {{- fail (printf "nats.persistence.size cannot change in place from %s. Run this and upgrade again: %s && %s --cascade=orphan" $size $resize $delete) }}
    {{- else if lt $bytes (include "unseat.bytes" $size | float64) }}
      {{- fail (printf "nats.persistence.size cannot shrink from %s. To give up NATS's history, run this and upgrade again: %s" $size $anew) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- with and $wanted.enabled (lookup "v1" "PersistentVolumeClaim" $namespace $claim) }}
  {{- if gt $bytes (include "unseat.bytes" .spec.resources.requests.storage | float64) }}
    {{- fail (printf "nats.persistence.size is more than the %s of the existing claim. Delete the claim, or run this first: %s" .spec.resources.requests.storage $resize) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a quantity, as text or as a number. */}}
{{- define "unseat.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- $number := toString . | trimSuffix $unit | float64 }}
{{- if not (and (hasKey $units $unit) (regexMatch "^[0-9.]" (toString .))) }}
  {{- fail (printf "%v is not a size; write one like 512Mi or 8Gi" .) }}
{{- end }}
{{- mulf $number (get $units $unit) }}
{{- end }}

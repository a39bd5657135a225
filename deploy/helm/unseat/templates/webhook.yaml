{{- $settings := include "unseat.settings" . | fromJson }}
{{- with $settings.webhook }}
{{- $service := printf "%s-webhook" (include "unseat.fullname" $) }}
{{- $namespace := include "unseat.namespace" $ }}
{{- /* Otherwise AKS edits the namespaceSelector and comes to own it, and Helm 4's next upgrade ends in a conflict. */}}
{{- $annotations := merge dict (.annotations | default dict) (dict "admissions.enforcer/disabled" "true") }}
{{- if .certManager.enabled }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace $service) }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "unseat.metadata" (list $ "webhook") | nindent 2 }}
spec:
  {{- /* A standby replica is ready too. One that is not ready may not know which pods to gate. */}}
  selector: {{ include "unseat.selector" (list $ $settings.evictor) }}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .configuration }}
  labels: {{ include "unseat.labels" (list $ "webhook") }}
  annotations: {{ toJson $annotations }}
webhooks:
  {{- if $settings.steers }}
  - name: steering.unseat.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    {{- /* If a later webhook gives the pod a node, this one is called again and takes its gate off. */}}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ int .timeoutSeconds }}
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ quote $namespace }}, path: /steer, port: 443}
      {{- /* Otherwise the key is left out, so that a later apply keeps the value that was filled in. */}}
      {{- with .caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson .skipped }}}
    {{- /* Other pods are never steered, so they need not wait for an answer. */}}
    matchConditions:
      - {name: has-an-owner, expression: "has(object.metadata.ownerReferences)"}
  {{- end }}
  {{- if .onEviction }}
  {{- /* It changes no object, but in this configuration it gets its caBundle in the same way as the other. */}}
  - name: eviction.unseat.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ int .timeoutSeconds }}
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ quote $namespace }}, path: /evict, port: 443}
      {{- with .caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
  {{- end }}
{{- end }}

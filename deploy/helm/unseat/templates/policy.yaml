apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "unseat.metadata" (list . "policy") | nindent 2 }}
data:
  policy.yaml: |
    {{- (include "unseat.settings" . | fromJson).policy | toYaml | nindent 4 }}

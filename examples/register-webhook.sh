#!/bin/sh
# Registers the steering webhook of an `unseat run` that the chart did not install, in kubectl's current context.
#
#     sh register-webhook.sh IP:PORT DIR
#
# The API server must be able to reach IP:PORT, an IPv4 address. DIR gets a certificate that lasts a year.
# To undo it: kubectl delete mutatingwebhookconfiguration unseat-steering
set -eu
address=${1:?give the IP:PORT at which the API server reaches unseat}
dir=${2:?give a folder for the certificate}

mkdir -p "$dir"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 -subj /CN=unseat \
  -addext "subjectAltName=IP:${address%:*}" -keyout "$dir/tls.key" -out "$dir/tls.crt"

kubectl apply -f - <<END
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: unseat-steering}
webhooks:
  - name: steering.unseat.internal
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 2
    clientConfig:
      url: https://$address/steer
      caBundle: $(openssl base64 -A -in "$dir/tls.crt")
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
END
echo "Start unseat run with: --webhook-address $address --webhook-cert-dir $dir"

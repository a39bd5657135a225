# Eight nodes after the day's peak, each about a quarter full. admin has only one pod.
# The namespace payments may be disturbed only from 22:00 to 06:00.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: payments,
       annotations: {unseat/windows: '{cron: "0 22 * * *", duration: 8h, timeZone: Europe/Berlin}'}}}
  - {apiVersion: v1, kind: Node, metadata: {name: n1, labels: {kubernetes.io/hostname: n1, pool: old}},
     status: &node {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: n2, labels: {kubernetes.io/hostname: n2, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n3, labels: {kubernetes.io/hostname: n3, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n4, labels: {kubernetes.io/hostname: n4, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n5, labels: {kubernetes.io/hostname: n5, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n6, labels: {kubernetes.io/hostname: n6, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n7, labels: {kubernetes.io/hostname: n7, pool: old}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: n8, labels: {kubernetes.io/hostname: n8, pool: old}}, status: *node}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, uid: web}, spec: {replicas: 8, selector: {matchLabels: {app: web}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-v1, namespace: shop, uid: web-v1,
       ownerReferences: [{kind: Deployment, name: web, uid: web, controller: true}]}, spec: {replicas: 8}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}},
     status: {currentHealthy: 8, desiredHealthy: 7, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-1, <<: &web {namespace: shop, labels: {app: web, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: web-v1, uid: web-v1, controller: true}]}},
     spec: {nodeName: n1, <<: &web-spec {containers: [{name: web, image: "web:1", resources: {requests: {cpu: 1, memory: 2Gi}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-2, <<: *web}, spec: {nodeName: n2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-3, <<: *web}, spec: {nodeName: n3, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-4, <<: *web}, spec: {nodeName: n4, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-5, <<: *web}, spec: {nodeName: n5, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-6, <<: *web}, spec: {nodeName: n6, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-7, <<: *web}, spec: {nodeName: n7, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-8, <<: *web}, spec: {nodeName: n8, <<: *web-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop, uid: cart}, spec: {replicas: 4, selector: {matchLabels: {app: cart}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: cart-v1, namespace: shop, uid: cart-v1,
       ownerReferences: [{kind: Deployment, name: cart, uid: cart, controller: true}]}, spec: {replicas: 4}}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-1, <<: &cart {namespace: shop, labels: {app: cart, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: cart-v1, uid: cart-v1, controller: true}]}},
     spec: {nodeName: n1, <<: &cart-spec {containers: [{name: cart, image: "cart:1", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}},
     status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-2, <<: *cart}, spec: {nodeName: n2, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-3, <<: *cart}, spec: {nodeName: n3, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-4, <<: *cart}, spec: {nodeName: n4, <<: *cart-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: admin, namespace: shop, uid: admin}, spec: {replicas: 1, selector: {matchLabels: {app: admin}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: admin-v1, namespace: shop, uid: admin-v1,
       ownerReferences: [{kind: Deployment, name: admin, uid: admin, controller: true}]}, spec: {replicas: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: admin-1, <<: &admin {namespace: shop, labels: {app: admin, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: admin-v1, uid: admin-v1, controller: true}]}},
     spec: {nodeName: n2, <<: &admin-spec {containers: [{name: admin, image: "admin:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]}},
     status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: ledger, namespace: payments, uid: ledger}, spec: {replicas: 4, selector: {matchLabels: {app: ledger}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: ledger-v1, namespace: payments, uid: ledger-v1,
       ownerReferences: [{kind: Deployment, name: ledger, uid: ledger, controller: true}]}, spec: {replicas: 4}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: ledger, namespace: payments}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: ledger}}},
     status: {currentHealthy: 4, desiredHealthy: 3, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-1, <<: &ledger {namespace: payments, labels: {app: ledger, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: ledger-v1, uid: ledger-v1, controller: true}]}},
     spec: {nodeName: n5, <<: &ledger-spec {containers: [{name: ledger, image: "ledger:1", resources: {requests: {cpu: 1, memory: 4Gi}}}]}},
     status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2, <<: *ledger}, spec: {nodeName: n6, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-3, <<: *ledger}, spec: {nodeName: n7, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-4, <<: *ledger}, spec: {nodeName: n8, <<: *ledger-spec}, status: *ready}

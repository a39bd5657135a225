# Zone c was lost, and its nodes have come back empty. web has a spread constraint, and cart has none.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: Node, metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}},
     status: &node {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: a2, labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: b2, labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: c2, labels: {kubernetes.io/hostname: c2, topology.kubernetes.io/zone: c}}, status: *node}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, uid: web}, spec: {replicas: 12, selector: {matchLabels: {app: web}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-v1, namespace: shop, uid: web-v1,
       ownerReferences: [{kind: Deployment, name: web, uid: web, controller: true}]}, spec: {replicas: 12}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}},
     status: {currentHealthy: 12, desiredHealthy: 11, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-1, <<: &web {namespace: shop, labels: {app: web, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: web-v1, uid: web-v1, controller: true}]}},
     spec: {nodeName: a1, <<: &web-spec {containers: [{name: web, image: "web:1", resources: {requests: {cpu: 1, memory: 2Gi}}}],
       topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway,
         labelSelector: {matchLabels: {app: web}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-2, <<: *web}, spec: {nodeName: a2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-3, <<: *web}, spec: {nodeName: b1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-4, <<: *web}, spec: {nodeName: b2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-5, <<: *web}, spec: {nodeName: a1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-6, <<: *web}, spec: {nodeName: a2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-7, <<: *web}, spec: {nodeName: b1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-8, <<: *web}, spec: {nodeName: b2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-9, <<: *web}, spec: {nodeName: a1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-10, <<: *web}, spec: {nodeName: a2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-11, <<: *web}, spec: {nodeName: b1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-12, <<: *web}, spec: {nodeName: b2, <<: *web-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop, uid: cart}, spec: {replicas: 6, selector: {matchLabels: {app: cart}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: cart-v1, namespace: shop, uid: cart-v1,
       ownerReferences: [{kind: Deployment, name: cart, uid: cart, controller: true}]}, spec: {replicas: 6}}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-1, <<: &cart {namespace: shop, labels: {app: cart, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: cart-v1, uid: cart-v1, controller: true}]}},
     spec: {nodeName: a1, <<: &cart-spec {containers: [{name: cart, image: "cart:1", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}},
     status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-2, <<: *cart}, spec: {nodeName: a2, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-3, <<: *cart}, spec: {nodeName: b1, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-4, <<: *cart}, spec: {nodeName: b2, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-5, <<: *cart}, spec: {nodeName: a1, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-6, <<: *cart}, spec: {nodeName: b1, <<: *cart-spec}, status: *ready}

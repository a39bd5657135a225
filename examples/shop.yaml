# A shop's cluster after its busiest hour: 20 nodes in three zones, several of them nearly idle, and one cordoned.
# It has the form of `kubectl get -o yaml`, cut down to what unseat reads, with anchors for the parts that repeat.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: search}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: payments}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: data}}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a1, labels: {kubernetes.io/hostname: node-a1, topology.kubernetes.io/zone: eu-1a}},
     status: &node {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a2, labels: {kubernetes.io/hostname: node-a2, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a3, labels: {kubernetes.io/hostname: node-a3, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a4, labels: {kubernetes.io/hostname: node-a4, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a5, labels: {kubernetes.io/hostname: node-a5, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a6, labels: {kubernetes.io/hostname: node-a6, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-a7, labels: {kubernetes.io/hostname: node-a7, topology.kubernetes.io/zone: eu-1a}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b1, labels: {kubernetes.io/hostname: node-b1, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b2, labels: {kubernetes.io/hostname: node-b2, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b3, labels: {kubernetes.io/hostname: node-b3, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b4, labels: {kubernetes.io/hostname: node-b4, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b5, labels: {kubernetes.io/hostname: node-b5, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b6, labels: {kubernetes.io/hostname: node-b6, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-b7, labels: {kubernetes.io/hostname: node-b7, topology.kubernetes.io/zone: eu-1b}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c1, labels: {kubernetes.io/hostname: node-c1, topology.kubernetes.io/zone: eu-1c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c2, labels: {kubernetes.io/hostname: node-c2, topology.kubernetes.io/zone: eu-1c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c3, labels: {kubernetes.io/hostname: node-c3, topology.kubernetes.io/zone: eu-1c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c4, labels: {kubernetes.io/hostname: node-c4, topology.kubernetes.io/zone: eu-1c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c5, labels: {kubernetes.io/hostname: node-c5, topology.kubernetes.io/zone: eu-1c}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: node-c6, labels: {kubernetes.io/hostname: node-c6, topology.kubernetes.io/zone: eu-1c}}, spec: {unschedulable: true}, status: *node}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: postgres, namespace: data, uid: postgres}, spec: {replicas: 3}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: postgres, namespace: data},
     spec: {maxUnavailable: 0, selector: {matchLabels: {app: postgres}}},
     status: {currentHealthy: 3, desiredHealthy: 3, disruptionsAllowed: 0}}
  - {apiVersion: v1, kind: Pod, metadata: {name: postgres-0, <<: &postgres {namespace: data, labels: {app: postgres}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: StatefulSet, name: postgres, uid: postgres, controller: true}]}},
     spec: {nodeName: node-a6, <<: &postgres-spec {containers: [{name: postgres, image: "postgres:1", resources: {requests: {cpu: 2000m, memory: 8Gi}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: postgres-1, <<: *postgres}, spec: {nodeName: node-b4, <<: *postgres-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: postgres-2, <<: *postgres}, spec: {nodeName: node-c5, <<: *postgres-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: kafka, namespace: data, uid: kafka}, spec: {replicas: 3}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kafka, namespace: data}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: kafka}}},
     status: {currentHealthy: 3, desiredHealthy: 2, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: kafka-0, <<: &kafka {namespace: data, labels: {app: kafka}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: StatefulSet, name: kafka, uid: kafka, controller: true}]}},
     spec: {nodeName: node-a6, <<: &kafka-spec {containers: [{name: kafka, image: "kafka:1", resources: {requests: {cpu: 1500m, memory: 6Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: kafka-1, <<: *kafka}, spec: {nodeName: node-b7, <<: *kafka-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: kafka-2, <<: *kafka}, spec: {nodeName: node-c1, <<: *kafka-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: indexer-vz66dv, namespace: search, uid: indexer-vz66dv, ownerReferences: [{kind: Deployment, name: indexer, uid: indexer, controller: true}]}, spec: {replicas: 4}}
  - {apiVersion: v1, kind: Pod, metadata: {name: indexer-vz66dv-jjk85, <<: &indexer {namespace: search, labels: {app: indexer}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: indexer-vz66dv, uid: indexer-vz66dv, controller: true}]}},
     spec: {nodeName: node-c1, <<: &indexer-spec {containers: [{name: indexer, image: "indexer:1", resources: {requests: {cpu: 1500m, memory: 6Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: indexer-vz66dv-7t65r, <<: *indexer}, spec: {nodeName: node-c4, <<: *indexer-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: indexer-vz66dv-jk4dq, <<: *indexer}, spec: {nodeName: node-b2, <<: *indexer-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: indexer-vz66dv-9hphw, <<: *indexer}, spec: {nodeName: node-b7, <<: *indexer-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-km2lt7, namespace: shop, uid: web-km2lt7, ownerReferences: [{kind: Deployment, name: web, uid: web, controller: true}]}, spec: {replicas: 14}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}},
     status: {currentHealthy: 14, desiredHealthy: 13, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-zkt6f, <<: &web {namespace: shop, labels: {app: web}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: web-km2lt7, uid: web-km2lt7, controller: true}]}},
     spec: {nodeName: node-a3, <<: &web-spec {containers: [{name: web, image: "web:1", resources: {requests: {cpu: 1000m, memory: 2Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-cx78z, <<: *web}, spec: {nodeName: node-a6, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-2p8v5, <<: *web}, spec: {nodeName: node-a6, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-kjvgt, <<: *web}, spec: {nodeName: node-a3, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-4mkd9, <<: *web}, spec: {nodeName: node-b3, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-zv9vs, <<: *web}, spec: {nodeName: node-a1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-2p9qj, <<: *web}, spec: {nodeName: node-c3, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-5rbjj, <<: *web}, spec: {nodeName: node-a3, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-7lft8, <<: *web}, spec: {nodeName: node-a1, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-dh677, <<: *web}, spec: {nodeName: node-a4, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-h44mn, <<: *web}, spec: {nodeName: node-c4, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-f9xcg, <<: *web}, spec: {nodeName: node-a4, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-b6f44, <<: *web}, spec: {nodeName: node-a2, <<: *web-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-km2lt7-2qsbb, <<: *web}, spec: {nodeName: node-b3, <<: *web-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: query-vr6vfm, namespace: search, uid: query-vr6vfm, ownerReferences: [{kind: Deployment, name: query, uid: query, controller: true}]}, spec: {replicas: 8}}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-7lmd8, <<: &query {namespace: search, labels: {app: query}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: query-vr6vfm, uid: query-vr6vfm, controller: true}]}},
     spec: {nodeName: node-c2, <<: &query-spec {containers: [{name: query, image: "query:1", resources: {requests: {cpu: 1000m, memory: 4Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-n26nd, <<: *query}, spec: {nodeName: node-a7, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-pzpv8, <<: *query}, spec: {nodeName: node-b2, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-g6ggr, <<: *query}, spec: {nodeName: node-a4, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-fd4vs, <<: *query}, spec: {nodeName: node-a1, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-xvl7q, <<: *query}, spec: {nodeName: node-c4, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-mwfdf, <<: *query}, spec: {nodeName: node-a4, <<: *query-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: query-vr6vfm-dw7ln, <<: *query}, spec: {nodeName: node-b5, <<: *query-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: catalog-g6vs2d, namespace: shop, uid: catalog-g6vs2d, ownerReferences: [{kind: Deployment, name: catalog, uid: catalog, controller: true}]}, spec: {replicas: 8}}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-gtrt8, <<: &catalog {namespace: shop, labels: {app: catalog}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: catalog-g6vs2d, uid: catalog-g6vs2d, controller: true}]}},
     spec: {nodeName: node-b3, <<: &catalog-spec {containers: [{name: catalog, image: "catalog:1", resources: {requests: {cpu: 1000m, memory: 2Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-gq6h4, <<: *catalog}, spec: {nodeName: node-c6, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-jrhm2, <<: *catalog}, spec: {nodeName: node-c2, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-n5kpb, <<: *catalog}, spec: {nodeName: node-c5, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-vgc99, <<: *catalog}, spec: {nodeName: node-b2, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-wqvc7, <<: *catalog}, spec: {nodeName: node-b1, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-s8ksg, <<: *catalog}, spec: {nodeName: node-c2, <<: *catalog-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: catalog-g6vs2d-k7xzw, <<: *catalog}, spec: {nodeName: node-a3, <<: *catalog-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: gateway-86ztxz, namespace: payments, uid: gateway-86ztxz, ownerReferences: [{kind: Deployment, name: gateway, uid: gateway, controller: true}]}, spec: {replicas: 6}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: gateway, namespace: payments}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: gateway}}},
     status: {currentHealthy: 6, desiredHealthy: 5, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-phlrn, <<: &gateway {namespace: payments, labels: {app: gateway}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: gateway-86ztxz, uid: gateway-86ztxz, controller: true}]}},
     spec: {nodeName: node-b6, <<: &gateway-spec {containers: [{name: gateway, image: "gateway:1", resources: {requests: {cpu: 1000m, memory: 4Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-rslng, <<: *gateway}, spec: {nodeName: node-a4, <<: *gateway-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-6b8gg, <<: *gateway}, spec: {nodeName: node-c6, <<: *gateway-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-jb7s6, <<: *gateway}, spec: {nodeName: node-c4, <<: *gateway-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-8n55t, <<: *gateway}, spec: {nodeName: node-c1, <<: *gateway-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: gateway-86ztxz-lw7vc, <<: *gateway}, spec: {nodeName: node-b5, <<: *gateway-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: cart-wj6wl7, namespace: shop, uid: cart-wj6wl7, ownerReferences: [{kind: Deployment, name: cart, uid: cart, controller: true}]}, spec: {replicas: 10}}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-4djld, <<: &cart {namespace: shop, labels: {app: cart}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: cart-wj6wl7, uid: cart-wj6wl7, controller: true}]}},
     spec: {nodeName: node-b7, <<: &cart-spec {containers: [{name: cart, image: "cart:1", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-s9mdz, <<: *cart}, spec: {nodeName: node-a1, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-cxmvf, <<: *cart}, spec: {nodeName: node-b5, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-cjk87, <<: *cart}, spec: {nodeName: node-c4, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-725ln, <<: *cart}, spec: {nodeName: node-b3, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-lx4zp, <<: *cart}, spec: {nodeName: node-c1, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-88p2h, <<: *cart}, spec: {nodeName: node-a4, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-2d9gd, <<: *cart}, spec: {nodeName: node-b6, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-bthds, <<: *cart}, spec: {nodeName: node-a1, <<: *cart-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: cart-wj6wl7-d5gzb, <<: *cart}, spec: {nodeName: node-a5, <<: *cart-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: ledger-2ghbll, namespace: payments, uid: ledger-2ghbll, ownerReferences: [{kind: Deployment, name: ledger, uid: ledger, controller: true}]}, spec: {replicas: 6}}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-59g2c, <<: &ledger {namespace: payments, labels: {app: ledger}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: ledger-2ghbll, uid: ledger-2ghbll, controller: true}]}},
     spec: {nodeName: node-c6, <<: &ledger-spec {containers: [{name: ledger, image: "ledger:1", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-x9c7z, <<: *ledger}, spec: {nodeName: node-a4, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-54nvr, <<: *ledger}, spec: {nodeName: node-c5, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-2cghj, <<: *ledger}, spec: {nodeName: node-b5, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-sfj9g, <<: *ledger}, spec: {nodeName: node-b5, <<: *ledger-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: ledger-2ghbll-z8rcl, <<: *ledger}, spec: {nodeName: node-b5, <<: *ledger-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: images-znfnqm, namespace: shop, uid: images-znfnqm, ownerReferences: [{kind: Deployment, name: images, uid: images, controller: true}]}, spec: {replicas: 10}}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-q27zh, <<: &images {namespace: shop, labels: {app: images}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: images-znfnqm, uid: images-znfnqm, controller: true}]}},
     spec: {nodeName: node-b5, <<: &images-spec {containers: [{name: images, image: "images:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-7r9sg, <<: *images}, spec: {nodeName: node-b5, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-bwnjt, <<: *images}, spec: {nodeName: node-c2, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-plwgm, <<: *images}, spec: {nodeName: node-c2, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-jmssm, <<: *images}, spec: {nodeName: node-c5, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-v9fzv, <<: *images}, spec: {nodeName: node-a5, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-ggvk6, <<: *images}, spec: {nodeName: node-c5, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-6kpbs, <<: *images}, spec: {nodeName: node-b2, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-4bhxh, <<: *images}, spec: {nodeName: node-a4, <<: *images-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: images-znfnqm-8sscs, <<: *images}, spec: {nodeName: node-a5, <<: *images-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: coredns-mghxcc, namespace: kube-system, uid: coredns-mghxcc, ownerReferences: [{kind: Deployment, name: coredns, uid: coredns, controller: true}]},
     spec: {replicas: 2}}
  - {apiVersion: v1, kind: Pod, metadata: {name: coredns-mghxcc-79rrw, <<: &coredns {namespace: kube-system, labels: {app: coredns}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: coredns-mghxcc, uid: coredns-mghxcc, controller: true}]}},
     spec: {nodeName: node-a7, <<: &coredns-spec {containers: [{name: coredns, image: "coredns:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]}}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: coredns-mghxcc-wc8g2, <<: *coredns}, spec: {nodeName: node-b7, <<: *coredns-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: admin-splm2s, namespace: shop, uid: admin-splm2s, ownerReferences: [{kind: Deployment, name: admin, uid: admin, controller: true}]}, spec: {replicas: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: admin-splm2s-q9q99, <<: &admin {namespace: shop, labels: {app: admin}, creationTimestamp: "2026-06-01T08:00:00Z",
       ownerReferences: [{kind: ReplicaSet, name: admin-splm2s, uid: admin-splm2s, controller: true}]}},
     spec: {nodeName: node-c3, <<: &admin-spec {containers: [{name: admin, image: "admin:1", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}}, status: *ready}

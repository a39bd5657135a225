# Spot capacity is back after a shortage: three spot nodes are nearly empty, and most pods run on four on-demand ones.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: Node, metadata: {name: demand-1, labels: {kubernetes.io/hostname: demand-1, eks.amazonaws.com/capacityType: ON_DEMAND}},
     status: &node {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: demand-2, labels: {kubernetes.io/hostname: demand-2, eks.amazonaws.com/capacityType: ON_DEMAND}},
     status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: demand-3, labels: {kubernetes.io/hostname: demand-3, eks.amazonaws.com/capacityType: ON_DEMAND}},
     status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: demand-4, labels: {kubernetes.io/hostname: demand-4, eks.amazonaws.com/capacityType: ON_DEMAND}},
     status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: spot-1, labels: {kubernetes.io/hostname: spot-1, eks.amazonaws.com/capacityType: SPOT}},
     status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: spot-2, labels: {kubernetes.io/hostname: spot-2, eks.amazonaws.com/capacityType: SPOT}},
     status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: spot-3, labels: {kubernetes.io/hostname: spot-3, eks.amazonaws.com/capacityType: SPOT}},
     status: *node}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, uid: web}, spec: {replicas: 9, selector: {matchLabels: {app: web}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-v1, namespace: shop, uid: web-v1,
       ownerReferences: [{kind: Deployment, name: web, uid: web, controller: true}]}, spec: {replicas: 9}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-1, <<: &web {namespace: shop, labels: {app: web, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: web-v1, uid: web-v1, controller: true}]}},
     spec: {nodeName: demand-1, <<: &spec {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 2, memory: 4Gi}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-2, <<: *web}, spec: {nodeName: demand-2, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-3, <<: *web}, spec: {nodeName: demand-3, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-4, <<: *web}, spec: {nodeName: demand-4, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-5, <<: *web}, spec: {nodeName: demand-1, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-6, <<: *web}, spec: {nodeName: demand-2, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-7, <<: *web}, spec: {nodeName: demand-3, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-8, <<: *web}, spec: {nodeName: demand-4, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: web-9, <<: *web}, spec: {nodeName: spot-1, <<: *spec}, status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: worker, namespace: shop, uid: worker}, spec: {replicas: 6, selector: {matchLabels: {app: worker}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: worker-v1, namespace: shop, uid: worker-v1,
       ownerReferences: [{kind: Deployment, name: worker, uid: worker, controller: true}]}, spec: {replicas: 6}}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-1, <<: &worker {namespace: shop, labels: {app: worker, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: worker-v1, uid: worker-v1, controller: true}]}},
     spec: {nodeName: demand-1, <<: *spec},
     status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-2, <<: *worker}, spec: {nodeName: demand-2, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-3, <<: *worker}, spec: {nodeName: demand-3, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-4, <<: *worker}, spec: {nodeName: demand-4, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-5, <<: *worker}, spec: {nodeName: spot-2, <<: *spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: worker-6, <<: *worker}, spec: {nodeName: spot-3, <<: *spec}, status: *ready}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {maxUnavailable: 2, selector: {matchLabels: {app: web}}},
     status: {currentHealthy: 9, desiredHealthy: 7, disruptionsAllowed: 2}}

# Six nodes with 8 GPUs each. 28 GPUs are free, but no whole node is.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: ml}}
  - {apiVersion: v1, kind: Node, metadata: {name: g1, labels: {kubernetes.io/hostname: g1, pool: gpu}},
     status: &node {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: g2, labels: {kubernetes.io/hostname: g2, pool: gpu}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: g3, labels: {kubernetes.io/hostname: g3, pool: gpu}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: g4, labels: {kubernetes.io/hostname: g4, pool: gpu}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: g5, labels: {kubernetes.io/hostname: g5, pool: gpu}}, status: *node}
  - {apiVersion: v1, kind: Node, metadata: {name: g6, labels: {kubernetes.io/hostname: g6, pool: gpu}}, status: *node}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: chat, namespace: ml, uid: chat}, spec: {replicas: 6, selector: {matchLabels: {app: chat}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: chat-v1, namespace: ml, uid: chat-v1,
       ownerReferences: [{kind: Deployment, name: chat, uid: chat, controller: true}]}, spec: {replicas: 6}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: chat, namespace: ml}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: chat}}},
     status: {currentHealthy: 6, desiredHealthy: 5, disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-1, <<: &chat {namespace: ml, labels: {app: chat, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: chat-v1, uid: chat-v1, controller: true}]}},
     spec: {nodeName: g1, <<: &chat-spec {containers: [{name: chat, image: "chat:1", resources: {requests: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-2, <<: *chat}, spec: {nodeName: g2, <<: *chat-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-3, <<: *chat}, spec: {nodeName: g3, <<: *chat-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-4, <<: *chat}, spec: {nodeName: g4, <<: *chat-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-5, <<: *chat}, spec: {nodeName: g5, <<: *chat-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: chat-6, <<: *chat}, spec: {nodeName: g6, <<: *chat-spec}, status: *ready}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: embed, namespace: ml, uid: embed}, spec: {replicas: 8, selector: {matchLabels: {app: embed}}}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: embed-v1, namespace: ml, uid: embed-v1,
       ownerReferences: [{kind: Deployment, name: embed, uid: embed, controller: true}]}, spec: {replicas: 8}}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-1, <<: &embed {namespace: ml, labels: {app: embed, pod-template-hash: v1},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: ReplicaSet, name: embed-v1, uid: embed-v1, controller: true}]}},
     spec: {nodeName: g1, <<: &embed-spec {containers: [{name: embed, image: "embed:1", resources: {requests: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}}}]}},
     status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-2, <<: *embed}, spec: {nodeName: g2, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-3, <<: *embed}, spec: {nodeName: g3, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-4, <<: *embed}, spec: {nodeName: g4, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-5, <<: *embed}, spec: {nodeName: g5, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-6, <<: *embed}, spec: {nodeName: g6, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-7, <<: *embed}, spec: {nodeName: g1, <<: *embed-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: embed-8, <<: *embed}, spec: {nodeName: g2, <<: *embed-spec}, status: *ready}

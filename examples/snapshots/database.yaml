# To be read together with quiet.yaml: a database on five of its nodes, whose budget allows no eviction.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: data}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: data, uid: db}, spec: {replicas: 5}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db, namespace: data}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}},
     status: {currentHealthy: 5, desiredHealthy: 5, disruptionsAllowed: 0}}
  - {apiVersion: v1, kind: Pod, metadata: {name: db-0, <<: &db {namespace: data, labels: {app: db},
       creationTimestamp: "2026-06-01T08:00:00Z", ownerReferences: [{kind: StatefulSet, name: db, uid: db, controller: true}]}},
     spec: {nodeName: n1, <<: &db-spec {containers: [{name: db, image: "db:1", resources: {requests: {cpu: 1, memory: 4Gi}}}]}},
     status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: db-1, <<: *db}, spec: {nodeName: n3, <<: *db-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: db-2, <<: *db}, spec: {nodeName: n4, <<: *db-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: db-3, <<: *db}, spec: {nodeName: n6, <<: *db-spec}, status: *ready}
  - {apiVersion: v1, kind: Pod, metadata: {name: db-4, <<: *db}, spec: {nodeName: n8, <<: *db-spec}, status: *ready}

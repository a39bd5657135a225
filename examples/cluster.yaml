# node-1 is cordoned. Of its pods, web-1 can go, db-1 waits for its budget, and cache-1 has no sibling.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-1
      labels: {kubernetes.io/hostname: node-1}
    spec: {unschedulable: true}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-2
      labels: {kubernetes.io/hostname: node-2}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-3
      labels: {kubernetes.io/hostname: node-3}
    status:
      allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]

  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: web-5d9c7
      namespace: shop
      uid: web-owner
      ownerReferences: [{kind: Deployment, name: web, uid: web-deployment, controller: true}]
    spec: {replicas: 2}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      namespace: shop
      labels: {app: web}
      ownerReferences: [{kind: ReplicaSet, name: web-5d9c7, uid: web-owner, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: web, image: "web:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    status:
      phase: Running
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-2
      namespace: shop
      labels: {app: web}
      ownerReferences: [{kind: ReplicaSet, name: web-5d9c7, uid: web-owner, controller: true}]
    spec:
      nodeName: node-2
      containers: [{name: web, image: "web:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    status:
      phase: Running
      conditions: [{type: Ready, status: "True"}]

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: db
      namespace: shop
      uid: db-owner
    spec: {replicas: 2}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-1
      namespace: shop
      labels: {app: db}
      ownerReferences: [{kind: StatefulSet, name: db, uid: db-owner, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: db, image: "db:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    status:
      phase: Running
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-2
      namespace: shop
      labels: {app: db}
      ownerReferences: [{kind: StatefulSet, name: db, uid: db-owner, controller: true}]
    spec:
      nodeName: node-2
      containers: [{name: db, image: "db:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    status:
      phase: Running
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: db, namespace: shop}
    spec:
      minAvailable: 2
      selector: {matchLabels: {app: db}}
    status: {currentHealthy: 2, desiredHealthy: 2, disruptionsAllowed: 0}

  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: cache-7f6b4
      namespace: shop
      uid: cache-owner
      ownerReferences: [{kind: Deployment, name: cache, uid: cache-deployment, controller: true}]
    spec: {replicas: 1}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cache-1
      namespace: shop
      labels: {app: cache}
      ownerReferences: [{kind: ReplicaSet, name: cache-7f6b4, uid: cache-owner, controller: true}]
    spec:
      nodeName: node-1
      containers: [{name: cache, image: "cache:1", resources: {requests: {cpu: 500m, memory: 1Gi}}}]
    status:
      phase: Running
      conditions: [{type: Ready, status: "True"}]

# What the services may do, for an installation in the namespace "unseat". Planners need no account at all.
# For `unseat run`, bind all four roles to one account.
# The chart grants the same. The roles after the bindings are bound to nobody: bind them only if the policy needs them.
# Those that may patch can change any field, so apply admission-policy.yaml with them.
apiVersion: v1
kind: ServiceAccount
metadata: {name: watcher, namespace: unseat}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: evictor, namespace: unseat}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-watcher}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes, services]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-evictor}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: unseat-leases, namespace: unseat}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: unseat-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: unseat-watcher}
subjects: [{kind: ServiceAccount, name: watcher, namespace: unseat}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: unseat-evictor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: unseat-evictor}
subjects: [{kind: ServiceAccount, name: evictor, namespace: unseat}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: unseat-leases, namespace: unseat}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: unseat-leases}
subjects:
  - {kind: ServiceAccount, name: watcher, namespace: unseat}
  - {kind: ServiceAccount, name: evictor, namespace: unseat}
---
# Only ConsolidateNodes and HighNodeUtilization use this. It belongs in Cluster Autoscaler's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: unseat-autoscaler-status, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: unseat-autoscaler-status, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: unseat-autoscaler-status}
subjects: [{kind: ServiceAccount, name: watcher, namespace: unseat}]
---
# For the evictor, with holdNodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-holds}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
---
# For the evictor, with steering.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-steering}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
# For the evictor, with surge. Keep it bound until no pod has the label unseat/released-by.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-surge}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
---
# For the evictor, with scaleInHints. Keep it bound until `unseat status` shows no hint.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-hints}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
# For the watcher, with surge.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-surge-watcher}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
---
# For the watcher, with the metrics provider KubernetesMetrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: unseat-usage}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [list]}

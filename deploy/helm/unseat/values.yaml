# A values file for the chart of kubernetes-sigs/descheduler works here too, or fails and names the key.

# Publish verdicts, and evict nothing. The permission to evict is granted only when this is false.
dryRun: true

# services: a watcher, planners and an evictor, on NATS.
# single: one pod with `unseat run` and no NATS. It keeps no history, and a restart forgets limits and back-offs.
mode: services

# Names the NATS subjects and streams, and the Leases. Clusters that share a NATS need different names.
cluster: default

image:
  repository: unseat
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The policy file, without apiVersion and kind. unseat's own settings go under the key `unseat`.
# It is rendered as a template. An upgrade changes it without a restart.
deschedulerPolicy:
  profiles:
    - name: default
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections: {defaultDisabled: [PodsWithLocalStorage], extraEnabled: [PodsWithPVC]}
        - name: RemoveDuplicates
        - name: RemovePodsHavingTooManyRestarts
          args: {podRestartThreshold: 100, includingInitContainers: true}
        - name: RemovePodsViolatingNodeAffinity
          args: {nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]}
        - name: RemovePodsViolatingNodeTaints
        - name: RemovePodsViolatingInterPodAntiAffinity
        - name: RemovePodsViolatingTopologySpreadConstraint
        - name: LowNodeUtilization
          args:
            thresholds: {cpu: 20, memory: 20, pods: 20}
            targetThresholds: {cpu: 50, memory: 50, pods: 50}
      plugins:
        balance:
          enabled: [RemoveDuplicates, RemovePodsViolatingTopologySpreadConstraint, LowNodeUtilization]
        deschedule:
          enabled:
            - RemovePodsHavingTooManyRestarts
            - RemovePodsViolatingNodeTaints
            - RemovePodsViolatingNodeAffinity
            - RemovePodsViolatingInterPodAntiAffinity

# The time over which maxNoOfPodsToEvict* count; 5m if empty.
deschedulingInterval: ""
# Or a cron schedule, in timeZone (UTC if empty). Each of its runs becomes a window with one run's worth of the limits.
schedule: ""
timeZone: ""
# Which of the two counts when both are set: Deployment for the interval, CronJob or empty for the schedule.
kind: ""
# Pauses evictions.
suspend: false

# v, logging-format, feature-gates, descheduling-interval or dry-run, as flags.
cmdOptions: {}

# Sends each replacement to a chosen node, through a mutating webhook in the evictor. A dry run plans as if it could,
# and gets no webhook. To leave namespaces out, list them in deschedulerPolicy.unseat.unsteeredNamespaces.
steering:
  enabled: false
  # The pods' port, which the API server must reach. This is the kubelet's number, which firewalls already let through.
  port: 10250
  # How long a new pod or an eviction waits for a webhook that does not answer, before it is admitted as it is.
  timeoutSeconds: 2
  # For the MutatingWebhookConfiguration.
  annotations: {}
  # By default a small pod of the release makes and renews the certificate. Or cert-manager does, from an authority of
  # the release's own unless issuerRef names one:
  certManager: {enabled: false, issuerRef: {}}
  # Or you do: a Secret with tls.crt and tls.key, and the PEM text of the authority that signed them.
  existingSecret: ""
  caBundle: ""

# Moves a Deployment's only pod without an outage: the old pod is evicted once its replacement is ready. The watcher
# then also reads Deployments and ResourceQuotas, and the evictor may list and patch pods. A dry run only plans it.
surge:
  enabled: false
  # Also when another tool evicts such a pod: a webhook denies that until the replacement is ready. Its port, timeout
  # and certificate are those under `steering`, whether or not that is enabled. A dry run gets no webhook.
  onEviction: false

# Gives pods a deletion cost, so that a scale-in frees the nodes that would be emptied next and keeps its workload's
# spread. The evictor may then patch pods. A dry run only shows which nodes are next.
scaleInHints:
  enabled: false

# If the policy enables ConsolidateNodes or HighNodeUtilization, the watcher reads its pools' minimum sizes from the
# ConfigMap cluster-autoscaler-status in this namespace, and a Role there lets it. With "", no such Role is made.
clusterAutoscaler:
  namespace: kube-system

# Of the watcher and the evictor, or of the single pod. One is active, and the others stand by.
replicas: 1

# A budget for each of the watcher, the evictor and the planners. A single planner and a dry run's evictor get none.
# With one replica, minAvailable: 1 blocks drains. maxUnavailable, if set, takes its place.
podDisruptionBudget:
  enabled: false
  minAvailable: 1
  maxUnavailable: ""
  unhealthyPodEvictionPolicy: ""
  annotations: {}

# Of each service. These suit up to 5,000 nodes; docs/performance.md has the measurements.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}

# `resources` here are merged over those above.
watcher:
  resources: {}
evictor:
  resources: {}
planner:
  resources: {}
  replicas: 1
  # A planner uses one core at most.
  autoscaling: {enabled: false, minReplicas: 1, maxReplicas: 4, targetCPU: 500m}

nats:
  # An outside NATS with JetStream, or several servers with commas. If empty, the chart runs one server.
  url: ""
  # password, creds (a JWT and NKey seed) or none. The chart's own server takes only passwords.
  auth: password
  # A Secret with each user's password or creds under the keys watcher, planner, evictor and, for the chart's own
  # server, auditor. If empty, the chart makes one and keeps it across upgrades.
  existingSecret: ""
  # For an outside NATS: a Secret with ca.crt and, for a client certificate, tls.crt and tls.key.
  # handshakeFirst is for a server that has handshake_first.
  tls: {secretName: "", clientCertificate: false, handshakeFirst: false}
  # Copies of each stream, in an outside NATS cluster.
  streamReplicas: 1
  # How long and how much of the events and decisions is kept; whichever is reached first ends them. 4Gi holds a week of
  # events at 4 changes a second, and 15 hours at 50, where a week needs 45Gi. `unseat status` gives your cluster's figure.
  # Snapshots come on top, so keep the size near 60% of the volume.
  retention: 168h
  retentionSize: 4Gi
  image: nats:2.15.1-alpine
  # Without a volume, losing the pod loses the history. docs/deploying.md says how to change these after installing.
  persistence: {enabled: true, size: 8Gi, storageClassName: ""}
  # GOMEMLIMIT is set to 80% of the memory limit.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the chart's NATS, besides the services. `kubectl port-forward` needs no entry.
  natsFrom: []
  # Those that may reach /metrics; anyone if empty.
  metricsFrom: []
  # Those that may reach the webhooks; anyone if empty. It must cover the API server's addresses.
  webhookFrom: []

# A ValidatingAdmissionPolicy that lets the evictor and the hooks change only unseat's own marks on pods and nodes.
admissionPolicy:
  # auto: with rbac.create, on Kubernetes 1.30 or later. Or true or false.
  enabled: auto
  # Labels and annotations that another admission webhook writes whenever a pod or node is updated.
  ignoredKeys: []

rbac:
  create: true
serviceAccount:
  # If false, the watcher and the evictor share the existing account `name`. If true, `name` is their accounts' prefix.
  create: true
  name: ""
  annotations: {}

# A headless Service for /metrics. A ServiceMonitor brings it along.
service: {enabled: false, ipFamilyPolicy: "", ipFamilies: []}
serviceMonitor:
  enabled: false
  apiVersion: monitoring.coreos.com/v1
  namespace: ""
  additionalLabels: {}
  interval: ""
  honorLabels: true # or the scrape's own `namespace` would replace the evicted pod's
  relabelings: []
  metricRelabelings: []
# files/alerts.yaml, as a PrometheusRule.
prometheusRule: {enabled: false, additionalLabels: {}}
# files/dashboard.json, in a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
deploymentAnnotations: {}
initContainers: []
# Of the Deployments and of NATS's StatefulSet; Kubernetes' default if null.
revisionHistoryLimit: null

# For every pod, NATS and the uninstall hook included.
priorityClassName: system-cluster-critical
schedulerName: ""
runtimeClassName: ""
# false gives each pod a user namespace.
hostUsers: null
podAnnotations: {}
podLabels: {}
nodeSelector: {}
affinity: {}
tolerations: []
topologySpreadConstraints: []
dnsConfig: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# Leaves the IDs of 1000 out of both contexts, for OpenShift to assign its own. auto: if the cluster has OpenShift's API.
# Or true or false.
openShift: auto

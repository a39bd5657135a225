"""Labels, annotations and taints that other programs give a meaning."""

import re

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
BETA_TOPOLOGY = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": REGION}
REVISION = "controller-revision-hash"
TEMPLATE_HASH = "pod-template-hash"
REVISION_KEYS = frozenset({REVISION, TEMPLATE_HASH, "rollouts-pod-template-hash"})  # the last is Argo Rollouts'
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LOWEST_DELETION_COST = -(2**31)

EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
REQUEST_EVICT_ONLY = "descheduler.alpha.kubernetes.io/request-evict-only"
EVICTION_IN_PROGRESS = "descheduler.alpha.kubernetes.io/eviction-in-progress"
MIRROR = "kubernetes.io/config.mirror"
CONFIG_SOURCE = "kubernetes.io/config.source"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"  # names, with commas between
DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # what Karpenter read before do-not-disrupt
DAEMONSET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"  # "true" if it need not leave a node that is removed

# Labels or annotations that, set to "true" on a pod, keep CAST AI and Spot from evicting it.
NO_REMOVAL = ("autoscaling.cast.ai/removal-disabled", "spotinst.io/restrict-scale-down")

# Labels or annotations that, set to "true" on a node, keep an autoscaler from removing it.
NO_SCALE_DOWN = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-consolidate",
    *NO_REMOVAL,
)

PRICE = "eks-node-viewer/instance-price"  # a node's label, for an hour
# The labels that name a node's pool. The first that a node has counts, so the instance type is last.
POOL_KEYS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool-id",
    "node.kubernetes.io/instance-type",
)
# The labels of spot capacity, with their values in lower case.
SPOT_LABELS = (
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
)

# Labels or taints of a control-plane node. The last two are RKE's.
CONTROL_PLANE_KEYS = frozenset(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "controlplane", "etcd")
)

# Labels that tell apart the pods of one operator's resource. The first that a pod has gives its role.
ROLE_KEYS = ("ray.io/node-type", "dask.org/component", "app.kubernetes.io/component")
# The labels of a pod that holds the state of a whole compute cluster, each with what it is called.
HEAD_LABELS = (
    ("ray.io/node-type", "head", "head of a Ray cluster"),
    ("dask.org/component", "scheduler", "scheduler of a Dask cluster"),
)

# Labels or annotations that put a pod in a gang, each with the one that gives the gang's size, if there is one.
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
GANG_KEYS = {
    "leaderworkerset.sigs.k8s.io/name": "leaderworkerset.sigs.k8s.io/size",
    "jobset.sigs.k8s.io/jobset-name": "",
    "kueue.x-k8s.io/pod-group-name": "kueue.x-k8s.io/pod-group-total-count",
    VOLCANO_GROUP: VOLCANO_MIN_MEMBER,
    "scheduling.volcano.sh/group-name": VOLCANO_MIN_MEMBER,
    "scheduling.x-k8s.io/pod-group": "",
    "pod-group.scheduling.sigs.k8s.io": "",
    "pod-group.scheduling.sigs.k8s.io/name": "pod-group.scheduling.sigs.k8s.io/min-available",
    "yunikorn.apache.org/task-group-name": "",
    "gang.scheduling.koordinator.sh/name": "gang.scheduling.koordinator.sh/min-available",
    "grove.io/podgang": "",
}

# How to know a node that stands for capacity which is made for each pod: by a label, or by a taint's key.
SERVERLESS_LABELS = (
    ("eks.amazonaws.com/compute-type", "fargate"),
    ("type", "virtual-kubelet"),
    ("liqo.io/type", "virtual-node"),
    ("node.kubernetes.io/instance-type", "eklet"),
)
SERVERLESS_KEYS = frozenset(
    {
        "virtual-kubelet.io/provider",
        "azure.com/aci",
        "node-role.kubernetes.io/virtual-node",
        "cloud.google.com/pod-isolation",
        "cloud.google.com/pod-slots",
    }
)

# The terms that a team can set, on a Namespace or on a pod.
OUR_PREFIX = "unseat/"
SURGE = "unseat/surge"  # "false" opts out
STEERING = "unseat/steering"  # so does this
WINDOWS = "unseat/windows"
TERMS = (STEERING, SURGE, WINDOWS)

LONGEST_ANNOTATION = 2000  # a longer value is cut, since every event of a pod would carry it

# No other annotation is kept, since they may hold secrets.
ANNOTATIONS = frozenset(
    {
        EVICT,
        PREFER_NO_EVICTION,
        REQUEST_EVICT_ONLY,
        EVICTION_IN_PROGRESS,
        MIRROR,
        CONFIG_SOURCE,
        DO_NOT_DISRUPT,
        DO_NOT_EVICT,
        SAFE_TO_EVICT,
        SAFE_LOCAL_VOLUMES,
        DAEMONSET_POD,
        *TERMS,
        *NO_SCALE_DOWN,
        *GANG_KEYS,
        *filter(None, GANG_KEYS.values()),
    }
)

# Our own taint, whose value is the installation's --cluster. Cluster Autoscaler leaves a taint with this prefix out
# when it copies a node as the template of its group.
HOLD = "status-taint.cluster-autoscaler.kubernetes.io/unseat-hold"
HOLD_KEYS = (HOLD, "unseat/hold")  # version 0.1 wrote the second, which is still read and lifted
STEERING_GATE = "unseat/steering"  # our scheduling gate
STEERING_LABEL = "unseat/gated-by"  # on a pod for as long as it has that gate; its value is --cluster
STEERING_CHECK = "unseat-steering-check"  # the fieldManager of a dry run that the webhook is to gate
NODE_ANNOTATION = "unseat/node"  # on the Event of an eviction; where the pod ran
REPLACEMENT_ANNOTATION = "unseat/replacement"  # on the Event of a surge's eviction; the UID of the new pod
RELEASED_LABEL = "unseat/released-by"  # on a pod that a surge took from its ReplicaSet; its value is --cluster
RELEASE = "unseat/release"  # the annotation beside that label, which holds a model.Release as JSON
# On a pod whose deletion cost is a scale-in hint; it holds a model.Hint. OUR_PREFIX is for the terms that teams set.
HINT = "scale-in.unseat/hint"
CORDON = "node.kubernetes.io/unschedulable"

# Taints that clear by themselves: node conditions, and what cloud, CNI and CSI agents set until they have started.
TRANSIENT_TAINT = re.compile(
    r"node\.kubernetes\.io/(unreachable|network-unavailable|\w+-pressure)"
    r"|node\.(cloudprovider\.kubernetes\.io|cluster\.x-k8s\.io)/uninitialized"
    r"|karpenter\.sh/unregistered"
    r"|(readiness\.k8s\.io|(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io)/.*"
    r"|.*not-ready"
)

# Taints, and conditions that are True, on a node that another program drains or shuts down.
DRAIN_TAINTS = frozenset(
    {
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "ToBeDeletedByClusterAutoscaler",
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/asg-lifecycle-termination",
        "aws-node-termination-handler/scheduled-maintenance",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
        "remediator.aks.microsoft.com/unschedulable",
        "node.cloudprovider.kubernetes.io/shutdown",
        "node.kubernetes.io/out-of-service",
    }
)
DRAIN_CONDITIONS = frozenset(
    {
        *("DrainInProgress", "Drained", "MaintenanceInProgress", "GracefulNodeShutdownInProgress"),  # Kubernetes 1.37
        *("PreemptScheduled", "TerminateScheduled", "RedeployScheduled"),  # AKS
        "Terminating",  # OpenShift, for a spot instance
    }
)
# The same for a node that is expected to go, but that nothing may be draining yet.
NOTICE_TAINTS = frozenset({"aws-node-termination-handler/rebalance-recommendation"})
NOTICE_CONDITIONS = frozenset({"MaintenancePlanned", "VMEventScheduled", "RebootScheduled"})
SCALE_DOWN_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"


# The entries of a node's `status.declaredFeatures` that the scheduler may require for a pod.
RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"
HOST_NETWORK_IN_USER_NAMESPACE = "UserNamespacesHostNetworkSupport"
DECLARED_FEATURES = (RESTART_ALL_CONTAINERS, HOST_NETWORK_IN_USER_NAMESPACE)

# The types of node conditions that report a fault, by the status with which they do. Anybody may add a condition, and
# many are harmless when True, such as SysctlChanged or EtcdIsVoter. So only these names count.
_FAULTS = {
    "True": re.compile(
        r".*(Pressure|Unavailable|Problem|Unhealthy|Deadlock|Offline|Errors)|(Frequent|Corrupt|Unhealthy).*"
        r"|Read[Oo]nly.*File[Ss]ystem|OutOfDisk|XfsShutdown|CperHardwareErrorFatal"
        r"|ResourceExhausted|StoragePressureRootFileSystem"  # GKE
        r"|GPUMissing|GPUClockThrottling|NVLinkStatusInactive|IBLinkFlapping"  # AKS
    ),
    "False": re.compile(r".+(Ready|Healthy)"),  # as in KernelReady, of EKS's node monitoring agent
}


def warns_of_node(condition: str, status: str) -> bool:
    """Whether a node's condition, other than Ready, says that the node is faulty or is going to be taken away."""
    if status == "True" and (condition in DRAIN_CONDITIONS or condition in NOTICE_CONDITIONS):
        return True
    return status in _FAULTS and bool(_FAULTS[status].fullmatch(condition))


# The starts of the names of resources that count as GPUs when they are idle, although they do not say "gpu".
OTHER_ACCELERATORS = ("nvidia.com/mig-", "google.com/tpu", "aws.amazon.com/neuron")


def is_gpu(resource: str) -> bool:
    """Most vendors name their GPUs like nvidia.com/gpu. Intel and Habana do not."""
    return resource.endswith(("/gpu", "/i915")) or resource in ("gpu.intel.com/xe", "habana.ai/gaudi")

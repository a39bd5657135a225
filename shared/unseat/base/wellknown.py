"""Labels, annotations and taints that other programs give a meaning."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_TOPOLOGY = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": REGION}
REVISION = "controller-revision-hash"
TEMPLATE_HASH = "pod-template-hash"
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
DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # what Karpenter read before do-not-disrupt

# Labels or annotations that, set to "true" on a node, keep an autoscaler from removing it.
NO_SCALE_DOWN = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-consolidate",
    "autoscaling.cast.ai/removal-disabled",
    "spotinst.io/restrict-scale-down",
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
RELEASED_LABEL = "unseat/released-by"  # on a pod that a surge took from its ReplicaSet; its value is --cluster
RELEASE = "unseat/release"  # the annotation beside that label, which holds a model.Release as JSON
CORDON = "node.kubernetes.io/unschedulable"
DRAIN_TAINTS = frozenset({"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"})
SCALE_DOWN_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"


def is_gpu(resource: str) -> bool:
    """Vendors name their GPUs nvidia.com/gpu, amd.com/gpu or gpu.intel.com/i915."""
    return resource.endswith(("/gpu", "/i915"))

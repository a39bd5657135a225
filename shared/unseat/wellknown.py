"""Labels, annotations and taints that other programs give a meaning."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_TOPOLOGY = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": REGION}
REVISION = "controller-revision-hash"

EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
REQUEST_EVICT_ONLY = "descheduler.alpha.kubernetes.io/request-evict-only"
EVICTION_IN_PROGRESS = "descheduler.alpha.kubernetes.io/eviction-in-progress"
MIRROR = "kubernetes.io/config.mirror"
CONFIG_SOURCE = "kubernetes.io/config.source"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
# No other annotation is kept, since they may hold secrets.
ANNOTATIONS = (
    EVICT,
    PREFER_NO_EVICTION,
    REQUEST_EVICT_ONLY,
    EVICTION_IN_PROGRESS,
    MIRROR,
    CONFIG_SOURCE,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
)

HOLD = "unseat/hold"  # our own taint; its value is the installation's --cluster
CORDON = "node.kubernetes.io/unschedulable"
DRAIN_TAINTS = frozenset({"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"})
SCALE_DOWN_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"

"""What evicting a pod would cost, and whether and where it comes back.

Planners call `balancing_refusal` before they move a pod to balance or to make room, `stranding_refusal` before any
eviction, `may_be_removed` before High empties a node, and `is_widespread` before they evict for a taint without room.
`protection` calls `own_node_refusal`. What a workload can spare at the moment is in `availability`.
"""

from functools import lru_cache

from unseat.base import wellknown
from unseat.base.selectors import Selector, Value
from unseat.cluster.state import Cluster, Usage
from unseat.cluster.workloads import named_node, needs_a_node, successor
from unseat.model import Node, NodeRules, PersistentVolume, Pod, Taint
from unseat.policy.rules import Rule
from unseat.policy.settings import Brakes
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import annotations
from unseat.rules.local_storage import follows_autoscaler, volumes_to_keep
from unseat.scheduling.filters import Filters
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat.scheduling.volumes import bound_volumes, shared_volume

_NODE_NAME_KEYS = (wellknown.HOSTNAME, "metadata.name")


def forces_eviction(pod: Pod) -> bool:
    """Whether it has the `evict` annotation, by which its team accepts what an eviction costs."""
    return annotations.word(pod.annotations.get(wellknown.EVICT, "false")) != "false"


def _is_virtual_machine(pod: Pod) -> bool:
    return wellknown.REQUEST_EVICT_ONLY in pod.annotations or pod.owner_kind.startswith("VirtualMachine")


def loses_work(pod: Pod) -> bool:
    """Whether it runs once to completion, whoever owns it. A virtual machine's pod never restarts, but migrates."""
    runs_once = pod.owner_kind == "Job" or pod.template.restart_policy != "Always"
    return runs_once and not pod.finished and not _is_virtual_machine(pod)


def lost_work_refusal(pod: Pod, remedy: str = "") -> Refusal:
    """For a pod that `loses_work`."""
    if pod.owner_kind == "Job":
        return Refusal(Reason.RUNNING_JOB, f"it belongs to a running Job, whose work would be lost{remedy}")
    detail = f"its restartPolicy is {pod.template.restart_policy}, so its work would be lost{remedy}"
    return Refusal(Reason.RUN_ONCE, detail)


def gang_of(pod: Pod) -> str | None:
    """The field, label or annotation that makes it one of several pods that only run together."""
    if pod.template.scheduling_group:
        return "spec.schedulingGroup"
    marks = pod.labels | pod.annotations
    for key in sorted(marks.keys() & wellknown.GANG_KEYS.keys()):
        # Volcano puts every pod that has no group in one that it names itself, and that needs just one member.
        implicit = key == wellknown.VOLCANO_GROUP and marks[key] == f"podgroup-{pod.owner_uid}"
        if marks.get(wellknown.GANG_KEYS[key], "1" if implicit else "") != "1":
            return key
    return None


def _names_one_node(selector: Selector) -> bool:
    return any(
        each.key in _NODE_NAME_KEYS and each.operator == "In" and len(each.values) == 1
        for each in selector.requirements
    )


def is_pinned(cluster: Cluster, pod: Pod) -> bool:
    """Whether its replacement can only be on the same node."""
    rules = pod.template.rules
    if named_node(cluster, pod) == pod.node != "" or _names_one_node(rules.selector):
        return True
    if rules.terms and len(rules.terms) == 1:
        term = rules.terms[0]
        if _names_one_node(term.labels) or _names_one_node(term.fields):
            return True
    if pod.owner_kind in ("", "ReplicaSet", "StatefulSet") or _is_virtual_machine(pod) or not pod.node:
        return False
    # kubectl leaves out managedFields, which show who set nodeName. Operators name or label such a pod after its node.
    return pod.name.endswith(f"-{pod.node}") or pod.node in pod.labels.values()


def own_node_refusal(node: Node) -> Refusal | None:
    """On Fargate, a virtual kubelet and the like, capacity is made for each pod, so no move improves anything."""
    keys = wellknown.SERVERLESS_KEYS
    if (
        not node.labels.items().isdisjoint(wellknown.SERVERLESS_LABELS)
        or not node.labels.keys().isdisjoint(keys)
        or (node.taints and any(taint.key in keys for taint in node.taints))
    ):
        return Refusal(
            Reason.OWN_NODE, f"node {node.name} is serverless, so its replacement would get one just like it"
        )
    return None


def balancing_refusal(cluster: Cluster, pod: Pod, rule: Rule | None = None) -> Refusal | None:
    """Why the pod is not moved for the sake of balance or of another pod. It reads its owner, node and claims."""
    if pod.owner_kind == "Job" or loses_work(pod):
        return lost_work_refusal(pod)
    if mark := gang_of(pod):
        return Refusal(Reason.GANG, f"it is one of a group of pods that only run together ({mark})")
    for key, value, name in wellknown.HEAD_LABELS:
        if pod.labels.get(key) == value:
            return Refusal(Reason.HEAD, f"it is the {name}, whose running jobs would be lost with it")
    if pod.template.eviction_responders:
        return Refusal(Reason.HAND_OVER, "its spec.evictionResponders ask for a hand-over, which an eviction skips")
    node = cluster.nodes.get(pod.node)
    if node and node.allocatable.get("pods") == 1:
        return Refusal(Reason.OWN_NODE, f"node {node.name} takes only one pod")
    if is_pinned(cluster, pod):
        return Refusal(Reason.PINNED, f"its owner pins it to node {pod.node}, so it would come straight back")
    return (own_node_refusal(node) if node else None) or host_data_refusal(cluster, pod, rule)


def host_data_refusal(cluster: Cluster, pod: Pod, rule: Rule | None = None) -> Refusal | None:
    """Its replacement would start without its data. That of an emptyDir or an ephemeral claim is meant to go."""
    if pod.finished or forces_eviction(pod):
        return None
    if claim := next((claim for claim, volume in bound_volumes(cluster, pod) if volume.local), None):
        place = f"the volume of its claim {claim.name}"
    elif pod.template.host_data and not (follows_autoscaler(rule) and volumes_to_keep(pod) == ()):
        place = f"the hostPath {pod.template.host_data}"
    else:
        return None
    return Refusal(Reason.HOST_DATA, f"its data in {place} would stay behind on node {pod.node}")


def _is_local(volume: PersistentVolume, node: Node) -> bool:
    """CSI drivers of local disks each have their own topology key, whose value is the node's name."""
    names = {(node.name,), (node.labels.get(wellknown.HOSTNAME),)}
    reach = volume.reach.terms or ()
    named = all(any(each.operator == "In" and each.values in names for each in t.labels.requirements) for t in reach)
    return bool(reach) and (volume.local or named)


def _can_return(cluster: Cluster, pod: Pod, node: Node) -> bool:
    layout, newcomer = Layout(cluster).leave(pod, at_once=True).holding(()), successor(cluster, pod)
    filters = Filters(layout.preempted_by(newcomer) or layout, newcomer)
    return named_node(cluster, pod) == node.name or filters.may_choose(node)


def _may_land_elsewhere(cluster: Cluster, pod: Pod) -> bool:
    """The scheduler does not know where a volume is attached."""
    if named_node(cluster, pod):
        return False
    classes = forecast(Layout(cluster).leave(pod, at_once=True).holding(()), successor(cluster, pod), None).classes
    return any(name != pod.node for each in classes for name in each.names)


def stranding_refusal(cluster: Cluster, pod: Pod) -> Refusal | None:
    """A volume ties the replacement to the pod's node, and the replacement would not get there.

    Only for a pod with claims does it read anything: its volumes, the nodes, and where other pods are.
    """
    node = cluster.nodes.get(pod.node)
    if not (pod.claims and node and needs_a_node(pod)):
        return None
    if local := next((claim for claim, volume in bound_volumes(cluster, pod) if _is_local(volume, node)), None):
        tie = f"the volume of its claim {local.name} exists only on node {node.name}"
    elif shared := shared_volume(Layout(cluster), pod):
        tie = f"{shared[1].name} keeps its claim {shared[0].name} attached to node {node.name}"
        if _may_land_elsewhere(cluster, pod):
            return Refusal(Reason.STRANDED, f"{tie}, and the scheduler may put its replacement on another")
    else:
        return None
    if _can_return(cluster, pod, node):
        return None
    return Refusal(Reason.STRANDED, f"{tie}, which would not take its replacement")


def is_control_plane(node: Node) -> bool:
    keys = wellknown.CONTROL_PLANE_KEYS
    if not keys.isdisjoint(node.labels):
        return True
    return bool(node.taints) and any(taint.key in keys for taint in node.taints)


def may_be_removed(node: Node) -> bool:
    """False for the control plane, and if an autoscaler has been told to keep the node."""
    marks = node.labels | node.annotations
    return not (any(marks.get(key, "").lower() == "true" for key in wellknown.NO_SCALE_DOWN) or is_control_plane(node))


def removal_refusal(node: Node) -> Refusal | None:
    """Why emptying the node would gain nothing."""
    if may_be_removed(node):
        return None
    if is_control_plane(node):
        return Refusal(Reason.CONTROL_PLANE, f"node {node.name} is of the control plane, which no autoscaler removes")
    return Refusal(Reason.SCALE_DOWN_DISABLED, f"the autoscaler has been told to keep node {node.name}")


@lru_cache(maxsize=1024)
def _is_of_gpu(resource: str) -> bool:
    """A GPU, a share of one such as nvidia.com/gpu.shared or aliyun.com/gpu-mem, or another accelerator."""
    return wellknown.is_gpu(resource) or "gpu" in resource or resource.startswith(wellknown.OTHER_ACCELERATORS)


def has_gpus(node: Node) -> bool:
    return any(node.allocatable[name] for name in filter(_is_of_gpu, node.allocatable))


def uses_gpus(usage: Usage) -> bool:
    return any(usage.requests[name] for name in filter(_is_of_gpu, usage.requests))


class TaintedInPool(Value, frozen=True):
    """For each node of a pod's pool, whether it has the taint. The pool is the policy's nodes that the pod selects."""

    nodes: Selector
    rules: NodeRules
    key: str

    @classmethod
    def of(cls, nodes: Selector, pod: Pod, taint: Taint) -> "TaintedInPool":
        return cls(nodes, NodeRules(pod.template.rules.selector, pod.template.rules.terms), taint.key)

    def value(self, node: Node) -> bool | None:
        if not (self.nodes.matches(node.labels) and self.rules.selects(node)):
            return None
        return any(taint.key == self.key and taint.effect != "PreferNoSchedule" for taint in node.taints)


def is_widespread(cluster: Cluster, pool: TaintedInPool, brakes: Brakes) -> bool:
    """Whether the taint covers so much of the pool that its pods must wait for room. It depends on `pool` alone."""
    index = cluster.node_indexes.get(pool, pool.value)
    return brakes.too_many_tainted(len(index.groups.get(True, ())), len(index.values))

"""The pods that keep a cordoned node from being empty, although no strategy asks them to leave."""

from unseat.base.wellknown import DAEMONSET_POD
from unseat.model import CORDON_TAINT, Node, Pod
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.policy.rules import Policy, Rule
from unseat.protocol.reasons import Reason, Refusal

_STRATEGY = RemovePodsViolatingNodeTaints.__name__


def belongs_to_node(pod: Pod) -> bool:
    """Whether it is a DaemonSet's pod or a static one, which comes and goes with its node, or is marked as such."""
    if pod.owner and pod.owner.kind in ("DaemonSet", "Node"):
        return True
    return bool(pod.annotations) and (pod.mirrored or pod.annotations.get(DAEMONSET_POD) == "true")


def occupies_node(pod: Pod) -> bool:
    """Whether the pod has to leave for its node to count as empty."""
    return not (pod.finished or belongs_to_node(pod))


def tolerates_cordon(pod: Pod) -> bool:
    """Whether the scheduler may put its replacement on a cordoned node."""
    return any(each.tolerates(CORDON_TAINT) for each in pod.template.rules.tolerations)


def _acts_on_cordons(rule: Rule) -> bool:
    args = rule.args
    return (
        isinstance(args, RemovePodsViolatingNodeTaints)
        and not CORDON_TAINT.named_in(args.excluded_taints)
        and (args.included_taints is None or CORDON_TAINT.named_in(args.included_taints))
    )


def drain_refusal(policy: Policy) -> Refusal | None:
    """Why the policy drains no cordoned node at all."""
    if any(map(_acts_on_cordons, policy.rules)):
        return None
    if any(rule.strategy == _STRATEGY for rule in policy.rules):
        detail = f"the includedTaints or excludedTaints of {_STRATEGY} leave out {CORDON_TAINT.key}"
        return Refusal(Reason.NOT_SELECTED, detail)
    return Refusal(Reason.NOT_SELECTED, f"the policy does not enable {_STRATEGY}")


def cordon_refusal(policy: Policy, node: Node, pod: Pod) -> Refusal | None:
    """Why a cordon of the node does not ask the pod to leave. None if it does."""
    if refusal := drain_refusal(policy):
        return refusal
    if not policy.document.node_selector.matches(node.labels):
        return Refusal(Reason.NODE_NOT_SELECTED, "its node is outside the policy's nodeSelector")
    if not any(_acts_on_cordons(rule) and rule.covers(pod) for rule in policy.rules):
        return Refusal(Reason.NOT_SELECTED, f"the namespaces or labelSelector of {_STRATEGY} leave it out")
    if tolerates_cordon(pod) and not policy.drain:
        return Refusal(Reason.NOT_SELECTED, f"it tolerates the taint of a cordon, {CORDON_TAINT.key}")
    return None

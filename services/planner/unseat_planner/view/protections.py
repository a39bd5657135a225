"""Whether a rule may evict a pod at all, and whether the pod would surge. The rules are the evictor's too."""

from unseat.cluster.workloads import counts_as_ready_until, replicas_of, role_of
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.policy.windows import next_change, window_refusal
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import annotations
from unseat.rules.disruption import stranding_refusal
from unseat.rules.protections import protection
from unseat.rules.surge.exclusions import repels_itself
from unseat_planner.view import dependencies
from unseat_planner.view.view import View, kept_per_pod


@kept_per_pod
def protection_of(view: View, rule: Rule, pod: Pod) -> Refusal | None:
    """Why the rule may never evict the pod as it is now, or None."""
    view.depend_on(
        dependencies.PROTECTIONS, dependencies.NodeObject(pod.node), dependencies.NamespaceObject(pod.namespace)
    )
    if view.policy.settings.surge or (pod.claims and "PodsWithPVC" in rule.protections):
        view.depend_on(dependencies.NamespaceContents(pod.namespace))
    if "PodsWithoutPDB" in rule.protections:
        view.depend_on(dependencies.Budgets(pod.namespace))

    def replicas() -> int:
        view.depend_on_replicas(pod)
        return view.layout.remember(("replicas", pod.owner_uid, role_of(pod)), lambda: _replicas(view, pod))

    refusal = protection(view.cluster, rule, pod, view.now, lambda: replicas() + would_surge(view, pod))
    if refusal and refusal.reason is Reason.MIN_REPLICAS and replicas() + 1 == rule.evictor.min_replicas:
        why_no_surge = view.surge_rules.why_not(pod) if _needs_surge(view, pod) else ""
        return Refusal(refusal.reason, refusal.detail + why_no_surge)
    view.requeue_at(refusal.until if refusal else annotations.next_window_change(view.cluster, pod, view.now))
    return refusal or view.surge_rules.unreadable(pod) or _last_pod(view, pod) or _stranding(view, pod)


def is_open(view: View, rule: Rule) -> bool:
    """Whether the rule's profile may evict at this time of day."""
    if not rule.windows:
        return True

    def look() -> bool:
        view.requeue_at(next_change(rule.windows, view.now))
        return not window_refusal(rule.windows, view.now)

    return view.cached(("open", rule), look)


def would_surge(view: View, pod: Pod) -> bool:
    """Whether the pod would move by a surge, and so run beside its replacement for a while."""
    return view.policy.settings.surge and _would_surge(view, pod)


@kept_per_pod
def _would_surge(view: View, pod: Pod) -> bool:
    return _needs_surge(view, pod) and view.surge_rules.applies(pod)


def _last_pod(view: View, pod: Pod) -> Refusal | None:
    if view.policy.settings.last_pod == "spare" and _is_last(view, pod) and _needs_surge(view, pod):
        return view.surge_rules.last_pod_refusal(pod)
    return None


def _is_last(view: View, pod: Pod) -> bool:
    _depend_on_being_last(view, pod)
    return view.surge_rules.is_last(pod)


def _depend_on_being_last(view: View, pod: Pod) -> None:
    view.peers(pod)  # for what that depends on
    if (pod.template.priority or 0) < 0:  # a Service decides whether it is a placeholder
        view.depend_on(dependencies.NamespaceContents(pod.namespace))
    view.requeue_at(counts_as_ready_until(pod))


def _needs_surge(view: View, pod: Pod) -> bool:
    """Whether only a surge would let the pod go. If so, the scope depends on all that decides whether it can."""
    view.depend_on(dependencies.NamespaceContents(pod.namespace))
    view.budgets_of(pod)  # for what that depends on
    _depend_on_being_last(view, pod)
    if not view.surge_rules.is_needed(pod):
        return False
    view.depend_on(dependencies.NamespaceObject(pod.namespace))
    if view.cluster.quotas_in[pod.namespace]:
        view.depend_on(dependencies.POD_PLACEMENT)
    if repels_itself(view.cluster, pod):
        view.depend_on_landing(pod)
    return True


def _stranding(view: View, pod: Pod) -> Refusal | None:
    """Refuses a pod that a volume ties to a node which would not take its replacement."""
    if not pod.claims:
        return None
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    view.depend_on_replicas(pod)
    return stranding_refusal(view.cluster, pod)


def _replicas(view: View, pod: Pod) -> int:
    """Counts the pod's replicas for `minReplicas`, including replacements still to be created for our moves."""
    leaving = view.layout.leaving
    moves = (move for move in view.moves.of_owner(pod.owner_uid) if role_of(move.pod) == role_of(pod))
    coming = sum(move.needs_room and not move.replacement for move in moves)
    return coming + sum(each.active and each.uid not in leaving for each in replicas_of(view.cluster, pod))

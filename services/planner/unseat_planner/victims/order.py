"""Which of several pods is evicted first. Every solver sorts by `VictimKey`, and adds only a gain and tie-breaks."""

import math
from typing import NamedTuple

from unseat.base.selectors import Value
from unseat.base.wellknown import PREFER_NO_EVICTION
from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat_planner.victims.blockers import Blocker, at_max_unavailable, blocker, has_budget
from unseat_planner.view import dependencies
from unseat_planner.view.protections import would_surge
from unseat_planner.view.view import View

_QOS = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


class Importance(Value, frozen=True, order=True):
    """What the pod itself says about how much it matters, in upstream's order. The least important sorts first."""

    priority: float
    qos: int
    prefers_no_eviction: bool
    is_ready: bool


class Reluctance(NamedTuple):
    """What speaks against evicting a pod now, whatever its move would gain. The best victim sorts first."""

    refused_until: float = 0  # the latest failure is tried again last
    is_degraded: bool = False
    lacks_budget: bool = False
    namespace_prefers_no_eviction: bool = False
    rank: int = 0  # of its violation
    is_only_ready_pod: bool = False


class VictimKey(NamedTuple):
    """The best victim sorts first."""

    reluctance: Reluctance
    negated_gain: float
    importance: Importance


def victim_key(view: View, pod: Pod, rank: int = 0, gain: float = 0) -> VictimKey:
    """The pod's place among victims, given the open moves."""
    return VictimKey(reluctance(view, view.layout, pod, rank), -gain, importance(pod))


def reluctance(view: View, layout: Layout, pod: Pod, rank: int = 0, patient: bool = False) -> Reluctance:
    """What speaks against evicting the pod after the layout's moves.

    With `patient`, it does not count that the pod has to wait for our open moves.
    """
    blocked_by, lacks_budget = blocker(view, pod), not has_budget(view, layout, pod)
    is_last = is_only_ready_pod(view, pod)
    if patient:
        lacks_budget = lacks_budget and blocked_by is not Blocker.OWN_MOVE
        is_last = is_last and not (at_max_unavailable(view, pod) or would_surge(view, pod))
    return Reluctance(
        refused_until=view.refused_until(pod),
        is_degraded=blocked_by is Blocker.DEGRADED,
        lacks_budget=lacks_budget,
        namespace_prefers_no_eviction=_namespace_prefers_no_eviction(view, pod),
        rank=rank,
        is_only_ready_pod=is_last,
    )


def importance(pod: Pod) -> Importance:
    template = pod.template
    priority = -math.inf if template.priority is None else template.priority
    return Importance(priority, _QOS.get(template.qos, 1), PREFER_NO_EVICTION in pod.annotations, pod.ready)


def upstream_order(pod: Pod) -> tuple[Importance, str, str]:
    """A key that reads only the pod and has no ties."""
    return importance(pod), pod.path, pod.uid


def prefers_no_eviction(view: View, pod: Pod) -> bool:
    """Whether the pod or its Namespace is annotated `prefer-no-eviction`."""
    return _namespace_prefers_no_eviction(view, pod) or PREFER_NO_EVICTION in pod.annotations


def is_only_ready_pod(view: View, pod: Pod) -> bool:
    """Whether evicting the pod would leave its workload with no ready pod."""
    return pod.ready and view.health(pod).ready == 1


def _namespace_prefers_no_eviction(view: View, pod: Pod) -> bool:
    view.depend_on(dependencies.NamespaceObject(pod.namespace))
    namespace = view.cluster.namespaces.get(pod.namespace)
    return namespace is not None and PREFER_NO_EVICTION in namespace.annotations

"""Which of two pods should be evicted first, other things being equal."""

from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat.wellknown import PREFER_NO_EVICTION
from unseat_planner.view.view import View

_QOS = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


def importance(pod: Pod) -> tuple[float, int, bool, bool]:
    """Sorts the least important pod first: by priority, QoS class, `prefer-no-eviction`, then readiness."""
    priority = pod.template.priority
    return (
        float("-inf") if priority is None else priority,
        _QOS.get(pod.template.qos, 1),
        PREFER_NO_EVICTION in pod.annotations,
        pod.ready,
    )


def upstream_order(pod: Pod) -> tuple[object, ...]:
    """`importance`, with ties broken by name."""
    return (*importance(pod), pod.path, pod.uid)


def obstacles(view: View, layout: Layout, pod: Pod) -> tuple[float, ...]:
    """Sorts the pods that can go now before those that cannot, which must not use up a plan's look-ahead or room.

    Of those, the pods of a namespace that prefers no eviction come last.
    """
    stuck = view.refused_until(pod), view.is_degraded(pod), not view.has_budget(pod, layout)
    return *stuck, view.namespace_prefers_no_eviction(pod)


def is_only_ready_pod(view: View, pod: Pod) -> bool:
    """Whether evicting the pod would leave its workload with no ready pod."""
    return pod.ready and view.health(pod).ready == 1

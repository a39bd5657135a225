"""Which of two pods had better go, other things being equal."""

from unseat.model import Pod
from unseat.wellknown import PREFER_NO_EVICTION
from unseat_planner.view.view import View

_QOS = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


def importance(pod: Pod) -> tuple[float, int, bool, bool]:
    """Upstream's order, and then a pod that is not ready, whose leaving costs nothing."""
    priority = pod.template.priority
    return (
        float("-inf") if priority is None else priority,
        _QOS.get(pod.template.qos, 1),
        PREFER_NO_EVICTION in pod.annotations,
        pod.ready,
    )


def upstream_order(pod: Pod) -> tuple[object, ...]:
    return (*importance(pod), pod.path, pod.uid)


def is_only_ready_pod(view: View, pod: Pod) -> bool:
    return pod.ready and view.health(pod).ready == 1

"""RemovePodsHavingTooManyRestarts."""

from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.policy.plugins import RemovePodsHavingTooManyRestarts
from unseat.protocol.reasons import Reason
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.strategies.status import containers
from unseat_planner.view.view import View


class Restarts(Strategy[RemovePodsHavingTooManyRestarts]):
    """Evicts pods whose containers have restarted too often in total."""

    arguments = RemovePodsHavingTooManyRestarts
    excess_label = "restarting often"

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return bool(pod.containers)

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        if not pod.containers:
            return None
        states = containers(pod, self.args.including_init_containers)
        restarts, threshold = sum(each.restarts for each in states), self.args.pod_restart_threshold
        if restarts < threshold:
            return None
        if self.args.states and {pod.phase, *(each.waiting for each in states)}.isdisjoint(self.args.states):
            return None
        times = "once" if restarts == 1 else f"{restarts} times"
        detail = f"its containers have restarted {times}, and podRestartThreshold is {threshold}"
        return Violation(pod, Reason.RESTARTS, detail, order=-restarts)

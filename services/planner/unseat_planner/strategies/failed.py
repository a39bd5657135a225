"""RemoveFailedPods."""

from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.policy.plugins import RemoveFailedPods
from unseat.protocol.reasons import Reason
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.strategies.status import containers, exit_code, reasons
from unseat_planner.view.view import View


class Failed(Strategy[RemoveFailedPods]):
    """Evicts pods in the Failed phase."""

    arguments = RemoveFailedPods
    excess_label = "that have failed"

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return pod.phase == "Failed"

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        args = self.args
        if pod.phase != "Failed" or view.is_owned_by(pod, args.exclude_owner_kinds):
            return None
        states = containers(pod, args.including_init_containers)
        found = reasons(pod, states)
        if args.reasons and found.isdisjoint(args.reasons):
            return None
        if args.exit_codes and exit_code(states, args.exit_codes) is None:
            return None
        if not view.has_reached(pod.created + args.min_pod_lifetime_seconds):
            return None
        why = f" ({', '.join(sorted(found))})" if found else ""
        return Violation(pod, Reason.FAILED, f"it has failed{why}", order=pod.created)

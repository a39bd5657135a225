"""Finds the nodes that take pods and do not start them, as when the network plugin has no addresses left."""

import math
from collections.abc import Callable, Collection

from unseat.base.wellknown import TEMPLATE_HASH
from unseat.model import Pod

STALL_SECONDS = 600  # longer than it takes to attach a volume, or to pull most images
_WORKLOADS = 2  # if only one does not start, the fault is likely its own
_OWN_FAULTS = ("CreateContainerConfigError", "InvalidImageName")  # these would be the same on any node


class Stalls:
    """A node is stalled once pods of several workloads have long waited there, and none has started since they came."""

    def __init__(self, pods_on: Callable[[str], Collection[Pod]]) -> None:
        self.nodes: frozenset[str] = frozenset()  # as of the last `advance`
        self.next_at = math.inf  # when the next one stalls, if nothing changes
        self._pods_on, self._now = pods_on, -math.inf
        self.pending: dict[str, set[str]] = {}  # UIDs by node; no other node is ever looked at
        self._changed: set[str] = set()
        self._stalls_at: dict[str, float] = {}

    def file(self, pod: Pod, present: bool) -> None:
        """Notes a pod that was added, changed or removed."""
        node = pod.node
        if present and node and pod.phase == "Pending":
            self.pending.setdefault(node, set()).add(pod.uid)
            self._changed.add(node)
        elif uids := self.pending.get(node):
            uids.discard(pod.uid)
            self._changed.add(node)
            if not uids:
                del self.pending[node]
                if node not in self._stalls_at:
                    self._changed.remove(node)

    def advance(self, now: float) -> frozenset[str]:
        """Brings `nodes` up to date, and returns those that have joined or left it."""
        if not self._changed and self._now <= now < self.next_at:
            return frozenset()
        for node in self._changed:
            self._stalls_at.pop(node, None)
            if len(self.pending.get(node, ())) >= _WORKLOADS and (moment := _stalls_at(self._pods_on(node))):
                self._stalls_at[node] = moment
        self._changed.clear()
        before, self._now = self.nodes, now
        self.nodes = frozenset(node for node, moment in self._stalls_at.items() if moment <= now)
        self.next_at = min((moment for moment in self._stalls_at.values() if moment > now), default=math.inf)
        return before ^ self.nodes


def _stalls_at(pods: Collection[Pod]) -> float | None:
    """When the node of these pods counts as stalled, unless one starts before."""
    last_start = max((_arrival(pod) for pod in pods if _has_started(pod)), default=-math.inf)
    waiting_since: dict[tuple[str, str], float] = {}
    for pod in sorted(filter(_waits_for_its_node, pods), key=_arrival):
        if _arrival(pod) >= last_start:
            waiting_since.setdefault(_workload(pod), _arrival(pod))
    times = list(waiting_since.values())
    return times[_WORKLOADS - 1] + STALL_SECONDS if len(times) >= _WORKLOADS else None


def _arrival(pod: Pod) -> float:
    """When it came to its node, which may be long after it was created."""
    bound = next((each.since for each in pod.conditions if each.type == "PodScheduled"), None)
    return pod.started or bound or pod.created


def _has_started(pod: Pod) -> bool:
    """Whether any of its containers has run. A pod is also Pending while its init containers do."""
    if pod.phase != "Pending":
        return pod.phase in ("Running", "Succeeded")
    waiting = sum(each.role == "init" and not (each.restarts or each.terminated) for each in pod.containers)
    return bool(pod.containers) and waiting < len(pod.template.init_images)


def _waits_for_its_node(pod: Pod) -> bool:
    if pod.phase != "Pending" or pod.terminating or _has_started(pod):
        return False
    return not any(each.waiting in _OWN_FAULTS for each in pod.containers)


def _workload(pod: Pod) -> tuple[str, str]:
    """The same for the revisions of a Deployment, and for the runs of a CronJob, whose names end in a number."""
    name = pod.owner.name if pod.owner else pod.name
    if pod.owner_kind == "Job":
        return pod.namespace, name.rstrip("0123456789")
    return pod.namespace, name.removesuffix(pod.labels.get(TEMPLATE_HASH, ""))

"""Keeps a drain's report up to date, and tells when it is over. Nothing here does I/O."""

import math
from collections.abc import Callable, Set

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.protocol.reasons import Ends, Reason
from unseat.rules.cordons import occupies_node, tolerates_cordon
from unseat.rules.outlook import Wait
from unseat_cli.commands.drain.remedies import NOT_CORDONED
from unseat_cli.commands.drain.report import NodeProgress, Report, Result
from unseat_cli.commands.services.once import QUIET_SECONDS


class Tracker:
    def __init__(self, nodes: Set[str], now: float) -> None:
        self.report = Report({name: NodeProgress() for name in sorted(nodes)})
        self.settled: set[str] = set()  # nodes whose cordon the watch has shown, or never will
        self.moved_at = self.busy_at = self._hopeful_at = now  # when a pod last moved, was about to, and might yet
        self._now, self._may_return_until = now, -math.inf  # for the replacement of a pod that tolerates the cordon

    def update(self, cluster: Cluster, wait_of: Callable[[Pod], Wait | None], now: float) -> None:
        """Where `wait_of` does not know, what was last known stands."""
        self._now = now
        for name, progress in self.report.nodes.items():
            before = {each.pod.uid: each for each in progress.left or ()}
            pods = sorted(filter(occupies_node, cluster.on_node[name]), key=lambda pod: pod.path)
            pods = pods if name in cluster.nodes else []  # Kubernetes removes the pods of a deleted node
            progress.left = [self._wait(cluster, pod, wait_of(pod) or before.get(pod.uid)) for pod in pods]
            present = {pod.uid for pod in pods}
            gone = [each.pod for uid, each in before.items() if uid not in present]
            progress.gone += (pod.path for pod in gone)
            if any(pod.owner and tolerates_cordon(pod) for pod in gone):  # a StatefulSet makes the next only now
                self._may_return_until = now + QUIET_SECONDS
            if gone or any(pod.terminating or pod.released for pod in pods):
                self.moved_at = now
        ends = {each.ends for each in self.report.left}
        if Ends.SOON in ends:
            self.busy_at = now
        if ends != {Ends.NEVER}:
            self._hopeful_at = now

    def _wait(self, cluster: Cluster, pod: Pod, wait: Wait | None) -> Wait:
        if cluster.nodes[pod.node].cordoned:
            self.settled.add(pod.node)
        elif pod.node in self.settled and not (pod.terminating or pod.released):
            return Wait(pod, NOT_CORDONED, "its node is not cordoned", Ends.NEVER)
        return wait or Wait(pod, Reason.QUEUED, "its turn has not come yet", Ends.SOON)

    def result(self, known_at: float | None) -> Result | None:
        """`known_at` is when the evictor last vouched for its verdicts, if it has judged every pod."""
        if all(node.left == [] for node in self.report.nodes.values()):
            return "drained" if self._now >= self._may_return_until else None
        return "stuck" if known_at is not None and known_at - self._hopeful_at > QUIET_SECONDS else None

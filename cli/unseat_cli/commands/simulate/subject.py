"""What a report says about the cluster itself."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat_cli.commands.simulate.wording import number


class Subject(NamedTuple):
    size: str
    workloads: set[str]  # such as shop/Deployment/web
    time: float
    warnings: Sequence[str]  # what qualifies every figure, such as a gap in the snapshot

    @classmethod
    def of(cls, cluster: Cluster, now: float, warnings: Sequence[str]) -> Self:
        """Call it before a simulation has changed the cluster."""
        size = f"{number(len(cluster.pods), 'pod')} on {number(len(cluster.nodes), 'node')}"
        examples = {pod.owner_uid or pod.uid: pod for pod in cluster.pods.values()}.values()
        return cls(size, {f"{pod.namespace}/{workload_name(cluster, pod)}" for pod in examples}, now, warnings)

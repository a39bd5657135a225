"""Each affected node's utilization before and after the planned moves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unseat.cluster.state import Cluster
from unseat.messages import Decision
from unseat.model import Pod
from unseat.policy.plugins import Utilization
from unseat.policy.rules import Policy
from unseat.utilization import Meter, add
from unseat_cli.output.terminal import table

_WIDTH = 20


def utilization_bars(policy: Policy, cluster: Cluster, decisions: Sequence[Decision]) -> str:
    """Empty if no pod would move. Moves that have to wait are included."""
    changes: defaultdict[str, list[tuple[Pod, int]]] = defaultdict(list)
    for decision in decisions:
        if decision.verdict == "evict" or (decision.verdict == "wait" and decision.target):
            pod = cluster.pods[decision.uid]
            for node, sign in ((pod.node, -1), (decision.target, 1)):
                if node and not pod.finished:
                    changes[node].append((pod, sign))
    meters = _meters(policy, [pod for moved in changes.values() for pod, _ in moved])
    rows = [row for node in sorted(changes) for meter in meters for row in _rows(cluster, meter, node, changes[node])]
    return table([("NODE", "RESOURCE", "BEFORE", "AFTER"), *rows]) if rows else ""


def _meters(policy: Policy, pods: list[Pod]) -> list[Meter]:
    """Whatever the policy or the pods care about, by requests and by each source of samples."""
    resources: defaultdict[str | None, set[str]] = defaultdict(set)
    resources[None] = {name for pod in pods for name, _ in pod.template.demand.requests}
    for meter in (Meter.of(rule.args) for rule in policy.rules if isinstance(rule.args, Utilization)):
        resources[meter.source].update(meter.resources)
    return [Meter(tuple(sorted(names or {"pods"})), source) for source, names in resources.items()]


def _rows(cluster: Cluster, meter: Meter, name: str, moved: list[tuple[Pod, int]]) -> Iterator[tuple[str, ...]]:
    if (before := meter.node(cluster, name)) is None:
        return
    node, after = cluster.nodes[name], before
    for pod, sign in moved:
        after = add(after, [meter.replacement(cluster, pod)], sign)
    columns = meter.resources, meter.capacity(node), meter.percents(node, before), meter.percents(node, after)
    for resource, capacity, *percents in zip(*columns, strict=True):
        if capacity:
            yield name, f"{resource} in use" if meter.source else resource, *map(_bar, percents)


def _bar(percent: float) -> str:
    filled = min(_WIDTH, max(percent > 0, round(percent * _WIDTH / 100)))
    return f"{'█' * filled}{'░' * (_WIDTH - filled)} {percent:3.0f}%"

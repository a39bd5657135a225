"""Each affected node's utilization before and after the planned moves."""

import sys
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.plugins import Utilization
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat_cli.output.terminal import table, terminal_width
from unseat_planner.strategies.meter import Meter, add

_WIDEST, _NARROWEST = 20, 5
_BESIDE_BARS = len("  " * 3 + " 100%" * 2)


class _Load(NamedTuple):
    node: str
    resource: str
    before: float
    after: float


def utilization_bars(
    policy: Policy,
    cluster: Cluster,
    decisions: Sequence[Decision],
    placed_pending: Mapping[str, str] | None = None,
    nodes: Container[str | None] | None = None,
) -> str:
    """Empty if no pod would move. Moves that have to wait are included, and the Pending pods that get a node."""
    leaving, arriving = defaultdict[str, list[Pod]](list), defaultdict[str, list[Pod]](list)
    for decision in decisions:
        pod = cluster.pods[decision.uid]
        if (decision.verdict == "evict" or (decision.verdict == "wait" and decision.target)) and not pod.finished:
            leaving[pod.node].append(pod)
            arriving[decision.target or ""].append(pod)
    for uid, node in (placed_pending or {}).items():
        arriving[node].append(cluster.pods[uid])
    meters = _meters(policy, [pod for pods in arriving.values() for pod in pods])
    names = sorted(name for name in {*leaving, *arriving} if name and (nodes is None or name in nodes))
    loads = [
        load
        for name in names
        for meter in meters
        for load in _loads(cluster, meter, name, leaving[name], arriving[name])
    ]
    if not loads:
        return ""
    width = _bar_width(loads)
    rows = [(each.node, each.resource, _bar(each.before, width), _bar(each.after, width)) for each in loads]
    return table([("NODE", "RESOURCE", "BEFORE", "AFTER"), *rows])


def _meters(policy: Policy, pods: list[Pod]) -> list[Meter]:
    """Whatever the policy or the pods care about, by requests and by each source of samples."""
    resources: defaultdict[str | None, set[str]] = defaultdict(set)
    resources[None] = {name for pod in pods for name, _ in pod.template.demand.requests}
    for meter in (Meter.of(rule.args) for rule in policy.rules if isinstance(rule.args, Utilization)):
        resources[meter.source].update(meter.resources)
    return [Meter(tuple(sorted(names or {"pods"})), source) for source, names in resources.items()]


def _loads(cluster: Cluster, meter: Meter, name: str, leaving: list[Pod], arriving: list[Pod]) -> Iterator[_Load]:
    if (before := meter.node(cluster, name)) is None:
        return
    node = cluster.nodes[name]
    after = add(before, (meter.pod(cluster, pod) or meter.replacement(cluster, pod) for pod in leaving), -1)
    after = add(after, (meter.replacement(cluster, pod) for pod in arriving))
    columns = meter.resources, meter.capacity(node), meter.percents(node, before), meter.percents(node, after)
    for resource, capacity, *percents in zip(*columns, strict=True):
        if capacity:
            yield _Load(name, _label(resource, meter), *percents)


def _label(resource: str, meter: Meter) -> str:
    if meter.source:
        return f"{resource} in use"
    return f"{resource} requested" if resource != "pods" else resource


def _bar_width(loads: list[_Load]) -> int:
    """What the names leave of a terminal's width. With 0, only the percentages are shown."""
    if not (columns := terminal_width()):
        return _WIDEST
    names = max(len("NODE"), *(len(each.node) for each in loads))
    resources = max(len("RESOURCE"), *(len(each.resource) for each in loads))
    width = min(_WIDEST, (columns - names - resources - _BESIDE_BARS) // 2)
    return width if width >= _NARROWEST else 0


def _bar(percent: float, width: int) -> str:
    full, empty = ("█", "░") if (sys.stdout.encoding or "utf-8").lower().startswith("utf") else ("#", ".")
    filled = min(width, max(percent > 0, round(percent * width / 100)))
    return f"{full * filled}{empty * (width - filled)} {percent:3.0f}%"

"""Changes that are made to the cluster before a simulation begins, and the nodes that it is to lose."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, islice

from msgspec.structs import replace

from unseat.base.errors import InputError
from unseat.base.selectors import Selector, parse_selector
from unseat.base.wellknown import BETA_TOPOLOGY, DRAIN_TAINTS, HOSTNAME, NOTICE_TAINTS, SCALE_DOWN_CANDIDATE, ZONE
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import CORDON_TAINT, Node, NodeTerm, Pod, ReplicaSet, StatefulSet
from unseat_sim.kubernetes.controllers import ordinal
from unseat_sim.kubernetes.model import Kubernetes

_ZONE_LABELS = (ZONE, *(old for old, new in BETA_TOPOLOGY.items() if new == ZONE))
_SCALABLE = ("ReplicaSet", "StatefulSet", "ReplicationController")
_MOST_PODS = 1_000_000


@dataclass(frozen=True)
class Scaling:
    text: str  # as it was typed
    covers: Callable[[str, str], bool]  # takes a namespace, and a workload such as Deployment/web
    factor: float


@dataclass(frozen=True)
class WhatIf:
    cordon: Sequence[str] = ()  # names or selectors
    lose_zones: Sequence[str] = ()
    add_nodes: Sequence[tuple[str, int]] = ()  # an existing node, and how many more like it
    scale: Sequence[Scaling] = ()
    lose_nodes: Sequence[str] = ()  # names or selectors
    lose_afterwards: bool = False  # the zones and nodes are lost at the end of the run, and so not by `apply`

    def lost_nodes(self, cluster: Cluster) -> set[str]:
        in_zones = {name for zone in self.lose_zones for name in _nodes_in(cluster, zone)}
        return in_zones | {name for text in self.lose_nodes for name in _nodes_named(cluster, "--lose-node", text)}

    def apply(self, kubernetes: Kubernetes) -> None:
        """Names and selectors mean the nodes of the snapshot, and never the added ones."""
        cluster = kubernetes.cluster
        to_cordon = {name for text in self.cordon for name in _nodes_named(cluster, "--cordon", text)}
        lost = set() if self.lose_afterwards else self.lost_nodes(cluster)
        for name, number in self.add_nodes:
            _add_nodes(kubernetes, name, number)
        for owner, factor in _factors(cluster, self.scale).items():
            _scale(kubernetes, owner, factor)
        for name in sorted(to_cordon):
            kubernetes.put(cordoned(cluster.nodes[name]))
        for name in sorted(lost):
            kubernetes.remove_node(name)


def _nodes_named(cluster: Cluster, flag: str, text: str) -> list[str]:
    names = [name.strip().removeprefix("node/") for name in text.split(",")]
    missing = [name for name in names if name not in cluster.nodes]
    if not missing:
        return names
    is_label = any(missing[0] in node.labels for node in cluster.nodes.values())
    if not is_label and not any(sign in text for sign in "=!(<>"):
        raise InputError(f"{flag} {text}: there is no node {missing[0]!r}")
    try:
        selector = parse_selector(text)
    except ValueError as error:
        raise InputError(f"{flag} {text}: {error}") from error
    if not (names := [name for name, node in cluster.nodes.items() if selector.matches(node.labels)]):
        raise InputError(f"{flag} {text}: no node has such labels")
    return names


def _nodes_in(cluster: Cluster, zone: str) -> list[str]:
    zones = {
        name: node.labels[key] for name, node in cluster.nodes.items() for key in _ZONE_LABELS if key in node.labels
    }
    if zone not in zones.values():
        known = f"the zones are {', '.join(sorted(set(zones.values())))}" if zones else f"none has the label {ZONE}"
        raise InputError(f"--lose-zone {zone}: no node is in that zone; {known}")
    return [name for name in zones if zones[name] == zone]


def _add_nodes(kubernetes: Kubernetes, like: str, number: int) -> None:
    cluster = kubernetes.cluster
    if like not in cluster.nodes:
        raise InputError(f"--add-nodes {like}={number}: there is no node {like!r}")
    nodes, daemons = new_nodes(cluster, like, number, kubernetes.now)
    for node in nodes:
        name = node.name
        kubernetes.put(node)
        kubernetes.metrics.copy_node(like, name)
        if price := cluster.prices.get(like):
            kubernetes.change(price, uid=name, name=name)
        for pod in daemons:
            # A DaemonSet ties each of its pods to a node by an affinity for the node's name.
            rules = replace(pod.template.rules, terms=(NodeTerm(fields=Selector.of({"metadata.name": name})),))
            new = kubernetes.controllers.create_like(pod, template=replace(pod.template, rules=rules))
            kubernetes.controllers.pinned[new.uid] = name
            kubernetes.metrics.copy_pod(pod, new)


def cordoned(node: Node) -> Node:
    others = (taint for taint in node.taints if taint.key != CORDON_TAINT.key)
    return replace(node, cordoned=True, taints=(*others, CORDON_TAINT))


def new_nodes(cluster: Cluster, like: str, number: int, now: float) -> tuple[list[Node], list[Pod]]:
    """More nodes like an existing one, and the DaemonSet pods of which each would run a copy."""
    unused = (name for serial in count(1) if (name := f"{like}-new{serial}") not in cluster.nodes)
    nodes = [node_like(cluster.nodes[like], name, now) for name in islice(unused, number)]
    daemons = (pod for pod in cluster.on_node[like] if pod.owner_kind == "DaemonSet" and pod.active)
    return nodes, sorted(daemons, key=lambda pod: pod.uid)


def node_like(node: Node, name: str, now: float) -> Node:
    """Healthy and open, with the labels and taints of the original's pool."""
    passing = (*DRAIN_TAINTS, *NOTICE_TAINTS, SCALE_DOWN_CANDIDATE)
    taints = (
        each for each in node.taints if not each.key.startswith("node.kubernetes.io/") and each.key not in passing
    )
    state = {"ready": True, "cordoned": False, "deleting": False, "held_by": None, "warnings": (), "created": now}
    return replace(node, uid=name, name=name, labels=node.labels | {HOSTNAME: name}, taints=tuple(taints), **state)


def _factors(cluster: Cluster, scalings: Sequence[Scaling]) -> dict[str, float]:
    """By owner. Where several flags cover a workload, the last one counts."""
    factors: dict[str, float] = {}
    for scaling in scalings:
        examples = (next(iter(pods.values())) for pods in cluster.owned_by.groups.values())
        owners = [
            pod.owner_uid
            for pod in examples
            if pod.owner_kind in _SCALABLE and scaling.covers(pod.namespace, workload_name(cluster, pod))
        ]
        if not owners:
            raise InputError(f"--scale {scaling.text}: no Deployment, ReplicaSet or StatefulSet with pods matches")
        factors |= dict.fromkeys(owners, scaling.factor)
    if sum(len(cluster.owned_by[owner]) * factor for owner, factor in factors.items()) > _MOST_PODS:
        raise InputError(f"--scale: that would make more than {_MOST_PODS:,} pods")
    return dict(sorted(factors.items()))


def _scale(kubernetes: Kubernetes, owner_uid: str, factor: float) -> None:
    cluster = kubernetes.cluster
    pods = sorted((pod for pod in cluster.owned_by[owner_uid] if pod.active), key=lambda pod: (pod.created, pod.uid))
    if not pods:
        return
    wanted = max(1, math.floor(len(pods) * factor + 0.5)) if factor else 0
    budgets = [(each, _covered(cluster, each.namespace, each.selector)) for each in cluster.budgets_of(pods[0])]
    if isinstance(owner := cluster.owners.get(owner_uid), ReplicaSet | StatefulSet):
        kubernetes.change(owner, replicas=wanted)
    for pod in _removal_order(pods)[: max(0, len(pods) - wanted)]:
        kubernetes.put(pod, removed=True)
    newest, last = pods[-1], max(map(ordinal, pods))
    for serial in range(1, wanted - len(pods) + 1):
        if newest.owner and newest.owner.kind == "StatefulSet":  # its new volumes are made wherever it lands
            new = kubernetes.controllers.create_like(newest, f"{newest.owner.name}-{last + serial}", claims=())
        else:
            new = kubernetes.controllers.create_like(newest)
        kubernetes.metrics.copy_pod(newest, new)
    for budget, covered in budgets:
        kubernetes.budgets.resize(budget, covered, covered + wanted - len(pods))


def _covered(cluster: Cluster, namespace: str, selector: Selector | None) -> int:
    return sum(pod.active for pod in cluster.select(namespace, selector))


def _removal_order(pods: list[Pod]) -> list[Pod]:
    """A StatefulSet drops its last pods. A ReplicaSet drops unplaced, unready, crowded and new ones, in that order."""
    if pods[0].owner_kind == "StatefulSet":
        return sorted(pods, key=ordinal, reverse=True)
    on_node = Counter(pod.node for pod in pods)
    return sorted(pods, key=lambda pod: (bool(pod.node), pod.ready, -on_node[pod.node], -pod.created, pod.uid))

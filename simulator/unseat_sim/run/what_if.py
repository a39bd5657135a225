"""Changes that are made to the cluster before a simulation begins, and the nodes that it is to lose."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.base.errors import InputError
from unseat.base.selectors import parse_selector
from unseat.base.wellknown import BETA_TOPOLOGY, ZONE
from unseat.cluster.state import Cluster
from unseat.model import CORDON_TAINT, Node
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.kubernetes.new_nodes import NodeTemplate, new_nodes
from unseat_sim.run.day import LoadStep
from unseat_sim.run.scaling import Scaler, Scaling

_ZONE_LABELS = (ZONE, *(old for old, new in BETA_TOPOLOGY.items() if new == ZONE))


@dataclass(frozen=True)
class WhatIf:
    cordon: Sequence[str] = ()  # names or selectors
    lose_zones: Sequence[str] = ()
    add_nodes: Sequence[tuple[str, int]] = ()  # an existing node, and how many more like it
    scale: Sequence[Scaling] = ()
    lose_nodes: Sequence[str] = ()  # names or selectors
    lose_afterwards: bool = False  # the zones and nodes are lost at the end of the run, and so not by `apply`
    steps: Sequence[LoadStep] = ()  # a day's load, which the run applies as it goes

    def lost_nodes(self, cluster: Cluster) -> set[str]:
        in_zones = {name for zone in self.lose_zones for name in nodes_in(cluster, zone)}
        return in_zones | {name for text in self.lose_nodes for name in nodes_named(cluster, "--lose-node", text)}

    def apply(self, kubernetes: Kubernetes, scaler: Scaler) -> None:
        """Names and selectors mean the nodes of the snapshot, and never the added ones."""
        cluster = kubernetes.cluster
        to_cordon = {name for text in self.cordon for name in nodes_named(cluster, "--cordon", text)}
        lost = set() if self.lose_afterwards else self.lost_nodes(cluster)
        for name, number in self.add_nodes:
            _add_nodes(kubernetes, name, number)
        scaler.scale(scaler.replicas(self.scale))
        for name in sorted(to_cordon):
            kubernetes.put(cordoned(cluster.nodes[name]))
        for name in sorted(lost):
            kubernetes.remove_node(name)


def nodes_named(cluster: Cluster, flag: str, text: str) -> list[str]:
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


def zone_of(node: Node) -> str | None:
    return next((node.labels[key] for key in _ZONE_LABELS if key in node.labels), None)


def nodes_in(cluster: Cluster, zone: str) -> list[str]:
    zones = {name: its_zone for name, node in cluster.nodes.items() if (its_zone := zone_of(node))}
    if zone not in zones.values():
        known = f"the zones are {', '.join(sorted(set(zones.values())))}" if zones else f"none has the label {ZONE}"
        raise InputError(f"--lose-zone {zone}: no node is in that zone; {known}")
    return [name for name in zones if zones[name] == zone]


def _add_nodes(kubernetes: Kubernetes, like: str, number: int) -> None:
    cluster = kubernetes.cluster
    if like not in cluster.nodes:
        raise InputError(f"--add-nodes {like}={number}: there is no node {like!r}")
    template = NodeTemplate.of(cluster, like)
    for node in new_nodes(cluster, like, number, kubernetes.now)[0]:
        kubernetes.add_node(template, node.name)


def cordoned(node: Node) -> Node:
    others = (taint for taint in node.taints if taint.key != CORDON_TAINT.key)
    return replace(node, cordoned=True, taints=(*others, CORDON_TAINT))

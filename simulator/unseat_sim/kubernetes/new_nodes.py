"""Makes nodes like existing ones."""

from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from unseat.base.selectors import Selector
from unseat.base.wellknown import DRAIN_TAINTS, HOSTNAME, NOTICE_TAINTS, SCALE_DOWN_CANDIDATE
from unseat.cluster.state import Cluster
from unseat.model import Node, NodePrice, NodeTerm, Pod, Template


class NodeTemplate(NamedTuple):
    """What a copy of a node is made from. It outlives the node."""

    node: Node
    daemons: Sequence[Pod]  # each copy runs a copy of these
    price: NodePrice | None

    @classmethod
    def of(cls, cluster: Cluster, name: str) -> "NodeTemplate":
        daemons = (pod for pod in cluster.on_node[name] if pod.owner_kind == "DaemonSet" and pod.active)
        return cls(cluster.nodes[name], sorted(daemons, key=lambda pod: pod.uid), cluster.prices.get(name))


def new_nodes(cluster: Cluster, like: str, number: int, now: float) -> tuple[list[Node], Sequence[Pod]]:
    """More nodes like an existing one, and the DaemonSet pods of which each would run a copy."""
    unused = (name for serial in count(1) if (name := f"{like}-new{serial}") not in cluster.nodes)
    template = NodeTemplate.of(cluster, like)
    return [node_like(template.node, name, now) for name in islice(unused, number)], template.daemons


def node_like(node: Node, name: str, now: float) -> Node:
    """Healthy and open, with the labels and taints of the original's pool."""
    passing = (*DRAIN_TAINTS, *NOTICE_TAINTS, SCALE_DOWN_CANDIDATE)
    taints = (
        each for each in node.taints if not each.key.startswith("node.kubernetes.io/") and each.key not in passing
    )
    state = {"ready": True, "cordoned": False, "deleting": False, "held_by": None, "warnings": (), "created": now}
    return replace(node, uid=name, name=name, labels=node.labels | {HOSTNAME: name}, taints=tuple(taints), **state)


def tied_to(daemon: Pod, node: str) -> Template:
    """A DaemonSet ties each of its pods to a node by an affinity for the node's name."""
    rules = replace(daemon.template.rules, terms=(NodeTerm(fields=Selector.of({"metadata.name": node})),))
    return replace(daemon.template, rules=rules)

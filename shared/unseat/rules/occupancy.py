"""Whether a node is in use, which pods make it so, and how much room it has for such pods."""

from collections.abc import KeysView

from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.rules.cordons import belongs_to_node, occupies_node
from unseat.rules.disruption import may_be_removed
from unseat.scheduling.filters import accepts_pods
from unseat.scheduling.room import Amounts, plus


def pods_to_move(cluster: Cluster, node: str) -> list[Pod]:
    """The pods that keep the node from being empty, but for those that are terminating."""
    return [pod for pod in cluster.on_node[node] if not pod.terminating and occupies_node(pod)]


def is_in_use(cluster: Cluster, node: Node) -> bool:
    """Whether it has such a pod, or stays without one because no autoscaler may remove it."""
    return any(not pod.terminating and occupies_node(pod) for pod in cluster.on_node[node.name]) or not may_be_removed(
        node
    )


def nodes_in_use(cluster: Cluster) -> KeysView[str]:
    return cluster.node_indexes.get("in use", lambda node: is_in_use(cluster, node) or None, of_pods=True).values.keys()


def usable_amounts(cluster: Cluster, node: Node) -> Amounts:
    """What its DaemonSet and static pods leave to the others. Nothing if it takes no pods."""
    if node.cordoned or not accepts_pods(node):
        return {}
    return plus(
        node.allocatable, (pod for pod in cluster.on_node[node.name] if belongs_to_node(pod) and pod.active), -1
    )

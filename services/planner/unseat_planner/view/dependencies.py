"""What an evaluation may depend on, beyond the pods of its own scope.

An evaluation notes the dependencies that it reads, and a change wakes the scopes that noted a topic it touches.
"""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

from unseat.model import Node, NodeRules
from unseat.selectors import Value

POD_PLACEMENT = "pod placement"  # where pods are, and so where another one would go
ANY_NODE = "any node"
PROTECTIONS = "protections"  # the cluster-wide ones: priority classes, and whether there is a second node


class Replicas(Value, frozen=True):
    """The pods and ReplicaSets of an owner or a workload."""

    uid: str


class NodeObject(Value, frozen=True):
    node: str


class Budgets(Value, frozen=True):
    namespace: str


class NamespaceObjects(Value, frozen=True):
    """A namespace's labels and claims."""

    namespace: str


class NodeProperty(Protocol):
    def value(self, node: Node) -> Hashable | None: ...

    def __hash__(self) -> int: ...


class NodeValues(NamedTuple):
    """With `each`, the aspect's value for every node. Without, only which values there are."""

    node_property: NodeProperty
    per_node: bool


class SelectedNodes(Value, frozen=True):
    """Everything about the nodes that a pod's selector and required affinity allow."""

    rules: NodeRules

    def value(self, node: Node) -> Hashable | None:
        if not self.rules.selects(node):
            return None
        return (
            frozenset(node.labels.items()),
            frozenset(node.allocatable.items()),
            node.taints,
            node.ready,
            node.deleting,
            node.held_by,
        )

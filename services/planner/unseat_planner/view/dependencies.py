"""What an evaluation may depend on, beyond the pods of its own scope.

An evaluation records the dependencies that it reads. A change invalidates the scopes that read one that it touches.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple, NewType, Protocol

from unseat.base.selectors import Value
from unseat.cluster.spread import spread_rules
from unseat.model import Node, NodeRules, Template


class Topic(Value, frozen=True):
    """Something of which the cluster has only one."""

    name: str


POD_PLACEMENT = Topic("pod placement")  # where pods are, and so where another one would go
ANY_NODE = Topic("any node")
PROTECTIONS = Topic("protections")  # priority classes, the lowest priority, and whether there are two nodes
START_FAILURES = Topic("start failures")  # the nodes on which pods would not run, but for volumes and spec.os
STEERING = Topic("steering")  # the schedulers for which steering has been seen not to work
# A new field of Node counts by default, so that a filter which reads it needs no change here.
_FILTERED_FIELDS = [name for name in Node.__struct_fields__ if name not in ("annotations", "images")]


# The pods and ReplicaSets of an owner or a workload, by its UID. It is plain text, for a quick look-up.
Replicas = NewType("Replicas", str)


class NodeObject(Value, frozen=True):
    """One Node object."""

    node: str


class Budgets(Value, frozen=True):
    """Which PodDisruptionBudgets a namespace has, and their selectors."""

    namespace: str


class Budget(Value, frozen=True):
    """One PodDisruptionBudget. A kept answer also depends by it on the pods that it selects."""

    key: str


class NamespaceObject(Value, frozen=True):
    """One Namespace object."""

    namespace: str


class NamespaceContents(Value, frozen=True):
    """A namespace's PersistentVolumeClaims, Services, Deployments and ResourceQuotas."""

    namespace: str


class NodeProperty(Protocol):
    """A value computed from a node, such as its zone. None leaves the node out."""

    def value(self, node: Node) -> Hashable | None: ...

    def __hash__(self) -> int: ...


class NodeValues(NamedTuple):
    """A property's value on every node if `per_node`, and otherwise only the set of values that occur."""

    node_property: NodeProperty
    per_node: bool


class SelectedNodes(Value, frozen=True):
    """A NodeProperty: all that scheduling reads of a node, if a pod's selector and required affinity allow it."""

    rules: NodeRules

    def value(self, node: Node) -> Hashable | None:
        if not self.rules.selects(node):
            return None
        values = (getattr(node, name) for name in _FILTERED_FIELDS)
        return tuple(frozenset(each.items()) if isinstance(each, dict) else each for each in values)


@lru_cache(maxsize=4096)
def of_landing(namespace: str, template: Template) -> frozenset[Hashable]:
    """What decides where a pod with this template can go, besides its own workload."""
    properties: list[NodeProperty] = [SelectedNodes(template.rules)]
    properties += (rule.domains for rule in spread_rules(namespace, template))
    return frozenset({POD_PLACEMENT, *(NodeValues(each, per_node=True) for each in properties)})

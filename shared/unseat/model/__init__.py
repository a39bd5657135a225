"""The parts of Kubernetes objects that decisions use. These are also the objects on the bus."""

from unseat.model.base import Object, Resources
from unseat.model.nodes import CORDON_TAINT, HOLD_TAINT, Node, NodeRules, NodeTerm, Taint, Toleration
from unseat.model.objects import (
    KUBERNETES_METRICS,
    METRIC_RESOURCE,
    SAMPLE_SECONDS,
    CSINode,
    Deployment,
    Namespace,
    NodeGroup,
    NodePrice,
    Owner,
    PersistentVolume,
    PersistentVolumeClaim,
    PodDisruptionBudget,
    PriorityClass,
    Reach,
    ReplicaSet,
    ResourceQuota,
    Sample,
    Service,
    StatefulSet,
)
from unseat.model.pods import (
    FINISHED,
    Condition,
    ContainerState,
    Demand,
    Hint,
    HostPort,
    OwnerRef,
    Pod,
    PodTerm,
    Release,
    Spread,
    Template,
)

__all__ = [
    "CORDON_TAINT",
    "FINISHED",
    "HOLD_TAINT",
    "KUBERNETES_METRICS",
    "METRIC_RESOURCE",
    "SAMPLE_SECONDS",
    "AnyObject",
    "CSINode",
    "Condition",
    "ContainerState",
    "Demand",
    "Deployment",
    "Hint",
    "HostPort",
    "Namespace",
    "Node",
    "NodeGroup",
    "NodePrice",
    "NodeRules",
    "NodeTerm",
    "Object",
    "Owner",
    "OwnerRef",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "PodTerm",
    "PriorityClass",
    "Reach",
    "Release",
    "ReplicaSet",
    "ResourceQuota",
    "Resources",
    "Sample",
    "Service",
    "Spread",
    "StatefulSet",
    "Taint",
    "Template",
    "Toleration",
]

AnyObject = (
    Pod
    | Node
    | Namespace
    | PodDisruptionBudget
    | ReplicaSet
    | StatefulSet
    | PersistentVolumeClaim
    | PersistentVolume
    | PriorityClass
    | Sample
    | Service
    | CSINode
    | Deployment
    | ResourceQuota
    | NodePrice
    | NodeGroup
)

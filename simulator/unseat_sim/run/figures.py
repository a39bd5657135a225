"""The figures of a simulation that are read off the cluster, at its start and at its end."""

from collections.abc import Container, Iterable, Mapping

from unseat.base.wellknown import is_gpu
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import Node
from unseat.rules.disruption import may_be_removed
from unseat_sim.kubernetes.autoscaler import is_empty
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.run.outcome import NEARLY_FULL, Capacity, NodeLoad, PendingPod, fullness


def _amounts(resources: Mapping[str, int]) -> dict[str, int]:
    gpus = sum(amount for name, amount in resources.items() if is_gpu(name))
    return {"cpu": resources.get("cpu", 0), "memory": resources.get("memory", 0), "gpus": gpus}


def loads(cluster: Cluster) -> dict[str, dict[str, float]]:
    """Each node's requests, in percent of what it has."""
    found = {}
    for name, node in cluster.nodes.items():
        used, totals = _amounts(cluster.usage(name).requests), _amounts(node.allocatable)
        found[name] = {resource: round(100 * used[resource] / total, 1) for resource, total in totals.items() if total}
    return found


def nodes_in_use(cluster: Cluster) -> dict[str, Node]:
    return {name: node for name, node in cluster.nodes.items() if not is_empty(cluster, name)}


def capacity(nodes: Mapping[str, Node], without: Container[str]) -> Capacity:
    """Of those that an autoscaler may remove. The others cost the same, whether or not they are in use."""
    names = sorted(name for name, node in nodes.items() if name not in without and may_be_removed(node))
    amounts = [_amounts(nodes[name].allocatable) for name in names]
    cpu, memory, gpus = (sum(each[resource] for each in amounts) for resource in ("cpu", "memory", "gpus"))
    return Capacity(names, cpu / 1000, memory, gpus)


def pending(kubernetes: Kubernetes, in_snapshot: Container[str]) -> list[PendingPod]:
    """Those that the scheduler found no node for, and those that their StatefulSet cannot create yet."""
    cluster = kubernetes.cluster
    pods = [*(pod for pod in cluster.on_node[""] if pod.unschedulable), *kubernetes.controllers.uncreated()]
    found = (PendingPod(pod.path, workload_name(cluster, pod), pod.uid not in in_snapshot) for pod in pods)
    return sorted(found, key=lambda each: (not each.new, each.pod))


def nearly_full(nodes: Iterable[NodeLoad]) -> list[NodeLoad]:
    full = (node for node in nodes if fullness(node.after) >= NEARLY_FULL)
    return sorted(full, key=lambda node: (-fullness(node.after), node.name))

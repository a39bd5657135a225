"""Sorts nodes into classes that look alike to a pod, by the filters and scores that judge one node by itself."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from msgspec.structs import replace

from unseat.base.selectors import Value
from unseat.base.wellknown import HOSTNAME
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster, Usage
from unseat.model import Demand, Node, NodeTerm
from unseat.scheduling.filters import NodeFilters, accepts_pods

_MOST_SIZES = 1000  # of pods, whose classes are kept; this only bounds the memory


class StaticFit(Value, frozen=True):
    """What the scores read of a node that passes the static filters."""

    soft_taints: int
    preference: int
    accepting: bool
    topology: tuple[str | None, ...]
    start_failure: str | None = None


class NodeConstraints(Value, frozen=True):
    """What a pod asks of a node itself. Many templates ask the same, and differ only in their demand."""

    filters: NodeFilters
    preferences: tuple[NodeTerm, ...]
    keys: tuple[str, ...]  # the topology keys that matter to it

    def value(self, node: Node) -> StaticFit | str:
        return self.filters.static_refusal(node) or StaticFit(
            len(self.filters.rules.untolerated(node)),
            preference(self.preferences, node),
            accepts_pods(node),
            tuple(_topology_value(node, key) for key in self.keys),
        )


class Fit(Value, frozen=True):
    """Nodes with the same Fit are alike to the scheduler, unless a pod that the newcomer cares about is on one."""

    static_fit: StaticFit
    resources: int


class Supply(Value, frozen=True):
    """A node's cpu, or its memory."""

    total: int
    used: int
    scored: int  # as `used`, but with the scheduler's default for containers that request none


class Load(Value, frozen=True):
    """All that decides a node's Fit, whatever the size of the pod."""

    static_fit: StaticFit
    free: tuple[int, ...]  # of each resource that the pod requests
    cpu: Supply
    memory: Supply


class _Loads:
    """Several Loads, laid out to be scored together. Far fewer Supplies differ than Loads do."""

    def __init__(self, loads: Sequence[Load]) -> None:
        cpus, memories = dict[Supply, int](), dict[Supply, int]()
        self.places = [
            (cpus.setdefault(load.cpu, len(cpus)), memories.setdefault(load.memory, len(memories))) for load in loads
        ]
        self.cpus, self.memories = list(cpus), list(memories)
        self.free = list(zip(*[load.free for load in loads], strict=True))  # a column for each resource


class FitKey(Value, frozen=True):
    """What a pod asks of a node, except how much. Pods that differ only in size share one reading of the nodes."""

    constraints: NodeConstraints
    resources: tuple[str, ...]

    def reader(self, cluster: Cluster) -> Callable[[Node, Usage], Load | str]:
        static_fits = cluster.node_indexes.get(self.constraints, self.constraints.value).values
        filters = self.constraints.filters

        def load(node: Node, usage: Usage) -> Load | str:
            static_fit: StaticFit | str = static_fits[node.name]
            if isinstance(static_fit, str):
                return static_fit
            if refusal := filters.state_refusal(cluster, node, usage):
                return refusal
            if failure := filters.start_failure(cluster, node):
                static_fit = replace(static_fit, accepting=False, start_failure=failure)
            total, used = node.allocatable.get, usage.requests.get
            free = tuple([total(name, 0) - used(name, 0) for name in self.resources])
            cpu = Supply(total("cpu", 0), used("cpu", 0), usage.scored_cpu)
            return Load(static_fit, free, cpu, Supply(total("memory", 0), used("memory", 0), usage.scored_memory))

        return load


class ScoreKey(Value, frozen=True):
    """All that a pod asks of one node. Pods of one template ask the same, so their nodes are judged once."""

    fit_key: FitKey
    demand: Demand
    packing: bool
    balance_change: bool = False  # BalancedAllocation scores the change in a node's balance, and not the result

    def groups(self, loads: NodeIndex) -> dict[Fit | str, list[str]]:
        """The nodes by their Fit or refusal. `loads` is the index of what the FitKey read."""
        # This is far smaller than an index, so more are kept, though only until a node changes.
        known = loads.derived(_no_groups)
        if self in known:
            return known[self]
        groups = defaultdict[Fit | str, list[str]](list)
        for static_fit, (alike, nodes) in loads.derived(_by_static_fit).items():
            by_score = defaultdict[int | str, list[str]](list)
            scores = [static_fit] if isinstance(static_fit, str) else self._scores(alike)
            for score, names in zip(scores, nodes, strict=True):
                by_score[score] += names
            for score, names in by_score.items():
                groups[score if isinstance(score, str) else Fit(cast(StaticFit, static_fit), score)] += names
        if len(known) < _MOST_SIZES:
            known[self] = groups
        return groups

    def judge(self, load: Load | str) -> Fit | str:
        if isinstance(load, str):
            return load
        (score,) = self._scores(_Loads([load]))
        return score if isinstance(score, str) else Fit(load.static_fit, score)

    def _scores(self, loads: _Loads) -> list[int | str]:
        """Each node's score for resources, or what it lacks."""
        demand = self.demand
        more_cpu, more_memory = demand.scored_on_arrival or (demand.scored_cpu, demand.scored_memory)
        requested = dict(demand.requests)
        cpu, memory = requested.get("cpu", 0), requested.get("memory", 0)
        cpus, memories = self._parts(loads.cpus, cpu, more_cpu), self._parts(loads.memories, memory, more_memory)
        scores = list[int | str]()
        balanced, balance_change = bool(cpu or memory), self.balance_change
        for cpu_place, memory_place in loads.places:
            cpu_score, cpu_before, cpu_after = cpus[cpu_place]
            memory_score, memory_before, memory_after = memories[memory_place]
            if cpu_after < 0.0 or memory_after < 0.0:
                score, balance = cpu_score + memory_score, 75 if balance_change else 100
            else:
                score = (cpu_score + memory_score) // 2
                balance = int((1.0 - abs(cpu_after - memory_after) / 2.0) * 100.0)
                if balance_change:
                    balance = 50 + (50 + balance - int((1.0 - abs(cpu_before - memory_before) / 2.0) * 100.0)) // 2
            scores.append(score + balance if balanced else score)
        for (name, amount), free in reversed(list(zip(demand.requests, loads.free, strict=False))):
            if amount > min(free):  # the first resource that it lacks is named
                scores = [f"lack {name}" if amount > each else score for each, score in zip(free, scores, strict=True)]
        return scores

    def _parts(self, supplies: list[Supply], requested: int, scored: int) -> list[tuple[int, float, float]]:
        """For each Supply: its score, and the share in use without the pod and with it, or -1 if the node has none."""
        parts = []
        for each in supplies:
            if total := each.total:
                idle = total - each.scored - scored
                idle = idle if idle > 0 else 0
                before, after = each.used / total, (each.used + requested) / total
                score = 100 * (total - idle if self.packing else idle) // total
                parts.append((score, before if before < 1.0 else 1.0, after if after < 1.0 else 1.0))
            else:
                parts.append((0, -1.0, -1.0))
        return parts


def _no_groups(loads: NodeIndex) -> dict[ScoreKey, dict[Fit | str, list[str]]]:
    return {}


def _by_static_fit(loads: NodeIndex) -> dict[StaticFit | str, tuple[_Loads, list[list[str]]]]:
    """For each StaticFit or refusal: the Loads, and the nodes that have each."""
    table = defaultdict[StaticFit | str, dict[Any, list[str]]](dict)
    for load, names in loads.groups.items():
        table[load if isinstance(load, str) else load.static_fit][load] = names
    return {
        static_fit: (_Loads([] if isinstance(static_fit, str) else list(nodes)), list(nodes.values()))
        for static_fit, nodes in table.items()
    }


def scores_balance_change(cluster: Cluster) -> bool:
    """Whether the scheduler is 1.36 or later. No kubelet is newer than its control plane."""
    versions = cluster.node_indexes.get("minor version", lambda node: node.minor_version).groups
    return bool(max(versions, default=0) >= 36)


def preference(terms: tuple[NodeTerm, ...], node: Node) -> int:
    return sum(term.weight for term in terms if term.matches(node))


def _topology_value(node: Node, key: str) -> str | None:
    """Hostnames would make every node differ. Nodes where they matter are singled out instead."""
    value = node.labels.get(key)
    return "" if key == HOSTNAME and value == node.name else value

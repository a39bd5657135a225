"""The filters and scores that need only one node and what is on it.

A refusal is the rest of a sentence about several nodes: "8 lack cpu".
"""

from typing import NamedTuple

from unseat.cluster import Cluster, Usage
from unseat.model import Demand, HostPort, Node, NodeRules, NodeTerm, Pod, Reach
from unseat.selectors import Value
from unseat.wellknown import BETA_TOPOLOGY, CORDON, HOSTNAME, SCALE_DOWN_CANDIDATE

OUTSIDE_VOLUME = "are outside the volume's zone"
UNBOUND_VOLUME = "cannot mount a claim that is missing or unbound"
_NOWHERE = Reach(terms=())


class Fit(NamedTuple):
    """Nodes with the same Fit are alike to the scheduler, unless a pod that the newcomer cares about is on one."""

    soft_taints: int
    preference: int
    resources: int
    welcoming: bool
    topology: tuple[str | None, ...]


class Needs(Value, frozen=True):
    """What a pod asks of a node. Pods of one template have the same, so their nodes are judged once."""

    rules: NodeRules
    preferences: tuple[NodeTerm, ...]
    demand: Demand
    ports: tuple[HostPort, ...]
    volumes: tuple[Reach, ...]
    keys: tuple[str, ...]  # the topology keys that matter to it
    packing: bool

    def fit(self, node: Node, usage: Usage) -> Fit | str:
        if not self.rules.selects(node):
            return "do not match its node selector or affinity"
        if node.taints and (taint := self.rules.barred_by(node)):
            return "are cordoned" if taint.key == CORDON else f"have the taint {taint.key}"
        for reach in self.volumes:
            if not _reaches(reach, node):
                return UNBOUND_VOLUME if reach == _NOWHERE else OUTSIDE_VOLUME
        return shortage(self.demand, self.ports, node, usage) or Fit(
            len(self.rules.untolerated(node)),
            preference(self.preferences, node),
            self._allocation(node, usage) + self._balance(node, usage),
            is_welcoming(node),
            tuple(_topology_value(node, key) for key in self.keys),
        )

    def _allocation(self, node: Node, usage: Usage) -> int:
        cpu, memory = self.demand.scored_on_arrival or (self.demand.scored_cpu, self.demand.scored_memory)
        scores = [
            100 * (min(wanted, total) if self.packing else max(total - wanted, 0)) // total
            for name, wanted in (
                ("cpu", usage.scored_cpu + cpu),
                ("memory", usage.scored_memory + memory),
            )
            if (total := node.allocatable.get(name))
        ]
        return sum(scores) // len(scores) if scores else 0

    def _balance(self, node: Node, usage: Usage) -> int:
        own = dict(self.demand.requests)
        if "cpu" not in own and "memory" not in own:
            return 0
        shares = [
            min(1, (usage.requests.get(name, 0) + own.get(name, 0)) / total)
            for name in ("cpu", "memory")
            if (total := node.allocatable.get(name))
        ]
        return int((1 - (abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else 0)) * 100)


def shortage(demand: Demand, ports: tuple[HostPort, ...], node: Node, usage: Usage) -> str | None:
    if any(port.clashes(taken) for port in ports for taken in usage.ports):
        return "have its host port in use"
    if usage.pods >= node.allocatable.get("pods", 0):
        return "have no pod slot free"
    for name, amount in demand.requests:
        if amount > node.allocatable.get(name, 0) - usage.requests.get(name, 0):
            return f"lack {name}"
    return None


def preference(terms: tuple[NodeTerm, ...], node: Node) -> int:
    return sum(term.weight for term in terms if term.matches(node))


def is_welcoming(node: Node) -> bool:
    """The scheduler may use a node that is down or about to go, but a pod is no better off there."""
    return node.ready and not node.draining and all(taint.key != SCALE_DOWN_CANDIDATE for taint in node.taints)


def volumes_of(cluster: Cluster, pod: Pod) -> tuple[Reach, ...]:
    def reach(name: str) -> Reach:
        claim = cluster.claims.get(f"{pod.namespace}/{name}")
        volume = cluster.volumes.get(claim.volume) if claim and not claim.deleting else None
        return volume.reach if volume else _NOWHERE

    return tuple(map(reach, pod.claims))


def _reaches(reach: Reach, node: Node) -> bool:
    if reach.terms is not None and not any(term.labels.matches(node.labels) for term in reach.terms):
        return False
    if not reach.zones or not any(key in node.labels for pair in BETA_TOPOLOGY.items() for key in pair):
        return True
    return all(
        node.labels.get(key, node.labels.get(BETA_TOPOLOGY.get(key, key))) in zones for key, zones in reach.zones
    )


def _topology_value(node: Node, key: str) -> str | None:
    """Hostnames would make every node differ. Nodes where they matter are singled out instead."""
    value = node.labels.get(key)
    return "" if key == HOSTNAME and value == node.name else value

"""Whether the nodes in use could take every pod after the loss that `reserve` names, by the sums of their resources.

Nodes with the same taints are summed together, since only some pods may use the room of a tainted node.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from unseat.base.selectors import Selector
from unseat.base.wellknown import ZONE
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod, Resources, Taint
from unseat.policy.rules import Policy
from unseat.rules.disruption import is_pinned
from unseat.rules.occupancy import is_in_use, pods_to_move, usable_amounts
from unseat.scheduling.room import Amounts, plus
from unseat.scheduling.volumes import volumes_of

Taints = tuple[Taint, ...]


class Loss(NamedTuple):
    """Nodes that may be lost together."""

    name: str  # such as "zone a"
    nodes: Collection[str]
    at_stake: Counter[str]  # their room, without that of the pods which are tied to them


class _Share(NamedTuple):
    """One node's part in the sums."""

    taints: Taints
    zone: str
    usable: Resources
    requested: Resources
    tied_to_zone: Resources
    tied_to_node: Resources

    def terms(self) -> Iterator[tuple[tuple[Taints, str, str, str], int]]:
        yield (self.taints, self.zone, "nodes", "nodes"), 1
        for column in ("usable", "requested", "tied_to_zone"):
            for resource, amount in getattr(self, column):
                yield (self.taints, self.zone, column, resource), amount

    @property
    def at_stake(self) -> Counter[str]:
        return Counter(dict(self.usable)) - Counter(dict(self.tied_to_node))


class Headroom:
    """The free room of the nodes in use that have the same taints as one node, and the losses that it has to cover."""

    def __init__(
        self, cluster: Cluster, policy: Policy, like: Node, gone: Collection[str] = (), kept: Collection[str] = ()
    ) -> None:
        """The nodes that are `gone` have given their pods to the others. Those `kept` stay although they are empty."""
        self._cluster, self._reserve, self._gone = cluster, policy.settings.reserve, gone
        self._selector, self._taints = policy.document.node_selector, taints_of(like)
        self._shares = cluster.node_indexes.get(("reserve", self._selector), self._share_if_in_use, of_pods=True)
        self._sums: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by column and zone
        for (taints, zone, column, resource), amount in self._shares.totals(_Share.terms).items():
            if taints == self._taints and amount:
                self._sums[column, zone][resource] = amount
        self._zones = sorted(zone for column, zone in self._sums if column == "usable")
        for names, sign in ((set(kept) - self._shares.values.keys(), 1), (self._shares.values.keys() & gone, -1)):
            for share in (_share(cluster, cluster.nodes[name]) for name in names):
                if share.taints == self._taints:
                    self._sums["usable", share.zone].update({name: sign * amount for name, amount in share.usable})
        self.nodes = self._total("nodes")["nodes"]
        self.requested, self.spare = self._total("requested"), self._total("usable")
        self.spare.subtract(self.requested)

    def _share_if_in_use(self, node: Node) -> _Share | None:
        counts = self._selector.matches(node.labels) and is_in_use(self._cluster, node)
        return _share(self._cluster, node) if counts else None

    def _total(self, column: str) -> Counter[str]:
        return sum((amounts for (each, _), amounts in self._sums.items() if each == column), Counter())

    def losses(self) -> Iterator[Loss]:
        """Each zone, and the largest nodes. The pods of a tainted pool that would be lost whole are tied to it."""
        if self._reserve.zones and not (self._taints and len(self._zones) < 2):
            members = self._cluster.nodes_by_label(ZONE).groups
            for zone in self._zones:
                at_stake = self._sums["usable", zone] - self._sums["tied_to_zone", zone]
                yield Loss(f"zone {zone}" if zone else "the nodes without a zone", members.get(zone, ()), at_stake)
        if self._reserve.nodes:
            yield from self._largest_nodes()

    def _largest_nodes(self) -> Iterator[Loss]:
        """For each resource, the nodes that have most of it at stake."""
        count, shares = self._reserve.nodes, self._shares.values

        def size(node: Node) -> Resources | None:
            share = shares.get(node.name)
            return _frozen(share.at_stake) if share and share.taints == self._taints else None

        sizes = self._cluster.node_indexes.get(("size", self._selector, self._taints), size, of_pods=True)
        if self._taints and len(sizes.values) <= count:
            return
        found = set()
        for resource in sorted(self.requested):
            largest = sorted(sizes.groups, key=lambda each: (dict(each).get(resource, 0), each), reverse=True)
            names = (name for each in largest for name in sizes.groups[each] if name not in self._gone)
            found.add(tuple(name for name, _ in zip(names, range(count), strict=False)))
        for lost in sorted(found):
            name = f"node {lost[0]}" if len(lost) == 1 else f"the {len(lost)} largest nodes"
            yield Loss(name, lost, sum((shares[each].at_stake for each in lost), Counter()))

    def shortfall(self, loss: Loss, unusable: Amounts | None = None) -> tuple[str, int] | None:
        """A resource that the pods would lack after the loss, and how much. Some free room may be `unusable`."""
        for resource in sorted(self.requested):
            lacking = loss.at_stake[resource] + (unusable or {}).get(resource, 0) - self.spare[resource]
            if lacking > 0:
                return resource, lacking
        return None

    def usable_in(self, zone: str) -> int:
        """In millicores."""
        return self._sums["usable", zone]["cpu"]


def unmet_reserve(cluster: Cluster, policy: Policy) -> str | None:
    """Why the cluster cannot hold the reserve even if it keeps all its nodes."""
    if not policy.settings.reserve.is_set:
        return None
    nodes = [node for _, node in sorted(cluster.nodes.items()) if policy.document.node_selector.matches(node.labels)]
    for like in {taints_of(node): node for node in nodes}.values():
        headroom = Headroom(cluster, policy, like, kept=[node.name for node in nodes])
        for loss in headroom.losses():
            if lacking := headroom.shortfall(loss):
                what = "pod slots" if lacking[0] == "pods" else lacking[0]
                return f"the cluster cannot hold it: after the loss of {loss.name}, the other nodes would lack {what}"
    return None


def _share(cluster: Cluster, node: Node) -> _Share:
    pods = pods_to_move(cluster, node.name)
    on_node = [pod for pod in pods if is_pinned(cluster, pod) or _needs(cluster, pod, node, "hostname")]
    in_zone = [pod for pod in pods if pod in on_node or _needs(cluster, pod, node, "zone")]
    amounts = usable_amounts(cluster, node), plus({}, pods), plus({}, in_zone), plus({}, on_node)
    return _Share(taints_of(node), node.labels.get(ZONE, ""), *map(_frozen, amounts))


def _needs(cluster: Cluster, pod: Pod, node: Node, domain: str) -> bool:
    """Whether the pod's rules, or one of its volumes, allow only this node's `domain`: its zone or its hostname."""

    def is_key(key: str) -> bool:
        return key.endswith(f"/{domain}")  # CSI drivers have their own, such as topology.ebs.csi.aws.com/zone

    def names_it(selector: Selector) -> bool:
        single = (each for each in selector.requirements if each.operator == "In" and len(each.values) == 1)
        return any(is_key(each.key) and each.matches(node.labels) for each in single)

    rules, reaches = pod.template.rules, volumes_of(cluster, pod)
    alternatives = (rules.terms, *(reach.terms for reach in reaches))
    return (
        names_it(rules.selector)
        or any(terms and all(names_it(term.labels) for term in terms) for terms in alternatives)
        or any(is_key(key) and len(values) == 1 for reach in reaches for key, values in reach.zones)
    )


def taints_of(node: Node) -> Taints:
    """Those that say what the node is for. The pods of a node that is failing or leaving need the same kind of node."""
    lasting = (each for each in node.taints if not each.key.startswith("node.kubernetes.io/"))
    hard = (each for each in lasting if each.effect != "PreferNoSchedule" and each not in node.drain_taints)
    return tuple(sorted(hard, key=str))


def _frozen(amounts: Amounts) -> Resources:
    return tuple(sorted(amounts.items()))

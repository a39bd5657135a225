"""What a Layout lays over the cluster, and the sums that are carried from one layout to the next."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from msgspec import Struct

from unseat.cluster.state import Cluster, Usage
from unseat.model import Pod, PodTerm

K = TypeVar("K")
Signed = list[tuple[Pod, int]]  # 1 for a pod that was added, and -1 for one that was taken out


class Overlay(Struct, frozen=True):
    """See Layout's fields."""

    leaving: frozenset[str] = frozenset()
    gone: frozenset[str] = frozenset()
    booked: tuple[Pod, ...] = ()


class Difference:
    """How one layout's pods differ from an earlier one's. Each part is worked out only if it is read."""

    def __init__(self, cluster: Cluster, earlier: Overlay, later: Overlay) -> None:
        self._cluster, self._earlier, self._later = cluster, earlier, later

    @property
    def leaving(self) -> Signed:
        return self._changed(self._earlier.leaving, self._later.leaving)

    @property
    def gone(self) -> Signed:
        return self._changed(self._earlier.gone, self._later.gone)

    def _changed(self, before: frozenset[str], now: frozenset[str]) -> Signed:
        pods = filter(None, map(self._cluster.pods.get, () if now is before else now ^ before))
        return [(pod, 1 if pod.uid in now else -1) for pod in pods]

    @property
    def booked(self) -> Signed:
        before, now = self._earlier.booked, self._later.booked
        common = min(len(now), len(before))
        while common and now[common - 1] is not before[common - 1]:
            common -= 1
        if now[:common] != before[:common]:
            common = 0
        return [(pod, -1) for pod in reversed(before[common:])] + [(pod, 1) for pod in now[common:]]

    @property
    def present(self) -> Signed:
        """The change in the pods that are on nodes."""
        return [*self.booked, *((pod, -sign) for pod, sign in self.gone)]


class Bookings(NamedTuple):
    """The booked pods, indexed. Each tuple is in the order of booking."""

    on_node: Mapping[str, tuple[Pod, ...]] = MappingProxyType({})
    owned_by: Mapping[str, tuple[Pod, ...]] = MappingProxyType({})
    terms: Mapping[PodTerm, tuple[Pod, ...]] = MappingProxyType({})

    def updated(self, change: Difference) -> "Bookings":
        if not (booked := change.booked):
            return self
        on_node, owned_by, terms = dict(self.on_node), dict(self.owned_by), dict(self.terms)
        for pod, sign in booked:
            _stack(on_node, pod.node, pod, sign)
            _stack(owned_by, pod.owner_uid, pod, sign)
            for term in pod.template.terms:
                _stack(terms, term, pod, sign)
        return Bookings(on_node, owned_by, terms)


def _stack(groups: dict[K, tuple[Pod, ...]], key: K, pod: Pod, sign: int) -> None:
    """Bookings are taken out in the reverse of their order, so the pod is then the last of its group."""
    if pods := (*groups.get(key, ()), pod) if sign > 0 else groups[key][:-1]:
        groups[key] = pods
    else:
        del groups[key]


class UsageTally(NamedTuple):
    """The usage of the nodes on which pods are booked or gone."""

    cluster: Cluster
    usage: dict[str, Usage]
    pods: dict[str, int]  # how many are booked or gone on each

    def updated(self, change: Difference) -> "UsageTally":
        usage, pods, booked, gone = dict(self.usage), dict(self.pods), change.booked, change.gone
        touched: set[str] = set()
        for pod, sign in (*booked, *gone):
            pods[pod.node] = pods.get(pod.node, 0) + sign
            touched.add(pod.node)
        for name in touched:
            usage[name] = (usage.get(name) or self.cluster.usage(name)).copy()
        for pod, sign in booked:
            usage[pod.node].add(pod, sign)
        for pod, sign in gone:
            usage[pod.node].add(pod, -sign)
        for name in touched:
            if not pods[name]:
                del usage[name], pods[name]
        return UsageTally(self.cluster, usage, pods)

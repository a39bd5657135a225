"""Finds the nodes of a group in Cluster Autoscaler's status, which gives only the name that the cloud has for it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from unseat.base import wellknown
from unseat.model import Node

_GKE = "cloud.google.com/gke-nodepool="
# A NodePool is Karpenter's, and an instance type names no group, though a group's name may contain one.
_NOT_GROUPS = ("karpenter.sh/nodepool", "node.kubernetes.io/instance-type")
# The forms of a name that hold the whole name of the pool.
_FORMS = tuple(
    re.compile(form)
    for form in (
        r"(.+)",  # DigitalOcean, and a group that was named by hand
        r"eks-(.+)-[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?",
        r"aks-([a-z0-9]+)-[0-9]+-vmss",
        r"aks([a-z0-9]{1,6})",  # AKS with Windows
        r"(.+)-[0-9]{10}",  # the provider kwok, which adds the time
    )
)
_EKSCTL = re.compile(r"eksctl-(.+)-NodeGroup-\w+")
_GKE_URL = re.compile(r"(?:.*/zones/(?P<zone>[^/]+)/\w+/)?(?P<prefix>(?P<stem>gk[e3]-.+)-[0-9a-f]{8})-grp")
_GKE_NODE = re.compile(r"(gk[e3]-.+-[0-9a-f]{8})-\w{4}")
_SHORTEST_CUT = 16  # GKE cuts a long pool name to no fewer characters than this


class Group(NamedTuple):
    """Nodes that scale together: a pool, or on GKE its part in one zone."""

    pool: str  # as `key=value`
    zone: str = ""
    prefix: str = ""  # on GKE, what the names of the nodes share with that of their instance group

    @property
    def selector(self) -> str:
        return f"{self.pool},{wellknown.ZONE}={self.zone}" if self.zone else self.pool


def group_of(node: Node, pool: str) -> Group:
    if not pool.startswith(_GKE):
        return Group(pool)
    named = _GKE_NODE.fullmatch(node.name)
    return Group(pool, node.labels.get(wellknown.ZONE, ""), named[1] if named else "")


class Matcher:
    """Matches names to some groups, and remembers each answer."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self._by_name: dict[str, list[Group]] = defaultdict(list)
        self._by_prefix: dict[str, list[Group]] = defaultdict(list)
        self._found: dict[str, Group | None] = {}
        for group in groups:
            key, _, name = group.pool.partition("=")
            if group.pool.startswith(_GKE):
                self._by_prefix[group.prefix].append(group)
            elif key not in _NOT_GROUPS:
                self._by_name[name].append(group)

    def find(self, name: str) -> Group | None:
        """None if the name fits no group, or several."""
        if name not in self._found:
            if url := _GKE_URL.fullmatch(name):
                fitting = set(self._by_prefix.get(url["prefix"]) or self._cut_short(url["stem"], url["zone"]))
            else:
                fitting = {group for pool in _pool_names(name) for group in self._by_name.get(pool, ())}
            self._found[name] = fitting.pop() if len(fitting) == 1 else None
        return self._found[name]

    def _cut_short(self, stem: str, zone: str | None) -> Iterator[Group]:
        """For GKE nodes that are not named after their group, as with Windows. `stem` is gke-CLUSTER-POOL."""
        for group in self._by_prefix.get("", ()):
            pool = group.pool.removeprefix(_GKE)
            lengths = range(min(_SHORTEST_CUT, len(pool)), len(pool) + 1)
            if group.zone in ("", zone or group.zone) and any(stem.endswith(f"-{pool[:n]}") for n in lengths):
                yield group


def _pool_names(name: str) -> Iterator[str]:
    """The names that a group's pool could have."""
    yield from (found[1] for form in _FORMS if (found := form.fullmatch(name)))
    if stack := _EKSCTL.fullmatch(name):  # CLUSTER-nodegroup-POOL, and both names may contain that word
        yield from re.findall(r"-nodegroup(?=-(.+))", stack[1])

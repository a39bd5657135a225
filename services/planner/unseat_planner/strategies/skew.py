"""How far the pods of one topology spread constraint are from even, and what a move would change."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from unseat.cluster.spread import SpreadRule


def fewest_moves(sizes: Mapping[int, int], max_skew: int, floor_is_zero: bool) -> int:
    """How many pods must move to bring all domains within `max_skew`.

    `sizes` tells how many domains hold each number of pods. `floor_is_zero` is for fewer domains than `minDomains`.
    """
    domains, pods = sum(sizes.values()), sum(size * times for size, times in sizes.items())

    def moves(floor: int) -> int:
        above = sum((size - floor - max_skew) * times for size, times in sizes.items() if size > floor + max_skew)
        below = sum((floor - size) * times for size, times in sizes.items() if size < floor)
        return max(above, below)

    if floor_is_zero or not domains:
        return moves(0)
    return min(map(moves, range(max(0, -(-pods // domains) - max_skew), pods // domains + 1)))


@dataclass(frozen=True)
class Skew:
    """How the pods that one constraint counts lie over its domains."""

    rule: SpreadRule
    node_domains: Mapping[str, str]
    domains: Collection[str]  # those that are judged
    counts: Counter[str]
    sizes: Counter[int]  # how many domains hold each number of pods
    excess: int
    _changes: dict[tuple[int | None, int | None], int] = field(default_factory=dict, compare=False)

    @classmethod
    def of(
        cls, rule: SpreadRule, node_domains: Mapping[str, str], domains: Collection[str], pods: Counter[str]
    ) -> "Skew":
        """`pods` are the counts for each domain, of which only those in `domains` are kept."""
        counts = Counter({domain: count for domain, count in pods.items() if domain in domains})
        sizes = Counter(counts.values())
        if empty := len(domains) - len(counts):
            sizes[0] += empty
        return cls(rule, node_domains, domains, counts, sizes, cls._excess(rule, sizes))

    def domain_of(self, node: str) -> str | None:
        domain = self.node_domains.get(node)
        return domain if domain in self.domains else None

    def narrowed_to(self, nodes: Collection[str]) -> "Skew":
        """Over only the domains of these nodes."""
        domains = {domain for domain in map(self.domain_of, nodes) if domain is not None}
        return Skew.of(self.rule, self.node_domains, domains, self.counts)

    @staticmethod
    def _excess(rule: SpreadRule, sizes: Mapping[int, int]) -> int:
        return fewest_moves(sizes, rule.max_skew, sum(sizes.values()) < rule.min_domains)

    def change_by_size(self, source: int | None, target: int | None) -> int:
        """The change in excess if a pod leaves a domain with `source` pods for one with `target`. None is no domain."""
        if (source, target) not in self._changes:
            sizes = dict(self.sizes)
            for size, step in ((source, -1), (target, 1)):
                if size is not None:
                    sizes[size] = sizes.get(size, 0) - 1
                    sizes[size + step] = sizes.get(size + step, 0) + 1
            self._changes[source, target] = self._excess(self.rule, sizes) - self.excess
        return self._changes[source, target]

    def excess_change(self, source: str | None, target: str | None) -> int:
        """The change in excess if a pod moves between these domains."""
        if source == target:
            return 0
        change = self.change_by_size(*(None if domain is None else self.counts[domain] for domain in (source, target)))
        return max(change, 0) if target is None else change  # a pod that slips out of the count mends nothing

    @cached_property
    def emptiest(self) -> int:
        """The fewest pods in any domain. With fewer domains than `minDomains`, the scheduler takes that to be 0."""
        return 0 if self.sizes.total() < self.rule.min_domains else min(self.sizes)

    def is_crowded(self, node: str) -> bool:
        """Whether moving a pod from the node's domain to the emptiest one would lower the excess."""
        domain = self.domain_of(node)
        if not self.excess or domain is None or self.counts[domain] == self.emptiest:
            return False
        if self.emptiest not in self.sizes:
            return self.counts[domain] > self.rule.max_skew
        return self.change_by_size(self.counts[domain], self.emptiest) < 0

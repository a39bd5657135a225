"""The filters and scores that count other pods by topology domain: pod affinity and spread."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.cluster.spread import Domains, spread_rules
from unseat.model import Node, NodeRules, Pod, PodTerm
from unseat.scheduling.layout import Layout

_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}


class _Limit(Struct, frozen=True):
    key: str
    counts: Counter[str]
    most: int


class _SoftSpread(Struct, frozen=True):
    key: str
    counts: Counter[str]  # by node name, for the hostname key
    max_skew: int
    domains: Domains

    def count_at(self, node: Node) -> int:
        return self.counts[node.name if self.key == HOSTNAME else node.labels[self.key]]


class Topology:
    """The other pods, tallied once for one newcomer."""

    def __init__(self, layout: Layout, pod: Pod, default_spread: bool = True) -> None:
        """`default_spread` includes the constraints by which the scheduler scores a pod that has none."""
        self._layout, self._default_spread = layout, default_spread
        self._limits: list[_Limit] = []
        self._soft: list[_SoftSpread] = []
        self._explicit = bool(pod.template.spread)
        self._barred: defaultdict[str, set[str]] = defaultdict(set)
        self._sought: dict[str, set[str]] = {}
        self._first_of_its_kind = False
        self._credits: defaultdict[str, Counter[str]] = defaultdict(Counter)
        if default_spread or self._explicit:
            self._tally_spread(pod)
        self._tally_affinity(pod)

    def _tally_spread(self, pod: Pod) -> None:
        layout = self._layout
        for rule in spread_rules(pod.namespace, pod.template):
            if not rule.hard:
                self._tally_soft(Counter(each.node for each in layout.counted_by(rule)), rule.domains, rule.max_skew)
                continue
            # A hold is a taint like any other here: its node drops out of a constraint that honours taints.
            held = layout.held_against(pod) if rule.domains.honor_taints else frozenset()
            counts = layout.per_domain(
                (each for each in layout.counted_by(rule) if each.node not in held), rule.domains
            )
            index = layout.domains(rule.domains)
            touched = {index.values[name] for name in held if name in index.values}
            domains = len(index.groups) - sum(held.issuperset(index.groups[domain]) for domain in touched)
            least = min(counts.values()) if len(counts) == domains >= max(rule.min_domains, 1) else 0
            self._limits.append(_Limit(rule.domains.key, counts, least + rule.max_skew - rule.counts(pod)))
        if self._default_spread and not self._explicit and pod.owner_kind in _SPREAD_BY_DEFAULT:
            siblings = layout.siblings_per_node(pod)
            rules = NodeRules(pod.template.rules.selector, pod.template.rules.terms)
            for key, max_skew in _DEFAULT_SKEWS.items():
                self._tally_soft(siblings, Domains(key, (), rules, False), max_skew)

    def _tally_soft(self, per_node: Counter[str], domains: Domains, max_skew: int) -> None:
        counts = per_node
        if domains.key != HOSTNAME:
            counts, values = Counter(), self._layout.domains(domains).values
            for name, count in per_node.items():
                if name in values:
                    counts[values[name]] += count
        self._soft.append(_SoftSpread(domains.key, counts, max_skew, domains))

    def _tally_affinity(self, pod: Pod) -> None:
        layout, cluster = self._layout, self._layout.cluster
        for term in pod.template.terms:
            if term.role != "attract":
                self._tally_term(term, layout.domains_selected_by(term))
        for term, bearers in layout.terms_selecting(pod):
            self._tally_term(term, bearers)
        if sought := [term for term in pod.template.terms if term.role == "attract"]:
            matching = [
                other for other in layout.selected_by(sought[0]) if all(cluster.term_selects(t, other) for t in sought)
            ]
            self._sought = {term.key: set(self._domains(matching, term.key)) for term in sought}
            self._first_of_its_kind = not any(self._sought.values()) and all(
                cluster.term_selects(term, pod) for term in sought
            )

    def _tally_term(self, term: PodTerm, pods: Counter[str]) -> None:
        """`pods` are on the other side of the term from the newcomer, counted by domain."""
        if term.role == "repel":
            self._barred[term.key].update(pods)
            return
        for domain, count in pods.items():
            self._credits[term.key][domain] += count * (term.weight if term.role == "prefer" else 1)

    def _domains(self, pods: Iterable[Pod], key: str) -> list[str]:
        return [domain for pod in pods if (domain := self._layout.cluster.domain(pod, key)) is not None]

    def _tallies(self) -> list[tuple[str, Iterable[str]]]:
        spread: list[_Limit | _SoftSpread] = [*self._limits, *self._soft]
        by_key = (*self._barred.items(), *self._sought.items(), *self._credits.items())
        return [*((each.key, each.counts) for each in spread), *by_key]

    def keys(self) -> tuple[str, ...]:
        return tuple(sorted({key for key, _ in self._tallies()}))

    def hosts(self) -> set[str]:
        """Nodes that differ from their peers by what is on them."""
        return {name for key, names in self._tallies() if key == HOSTNAME for name in names}

    def refusal(self, node: Node) -> str | None:
        labels = node.labels
        for limit in self._limits:
            if limit.key not in labels:
                return f"lack the label {limit.key}"
            if limit.counts[labels[limit.key]] > limit.most:
                return f"would break its spread over {limit.key}"
        for key, domains in self._sought.items():
            if key not in labels or not (self._first_of_its_kind or labels[key] in domains):
                return "do not satisfy its pod affinity"
        if self._barred and any(labels.get(key) in domains for key, domains in self._barred.items()):
            return "are ruled out by pod anti-affinity"
        return None

    @property
    def has_filters(self) -> bool:
        return bool(self._limits or self._sought or self._barred)

    @property
    def has_preferences(self) -> bool:
        return bool(self._soft or self._credits)

    def lowered_preference(self, home: Node, node: Node) -> str | None:
        """Which soft rule `node` meets less well than `home`, as the end of "3 nodes ...". None if there is none."""
        if self._credits and self._affinity(node) < self._affinity(home):
            return "suit its preferred pod affinity less"
        for soft in self._soft:
            if soft.key not in home.labels:
                continue
            if soft.key not in node.labels:
                return f"lack the label {soft.key}"
            if (count := soft.count_at(node)) > soft.count_at(home):
                has_empty_domain = len(soft.counts) < len(self._layout.domains(soft.domains).groups)
                if count + 1 - (0 if has_empty_domain else min(soft.counts.values())) > soft.max_skew:
                    return f"would worsen its spread over {soft.key}"
        return None

    def _affinity(self, node: Node) -> int:
        return sum(credit[node.labels[key]] for key, credit in self._credits.items() if key in node.labels)

    def affinity_scores(self, nodes: Sequence[Node]) -> list[int]:
        if not self._credits:
            return [0] * len(nodes)
        raw = [self._affinity(node) for node in nodes]
        low, span = min(raw), max(raw) - min(raw)
        return [int(100 * ((each - low) / span)) if span else 0 for each in raw]

    def spread_scores(self, nodes: Sequence[Node], sizes: Sequence[int], scored: int) -> list[int]:
        """Each node stands for `sizes` alike, of which the scheduler looks at `scored` in all."""
        scores, places = [0] * len(nodes), list(range(len(nodes)))
        if self._explicit:  # then a node that lacks one of the keys is left out
            keys = {soft.key for soft in self._soft}
            places = [place for place in places if keys <= nodes[place].labels.keys()]
        if not (self._soft and places):
            return scores
        raw, hosts = [0.0] * len(places), min(scored, sum(map(sizes.__getitem__, places)))
        for soft in self._soft:
            key, count = soft.key, soft.counts.get
            domains = [nodes[place].labels.get(key) for place in places]
            weight = math.log((hosts if key == HOSTNAME else len({each or "" for each in set(domains)})) + 2)
            for index, domain in enumerate(domains):
                if domain is not None:
                    pods = count(nodes[places[index]].name if key == HOSTNAME else domain, 0)
                    raw[index] += pods * weight + (soft.max_skew - 1)
        rounded = [int(each + 0.5) for each in raw]
        low, high = min(rounded), max(rounded)
        for place, each in zip(places, rounded, strict=True):
            scores[place] = 100 * (high + low - each) // high if high else 100
        return scores

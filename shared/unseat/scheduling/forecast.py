"""Where a pod would be placed.

Nodes that look alike to the pod form one *site*, which is filtered and scored once. The grouping is kept for each
template and only patched as nodes change, so a forecast costs the number of sites rather than of nodes.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor
from unseat.model import Node, Pod
from unseat.policy.settings import Scoring
from unseat.scheduling.fit import Fit, Habitat, Needs, Standing, volumes_of
from unseat.scheduling.layout import Layout
from unseat.scheduling.sampling import chance_of_seeing, sample_size
from unseat.scheduling.topology import Topology

_PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"
_LANDINGS = 64


@dataclass(slots=True)
class Site:
    node: Node  # the first of `names`
    names: list[str]
    fit: Fit
    score: int = 0
    chance: float = 0  # that the pod lands on one of its nodes

    @property
    def welcoming(self) -> bool:
        return self.fit.standing.welcoming


@dataclass(slots=True)
class Forecast:
    pod: Pod  # the pod to be placed
    layout: Layout  # what it meets
    sites: list[Site] = field(default_factory=list)  # the feasible ones, best first
    refusals: Counter[str] = field(default_factory=Counter)

    @property
    def likeliest(self) -> str | None:
        return self.sites[0].node.name if self.sites else None

    def landed_on(self, node: str | None) -> Layout:
        return self.layout.book(replace(self.pod, node=node)) if node else self.layout

    def landings(self) -> list[tuple[Node, float]]:
        """The likely nodes with their chances, best first; an even sample of them where there are many."""
        likely = [site for site in self.sites if site.chance]
        nodes = self.layout.cluster.nodes
        if sum(len(site.names) for site in likely) <= _LANDINGS:
            return [(nodes[name], site.chance / len(site.names)) for site in likely for name in site.names]
        landings = []
        for site in likely:
            step = -(-len(site.names) // max(1, round(site.chance * _LANDINGS)))
            names = site.names[::step]
            landings += [(nodes[name], site.chance / len(names)) for name in names]
        return landings


def forecast_replacement(layout: Layout, pod: Pod, scoring: Scoring, grace_seconds: int | None = None) -> Forecast:
    """Where the pod's replacement goes if the pod is evicted now."""
    cluster = layout.cluster
    newcomer = successor(cluster, pod)
    owner = cluster.owners.get(pod.owner_uid)
    if owner and owner.pinned_to:
        return _bypass(layout.leave(pod), newcomer, owner.pinned_to)
    grace = pod.template.grace_seconds if grace_seconds is None else grace_seconds
    claims = (cluster.claims.get(f"{pod.namespace}/{name}") for name in pod.claims)
    waits = pod.owner_kind in ("StatefulSet", "DaemonSet") or any(claim and claim.single_pod for claim in claims)
    if grace and not waits:
        # The replacement is created at once, and meets the old pod. If nothing fits, it waits for that to go.
        early = forecast(layout.leave(pod), newcomer, scoring, pod.node)
        if early.sites:
            return early
    return forecast(layout.leave(pod, at_once=True), newcomer, scoring, pod.node)


def forecast(layout: Layout, pod: Pod, scoring: Scoring, home: str = "") -> Forecast:
    """Where an unscheduled pod goes. `home` gets a site of its own."""
    result = Forecast(pod, layout)
    nodes, template = layout.cluster.nodes, pod.template
    if template.resource_claims:
        result.refusals["cannot be judged for a pod with resource claims"] = len(nodes)
        return result
    topology = Topology(layout, pod)
    needs = Needs(
        Habitat(template.rules, template.preferences, volumes_of(layout.cluster, pod), topology.keys()),
        template.demand,
        template.ports,
        packing=scoring == "MostAllocated" or template.scheduler == _PACKING_SCHEDULER,
    )
    held = layout.barring(pod)
    for fit, names in _groups(layout, needs, topology.hosts() | layout.altered_nodes() | held | {home}):
        if isinstance(fit, str):
            result.refusals[fit] += len(names)
        elif names[0] in held:
            result.refusals["are held"] += 1
        elif refusal := topology.refusal(nodes[names[0]]):
            result.refusals[refusal] += len(names)
        else:
            result.sites.append(Site(nodes[names[0]], names, fit))
    if result.sites:
        feasible = sum(len(site.names) for site in result.sites)
        scored = min(feasible, sample_size(len(nodes)))
        if template.scheduler in ("default-scheduler", _PACKING_SCHEDULER):
            _score(result.sites, topology, scored)
        result.sites.sort(key=lambda site: (-site.score, site.node.name))
        _weigh(layout.cluster, result.sites, scored / feasible)
    return result


def _groups(layout: Layout, needs: Needs, apart: set[str]) -> Iterator[tuple[Fit | str, list[str]]]:
    cluster = layout.cluster
    judge = needs.judge(cluster)
    index = cluster.node_indexes.get(needs, lambda node: judge(node, cluster.usage(node.name)), of_pods=True)
    altered = layout.altered_nodes()
    thinned = set()
    for name in apart & cluster.nodes.keys():
        thinned.add(index.values[name])
        yield judge(cluster.nodes[name], layout.usage(name)) if name in altered else index.values[name], [name]
    for fit, names in index.groups.items():
        if rest := [name for name in names if name not in apart] if fit in thinned else names:
            yield fit, rest


def _score(sites: list[Site], topology: Topology, scored: int) -> None:
    nodes = [site.node for site in sites]
    spread = topology.spread_scores(nodes, [len(site.names) for site in sites], scored)
    affinity = topology.affinity_scores(nodes)
    most_taints = max(site.fit.standing.soft_taints for site in sites) or 1
    most_preferred = max(site.fit.standing.preference for site in sites) or 1
    for site, by_spread, by_affinity in zip(sites, spread, affinity, strict=True):
        by_taints = 100 - 100 * site.fit.standing.soft_taints // most_taints
        by_preference = 100 * site.fit.standing.preference // most_preferred
        site.score = 3 * by_taints + 2 * (by_preference + by_spread + by_affinity) + site.fit.resources


def _weigh(cluster: Cluster, sites: list[Site], share_seen: float) -> None:
    """A score wins if the scheduler's sample holds a node with it and none with a better one. Ties go by lot."""
    better: list[str] = []
    taken = 0.0
    for _, group in groupby(sites, key=lambda site: site.score):
        tier = list(group)
        size = sum(len(site.names) for site in tier)
        reached = 1.0
        if share_seen < 1 and tier[-1] is not sites[-1]:
            better += (name for site in tier for name in site.names[:: -(-len(site.names) // _LANDINGS)])
            reached = chance_of_seeing(cluster, better, share_seen)
        for site in tier:
            site.chance = (reached - taken) * len(site.names) / size
        if (taken := reached) > 0.999:
            break


def _bypass(layout: Layout, pod: Pod, name: str) -> Forecast:
    result = Forecast(pod, layout)
    if node := layout.cluster.nodes.get(name):
        result.sites.append(Site(node, [name], Fit(Standing(0, 0, False, ()), 0), chance=1))
    if others := len(layout.cluster.nodes) - len(result.sites):
        result.refusals["are not the nodeName in its template"] = others
    return result

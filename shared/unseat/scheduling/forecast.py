"""Where a pod would be placed.

Nodes that look alike to the pod form one NodeClass, which is filtered and scored once. The grouping is kept for each
template and only patched as nodes change, so a forecast costs the number of classes rather than of nodes. For a new
size of pod it is derived from the nodes' Loads, which all sizes share.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import filterfalse, groupby
from typing import ClassVar, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster, Usage
from unseat.cluster.workloads import named_node, successor
from unseat.model import Node, Pod
from unseat.policy.settings import Scoring, ScoringType
from unseat.scheduling.filters import HELD, HOME, Filters
from unseat.scheduling.fit import Fit, FitKey, Load, NodeConstraints, ScoreKey, StaticFit, scores_balance_change
from unseat.scheduling.images import ImageLocality
from unseat.scheduling.layout import Layout
from unseat.scheduling.sampling import chance_of_seeing, sample_size
from unseat.scheduling.topology import Topology

_PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"
_LANDINGS = 64
_NEGLIGIBLE = 0.02  # a chance; or one faulty node among hundreds that are alike would stop every move
_FEW = 8  # looking a name up in a list costs about as much as copying this many


class NodeClass(Struct):
    """Nodes that look alike to one pod."""

    node: Node  # the first of `names`
    names: list[str]
    fit: Fit
    score: int = 0
    chance: float = 0  # that the pod lands on one of its nodes

    @property
    def accepting(self) -> bool:
        return self.fit.static_fit.accepting


class Arrival(Protocol):
    """A pod that is about to be placed, the layout that it meets, and the nodes that would take it."""

    steered: ClassVar[bool]  # its node is chosen, and `classes` are costly to find

    @property
    def pod(self) -> Pod: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def classes(self) -> list[NodeClass]: ...


class Forecast(Struct):
    steered: ClassVar[bool] = False
    pod: Pod  # the pod to be placed
    layout: Layout  # what it meets
    classes: list[NodeClass] = []  # the feasible ones, best first
    refusals: Counter[str] = field(default_factory=Counter)
    may_not_start: bool = False  # the scheduler may choose a node on which the pod would not run

    @property
    def likeliest(self) -> str | None:
        return self.classes[0].node.name if self.classes else None

    def landed_on(self, node: str | None) -> Layout:
        return self.layout.book(replace(self.pod, node=node)) if node else self.layout

    def landings(self) -> list[tuple[Node, float]]:
        """The likely nodes with their chances, best first; an even sample of them where there are many."""
        likely = [each for each in self.classes if each.chance]
        nodes = self.layout.cluster.nodes
        if sum(len(each.names) for each in likely) <= _LANDINGS:
            return [(nodes[name], each.chance / len(each.names)) for each in likely for name in each.names]
        landings = []
        for node_class in likely:
            step = -(-len(node_class.names) // max(1, round(node_class.chance * _LANDINGS)))
            names = node_class.names[::step]
            landings += [(nodes[name], node_class.chance / len(names)) for name in names]
        return landings


def scoring_of(scoring: Scoring, scheduler: str) -> ScoringType | None:
    """How the scheduler of this name scores resources. None if nothing is known of it."""
    if isinstance(scoring, dict) and scheduler in scoring:
        return scoring[scheduler]
    if scheduler == _PACKING_SCHEDULER:
        return "MostAllocated"
    if isinstance(scoring, str):
        return scoring
    return "LeastAllocated" if scheduler == "default-scheduler" else None


def forecast_replacement(layout: Layout, pod: Pod, scoring: Scoring, grace_seconds: int | None = None) -> Forecast:
    """Where the pod's replacement goes if the pod is evicted now."""
    cluster = layout.cluster
    newcomer = successor(cluster, pod)
    if named := named_node(cluster, pod):
        return _bypass(layout.leave(pod), newcomer, named)
    result = None
    if meets_its_replacement(cluster, pod, grace_seconds):
        # If nothing fits, the replacement waits for the old pod to go.
        result = _forecast_with_preemption(layout.leave(pod), newcomer, scoring, pod)
    if not (result and (result.classes or result.may_not_start)):
        result = _forecast_with_preemption(layout.leave(pod, at_once=True), newcomer, scoring, pod)
    return result


def met_by_replacement(layout: Layout, pod: Pod, surges: bool, grace_seconds: int | None) -> Layout:
    """The layout at the moment when the pod's replacement is first scheduled."""
    if surges:
        return layout.release(pod)
    return layout.leave(pod, at_once=not meets_its_replacement(layout.cluster, pod, grace_seconds))


def forecast_surge(layout: Layout, pod: Pod, scoring: Scoring) -> Forecast:
    """Where the pod's replacement goes while the pod is still running."""
    newcomer = successor(layout.cluster, pod)
    if named := named_node(layout.cluster, pod):
        return _bypass(layout.leave(pod), newcomer, named)
    result = _forecast_with_preemption(layout.release(pod), newcomer, scoring, pod)
    result.layout = layout.leave(pod)  # the gain is judged by where pods are in the end
    return result


def meets_its_replacement(cluster: Cluster, pod: Pod, grace_seconds: int | None) -> bool:
    """Whether the replacement is scheduled while the evicted pod is still terminating."""
    grace = pod.template.grace_seconds if grace_seconds is None else grace_seconds
    claims = (cluster.claims.get(f"{pod.namespace}/{name}") for name in pod.claims)
    waits = pod.owner_kind in ("StatefulSet", "DaemonSet") or any(claim and claim.single_pod for claim in claims)
    return bool(grace) and not waits


def _forecast_with_preemption(layout: Layout, pod: Pod, scoring: Scoring, replaces: Pod) -> Forecast:
    result = _scored(Filters(layout, pod, replaces, for_scores=True), scoring, replaces.node)
    if not result.classes and scoring_of(scoring, pod.template.scheduler) and (emptied := layout.preempted_by(pod)):
        # Preemption chooses a node by its victims, so scores say nothing. Only some of the placeholders will go.
        result = _feasible(Filters(emptied, pod, replaces, for_scores=True), False, replaces.node)
        result.layout = layout
        result.classes.sort(key=lambda each: each.node.name)
        _weigh(layout.cluster, result.classes, 1)
    _drop_start_failures(result, replaces.node)
    return result


def _drop_start_failures(result: Forecast, home: str) -> None:
    """Takes out the nodes on which the pod would not run. If one may be chosen, no move away from `home` is safe."""
    if not (risks := [each.chance for each in result.classes if each.fit.static_fit.start_failure]):
        return
    result.may_not_start = sum(risks) > _NEGLIGIBLE
    kept = []
    for node_class in result.classes:
        if failure := node_class.fit.static_fit.start_failure:
            result.refusals[failure] += len(node_class.names)
        elif result.may_not_start and node_class.node.name != home:
            result.refusals["might lose to a node on which it would not run"] += len(node_class.names)
        else:
            kept.append(node_class)
    result.classes = kept
    if result.may_not_start and kept:
        kept[0].chance = 1


def forecast(layout: Layout, pod: Pod, scoring: Scoring, home: str = "") -> Forecast:
    """Where an unscheduled pod goes, if it preempts nothing. `home` gets a class of its own."""
    return _scored(Filters(layout, pod, for_scores=True), scoring, home)


def _scored(filters: Filters, scoring: Scoring, home: str) -> Forecast:
    cluster, pod = filters.layout.cluster, filters.pod
    scoring = scoring_of(scoring, pod.template.scheduler)
    result = _feasible(filters, scoring == "MostAllocated", home)
    if result.classes:
        feasible = sum([len(each.names) for each in result.classes])
        scored = min(feasible, sample_size(len(cluster.nodes)))
        if scoring:
            _score(result.classes, filters.topology, scored)
            if cluster.image_bytes:
                result.classes = _with_image_scores(cluster, pod, result.classes)
        result.classes.sort(key=lambda each: (-each.score, each.node.name))
        _weigh(cluster, result.classes, scored / feasible)
    return result


def fitting_nodes(layout: Layout, pod: Pod) -> set[str]:
    """The nodes that would take an unscheduled pod, if it preempts nothing."""
    return {name for each in _feasible(Filters(layout, pod), False, "").classes for name in each.names}


def _feasible(filters: Filters, packing: bool, home: str) -> Forecast:
    """What `Filters.scheduler_refusal` says of all nodes, asked once for each class. The classes are not yet scored."""
    layout, template = filters.layout, filters.pod.template
    result, nodes = Forecast(filters.pod, layout), layout.cluster.nodes
    if refusal := filters.blanket_refusal:
        result.refusals[refusal] = len(nodes)
        return result
    constraints = NodeConstraints(filters.of_node, template.preferences, filters.topology.keys())
    fit_key = FitKey(constraints, tuple(name for name, _ in template.demand.requests))
    score_key = ScoreKey(fit_key, template.demand, packing, scores_balance_change(layout.cluster))
    reads_layout = filters.reads_layout
    for fit, names in _groups(layout, score_key, filters.singled_out() | {home}):
        if isinstance(fit, str):
            result.refusals[fit] += len(names)
        elif reads_layout and (refusal := filters.layout_refusal(nodes[names[0]])):
            result.refusals[HOME if refusal == HELD and names == [home] else refusal] += len(names)
        else:
            result.classes.append(NodeClass(nodes[names[0]], names, fit))
    for name, _ in template.demand.requests if home in nodes else ():
        # It runs on a node that does not list the resource, so a DeviceClass supplies that.
        if "/" in name and name not in nodes[home].allocatable and (count := result.refusals.pop(f"lack {name}", 0)):
            result.refusals[f"cannot be judged for {name}, which a DeviceClass may supply"] = count
    return result


def _with_image_scores(cluster: Cluster, pod: Pod, classes: list[NodeClass]) -> list[NodeClass]:
    locality = ImageLocality(cluster, pod.template)
    return [
        NodeClass(cluster.nodes[names[0]], names, node_class.fit, node_class.score + score)
        for node_class in classes
        for score, names in locality.split(node_class.names)
    ]


def _groups(layout: Layout, score_key: ScoreKey, apart: set[str]) -> Iterator[tuple[Fit | str, list[str]]]:
    """The nodes by their Fit in the layout. Each node in `apart` is a group by itself."""
    cluster, indexes = layout.cluster, layout.cluster.node_indexes
    read = score_key.fit_key.reader(cluster)
    loads = indexes.get(score_key.fit_key, lambda node: read(node, cluster.usage(node.name)), of_pods=True)
    index = indexes.get_in_bulk(
        score_key, lambda node: score_key.judge(loads.values[node.name]), lambda: score_key.groups(loads)
    )
    altered = _altered_loads(layout, score_key.fit_key, read)
    apart = cluster.nodes.keys() & apart
    singled_out = altered.values.keys() | apart
    joining = dict[Fit | str, list[str]]()
    for fit, names in score_key.groups(altered).items() if altered.values else ():
        yield from ((fit, [name]) for name in apart.intersection(names))
        joining[fit] = list(filterfalse(apart.__contains__, names))
    yield from ((index.values[name], [name]) for name in apart if name not in altered.values)
    thinned = defaultdict[Fit | str, list[str]](list)
    for name in singled_out:
        thinned[index.values[name]].append(name)
    for fit, names in index.groups.items():
        rest = _without(names, thinned[fit]) if fit in thinned else names
        if rest := sorted(rest + joining.pop(fit)) if fit in joining else rest:
            yield fit, rest
    yield from ((fit, sorted(names)) for fit, names in joining.items() if names)


def _without(names: list[str], some: list[str]) -> list[str]:
    """`names` are sorted, and include `some`."""
    if len(some) * _FEW > len(names):
        return list(filterfalse(set(some).__contains__, names))
    rest = names.copy()
    for name in some:
        del rest[bisect_left(rest, name)]
    return rest


def _altered_loads(layout: Layout, fit_key: FitKey, read: Callable[[Node, Usage], Load | str]) -> NodeIndex:
    """The nodes whose usage the layout changes, by their Load. Related layouts take turns with one index."""
    nodes, altered = layout.cluster.nodes, layout.altered_usage
    if not altered:
        return NodeIndex()
    slot = fit_key, layout.has_many_moves
    index, known = layout.shared(slot, lambda: (NodeIndex(), dict[str, tuple[Usage, Load | str]]()))
    for name in index.values.keys() - altered.keys():
        index.place(name, None)
    for name in [name for name, usage in altered.items() if name not in known or known[name][0] is not usage]:
        if name in nodes:
            known[name] = altered[name], read(nodes[name], altered[name])
            index.place(name, known[name][1])
    for name in (altered.keys() - index.values.keys()) & known.keys():
        index.place(name, known[name][1])
    return index


def _score(classes: list[NodeClass], topology: Topology, scored: int) -> None:
    nodes = [each.node for each in classes]
    spread = topology.spread_scores(nodes, [len(each.names) for each in classes], scored)
    affinity = topology.affinity_scores(nodes)
    fits = {each.fit.static_fit for each in classes}  # far fewer than the classes
    most_taints = max(fit.soft_taints for fit in fits) or 1
    most_preferred = max(fit.preference for fit in fits) or 1
    by_fit = {
        fit: 3 * (100 - 100 * fit.soft_taints // most_taints) + 2 * (100 * fit.preference // most_preferred)
        for fit in fits
    }
    for node_class, by_spread, by_affinity in zip(classes, spread, affinity, strict=True):
        node_class.score = by_fit[node_class.fit.static_fit] + 2 * (by_spread + by_affinity) + node_class.fit.resources


def _weigh(cluster: Cluster, classes: list[NodeClass], share_seen: float) -> None:
    """A score wins if the scheduler's sample holds a node with it and none with a better one. Ties go by lot."""
    better: list[str] = []
    taken = 0.0
    for _, group in groupby(classes, key=lambda each: each.score):
        tier = list(group)
        size = sum(len(each.names) for each in tier)
        reached = 1.0
        if share_seen < 1 and tier[-1] is not classes[-1]:
            for node_class in tier:
                better += node_class.names[:: -(-len(node_class.names) // _LANDINGS)]
            reached = chance_of_seeing(cluster, better, share_seen)
        for node_class in tier:
            node_class.chance = (reached - taken) * len(node_class.names) / size
        if (taken := reached) > 0.999:
            break


def _bypass(layout: Layout, pod: Pod, name: str) -> Forecast:
    result = Forecast(pod, layout)
    if node := layout.cluster.nodes.get(name):
        result.classes.append(NodeClass(node, [name], Fit(StaticFit(0, 0, False, ()), 0), chance=1))
    if others := len(layout.cluster.nodes) - len(result.classes):
        result.refusals["are not the nodeName in its template"] = others
    return result

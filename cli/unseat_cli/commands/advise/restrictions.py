"""Settings and scheduling constraints that may keep nodes in use. Only a trial shows whether one does."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from unseat.base.selectors import EVERYTHING, parse_selector
from unseat.cluster.workloads import workload_name, workload_of, workload_pods
from unseat.model import Pod, Template
from unseat.policy.document import Document
from unseat.policy.plugins import PREFERRED_AFFINITY, RemovePodsViolatingNodeAffinity
from unseat.policy.rules import Rule
from unseat.policy.settings import Pool
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat.rules.pools import Minimum, minimums
from unseat.rules.prices import is_spot
from unseat_cli.commands.advise.packing import Packed
from unseat_cli.commands.advise.pins import Pin
from unseat_cli.commands.advise.recommendation import CONSOLIDATE, consolidating, packing_rule
from unseat_cli.commands.advise.trials import Trials
from unseat_cli.commands.explain.changes import consolidation, in_the_policy, pods_named, setting, without_strategy
from unseat_cli.commands.explain.model import Change, Model
from unseat_cli.commands.simulate.wording import listed

# The reasons that only a setting is behind, and that the planner gives for a node as a whole.
_OF_NODES = (Reason.RESERVE, Reason.SMALL_SAVING, Reason.LIMIT)


class Restriction(NamedTuple):
    reason: str
    change: Change
    nodes: Collection[str]  # those that it may keep
    subject: str = "the policy"
    owner: tuple[str, str] = ("", "")  # a namespace and a workload
    parts: Collection[Change] = ()  # those of other restrictions, if it combines them


def find_restrictions(trials: Trials, pins_on: Mapping[str, Collection[Pin]]) -> Iterator[Restriction]:
    """`pins_on` has each node's pins."""
    model = trials.model
    rule, unpinned = packing_rule(model.policy), trials.nodes - pins_on.keys()
    yield from _protections(model, rule, pins_on)
    for pool in minimums(model.cluster, model.policy, {}):
        if 0 < len(kept := trials.nodes.intersection(pool.nodes)) <= pool.size:
            yield Restriction(Reason.POOL_MINIMUM, _without_minimum(pool), kept & unpinned, "a pool's minimum")
    for reason in _OF_NODES:
        yield from (Restriction(reason, change, unpinned) for change in in_the_policy(model, rule, reason))
    if model.policy.settings.packing_headroom:
        yield Restriction(Reason.NO_ROOM, setting("removing unseat.packingHeadroom", packing_headroom=0), unpinned)
    if any(map(is_spot, model.cluster.nodes.values())):
        text = "setting ConsolidateNodes' spot: always"
        yield from (
            Restriction(Reason.NO_GAIN, change, unpinned) for change in consolidation(rule, text, spot="always")
        )
    yield from _strategies(model, rule, unpinned)
    yield from _constraints(model, trials.packed, unpinned)


def _protections(model: Model, rule: Rule, pins_on: Mapping[str, Collection[Pin]]) -> Iterator[Restriction]:
    """Each setting that would lift the pins of several workloads at once."""
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for name, pins in pins_on.items():
        if len(reasons := {pin.reason for pin in pins}) == 1:
            by_reason[reasons.pop()].append(name)
    for reason, nodes in by_reason.items():
        pins = {pin for name in nodes for pin in pins_on[name]}
        if len(pins) > 1 or not pins.pop().is_liftable:
            yield from (Restriction(reason, change, nodes) for change in in_the_policy(model, rule, reason))


def _without_minimum(pool: Minimum) -> Change:
    """A stated minimum takes the place of Cluster Autoscaler's."""
    selector = parse_selector(pool.pool)

    def edit(document: Document) -> Document:
        stated = document.unseat.pools
        pools = [replace(each, min_nodes=0) if each.node_selector == selector else each for each in stated]
        return setting("", pools=[*pools, Pool(selector, min_nodes=0)]).edit(document)

    where = "in unseat.pools and in the autoscaler" if pool.source == "policy" else "in Cluster Autoscaler"
    return Change(f"lowering the minimum of {pool.size} for {pool.pool or 'all nodes'}, {where}", edit)


def _strategies(model: Model, packer: Rule, nodes: Collection[str]) -> Iterator[Restriction]:
    """Packing may not raise the excess of a strategy of its own rank or a higher one. Several may hide each other."""
    changes = {without_strategy(rule): rule.strategy for rule in model.policy.rules if _is_rival(rule)}
    steps = [f"turning off {listed(list(dict.fromkeys(changes.values())))}"] if changes else []
    if packer.strategy != CONSOLIDATE:
        changes[swap := _consolidating_instead(packer)] = packer.strategy
        steps.append(swap.text)

    def all_of_them(document: Document) -> Document:
        for change in changes:
            document = change.edit(document)
        return document

    if len(changes) > 1:
        everything = Change(", and ".join(steps), all_of_them)
        yield Restriction(Reason.NO_GAIN, everything, nodes, "the mix of strategies", parts=changes)
    yield from (Restriction(Reason.NO_GAIN, change, nodes, name) for change, name in changes.items())


def _is_rival(rule: Rule) -> bool:
    """Whether it has wishes about where a pod lands, beyond what the scheduler requires."""
    if isinstance(rule.args, RemovePodsViolatingNodeAffinity):
        return PREFERRED_AFFINITY in rule.args.node_affinity_type
    return rule.balances and not (rule.empties_nodes or rule.makes_room)


def _consolidating_instead(packer: Rule) -> Change:
    def edit(document: Document) -> Document:
        profiles = zip(document.profiles, without_strategy(packer).edit(document).profiles, strict=True)
        return replace(document, profiles=[new if new == old else consolidating(new) for old, new in profiles])

    return Change(f"replacing {packer.strategy} with {CONSOLIDATE}", edit)


def _constraints(model: Model, packed: Packed, unpinned: frozenset[str]) -> Iterator[Restriction]:
    """Those of the workloads that had a pod for which the last plan found no other node."""
    cluster = packed.cluster
    uids = (each.uid for each in packed.left if kind_of(each.reason) is Kind.PLACEMENT)
    unplaced = filter(None, map(cluster.pods.get, uids))
    for pod in {workload_of(cluster, each).uid: each for each in unplaced}.values():
        nodes = unpinned.intersection(each.node for each in workload_pods(cluster, pod))
        if loosened := _loosened(model, pod):
            owner = pod.namespace, workload_name(cluster, pod)
            yield Restriction(Reason.NO_ROOM, loosened, nodes, "/".join(owner), owner)


def _loosened(model: Model, pod: Pod) -> Change | None:
    template = pod.template
    has = {
        "required anti-affinity": any(term.role == "repel" for term in template.terms),
        "DoNotSchedule spread": template.has_hard_spread,
        "choice of nodes": bool(template.rules.selector.requirements or template.rules.terms),
    }
    if not (names := [name for name, is_there in has.items() if is_there]):
        return None
    pods = tuple(replace(each, template=_unconstrained(each.template)) for each in workload_pods(model.cluster, pod))
    return Change(f"dropping the {' and '.join(names)} of {pods_named(model, pod)}", objects=pods)


def _unconstrained(template: Template) -> Template:
    return replace(
        template,
        terms=tuple(term for term in template.terms if term.role != "repel"),
        spread=tuple(each for each in template.spread if not each.hard),
        rules=replace(template.rules, selector=EVERYTHING, terms=None),
    )

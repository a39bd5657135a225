"""Finds the nodes that packing leaves, in a fraction of a simulation's time.

It asks the planner for a plan, puts the pods on their targets at once, and asks again until nothing moves. What only
delays a move, such as a window or a cooldown, is taken to have passed.
"""

import dataclasses
from typing import NamedTuple

from msgspec.structs import replace

from unseat.base.wellknown import WINDOWS
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import is_replaced
from unseat.model import Namespace, Pod
from unseat.policy.rules import Policy
from unseat.policy.windows import can_overlap
from unseat.protocol.messages import Decision
from unseat_cli.commands.advise.recommendation import packing_rule
from unseat_cli.commands.explain.changes import without_strategy
from unseat_cli.commands.explain.model import Change, Model
from unseat_planner.view.effort import ONE_OFF
from unseat_sim.kubernetes.autoscaler import above_minimums, is_unneeded
from unseat_sim.kubernetes.model import Kubernetes

# Fewer nodes to a plan take more plans, each of which looks at every pod. With more, each move costs more.
_EFFORT = dataclasses.replace(ONE_OFF, ready_groups=40)
_LATER = 86400  # the default horizon of a simulation
_FEWEST_PLANS, _PODS_PER_PLAN = 30, 100  # strategies that never came to rest would end here
_PODS_PER_MOVE = 50  # looking at so many pods takes about as long as planning one move
_WORK_PER_STRATEGY = 3  # each further one that balances has a say in every landing


class Packed(NamedTuple):
    cluster: Cluster  # with the pods where they end
    nodes: frozenset[str]  # those that an autoscaler keeps
    left: list[Decision]  # of the last plan
    work: int  # in planned moves


def without_delays(start: Model) -> Model:
    """A copy of the cluster, once the pods that are starting or stopping have done so, and with all windows open."""
    cluster, policy, now = Cluster(start.cluster.objects()), start.policy, start.now
    packer, document = packing_rule(policy), policy.document
    Kubernetes(cluster, now).run_until(now + _LATER)
    annotated: list[Namespace | Pod] = [*cluster.namespaces.values(), *cluster.pods.values()]
    for item in annotated:
        if WINDOWS in item.annotations:
            cluster.apply(replace(item, annotations={k: v for k, v in item.annotations.items() if k != WINDOWS}))
    for rule in policy.rules:
        if rule.cleans_up or (rule is not packer and not can_overlap(rule.windows, packer.windows)):
            document = without_strategy(rule).edit(document)
    settings = replace(document.unseat, windows=[], profiles={}, move_cooldown=0)
    return Model(Policy(replace(document, unseat=settings)), cluster, now + _LATER, start.interval)


def copy_of(model: Model) -> Model:
    return Model(model.policy, Cluster(model.cluster.objects()), model.now, model.interval)


def make(change: Change, model: Model) -> None:
    """Makes the change for good."""
    for item in change.objects:
        model.cluster.apply(item)
    for item in change.removed:
        model.cluster.apply(item, removed=True)
    if (document := change.edit(model.policy.document)) is not model.policy.document:
        model.policy = Policy(document)


def pack(model: Model) -> Packed:
    """It changes the model's cluster."""
    cluster, policy, work = model.cluster, model.policy, 0
    _remove_empty_nodes(cluster, policy)
    for _ in range(_FEWEST_PLANS + len(cluster.pods) // _PODS_PER_PLAN):
        verdicts = Model(policy, cluster, model.now, model.interval, _EFFORT).verdicts
        moved = sum(_carry_out(cluster, each) for each in verdicts.moving.values())
        work += moved * work_per_move(policy) + 1 + len(cluster.pods) // _PODS_PER_MOVE
        if not moved:
            break
        _remove_empty_nodes(cluster, policy)
    return Packed(cluster, frozenset(cluster.nodes), list(verdicts.by_uid.values()), work)


def work_per_move(policy: Policy) -> int:
    return 1 + _WORK_PER_STRATEGY * (sum(rule.balances for rule in policy.rules) - 1)


def _remove_empty_nodes(cluster: Cluster, policy: Policy) -> None:
    """An autoscaler marks them within seconds, and while they are there, other strategies count on their room."""
    for name in above_minimums(cluster, policy, sorted(name for name in cluster.nodes if is_unneeded(cluster, name))):
        for pod in list(cluster.on_node[name]):
            cluster.apply(pod, removed=True)
        cluster.apply(cluster.nodes[name], removed=True)


def _carry_out(cluster: Cluster, decision: Decision) -> bool:
    pod = cluster.pods[decision.uid]
    if not is_replaced(cluster, pod):
        cluster.apply(pod, removed=True)
    elif decision.target and decision.target != pod.node:
        cluster.apply(replace(pod, node=decision.target))
    else:
        return False
    return True

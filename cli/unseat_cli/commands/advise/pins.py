"""Finds everything that pins a pod to its node, and so keeps the node from being emptied.

The planner stops at the first refusal on a node. Here every pod is asked about, and once more after each remedy, since
one refusal may hide another.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from unseat.base.wellknown import TEMPLATE_HASH
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name, workload_of, workload_pods
from unseat.model import AnyObject, Deployment, Node, OwnerRef, Pod, ReplicaSet
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.availability import ordered_refusal
from unseat.rules.budgets import budget_refusal
from unseat.rules.disruption import is_control_plane, loses_work, removal_refusal
from unseat.rules.occupancy import pods_to_move
from unseat_cli.commands.advise.packing import copy_of, make
from unseat_cli.commands.advise.recommendation import packing_rule
from unseat_cli.commands.explain.changes import options, pods_named
from unseat_cli.commands.explain.model import Change, Model
from unseat_cli.commands.simulate.remedies import REMEDIES
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.victims.blockers import is_held_back
from unseat_planner.view.protections import would_surge
from unseat_planner.view.view import View

_MOST_HIDDEN = 6  # refusals behind each other, on one pod
_NOT_WORTH_NAMING = (Reason.NODE_DRAINING, Reason.OWN_NODE, Reason.SINGLE_NODE)  # nobody could, or has to, lift these


@dataclass(eq=False)
class Pin:
    """The pods that stay for one reason, and that one remedy would let go."""

    reason: str
    remedy: str
    example: str  # a pod's UID
    is_liftable: bool  # or else the model has no change for it, and `remedy` only describes it
    nodes: set[str] = field(default_factory=set)
    workloads: set[tuple[str, str]] = field(default_factory=set)  # each a namespace and a workload

    def lift(self, model: Model) -> None:
        """The change is made anew from the model's objects, so that it undoes no earlier one."""
        if pod := model.cluster.pods.get(self.example):
            changes = _changes(model, pod, self.reason)
            if change := next((each for each in changes if each.text == self.remedy), None):
                make(change, model)


def find_pins(start: Model) -> list[Pin]:
    model, pins = copy_of(start), dict[tuple[str, str], Pin]()
    removable = (name for name, node in sorted(model.cluster.nodes.items()) if not is_control_plane(node))
    uids = [pod.uid for name in removable for pod in sorted(pods_to_move(model.cluster, name), key=lambda e: e.path)]
    for _ in range(_MOST_HIDDEN):
        found = _first_pins(model, uids, pins)
        for pin in found:
            pin.lift(model)
        uids = [uid for pin, pinned in found.items() if pin.is_liftable for uid in pinned if uid in model.cluster.pods]
    return list(pins.values())


def _first_pins(model: Model, uids: list[str], pins: dict[tuple[str, str], Pin]) -> dict[Pin, list[str]]:
    """Each pod's first pin, with the UIDs of those that it pins. New ones are added to `pins`."""
    cluster, rule = model.cluster, packing_rule(model.policy)
    view, found = View(model.policy, cluster, {}, {}, model.now), defaultdict[Pin, list[str]](list)
    changes: dict[tuple[str, Refusal], Change | None] = {}
    for pod in map(cluster.pods.__getitem__, uids):
        if not (refusal := _refusal(view, rule, pod)) or refusal.reason in _NOT_WORTH_NAMING:
            continue
        # The missing Deployments are one pin, whose change takes a look at every pod.
        like = "" if refusal.reason is Reason.UNKNOWN_DEPLOYMENT else workload_of(cluster, pod).uid, refusal
        if like not in changes:
            changes[like] = next(_changes(model, pod, refusal.reason), None)
        change, owner = changes[like], (pod.namespace, workload_name(cluster, pod))
        if change and any(isinstance(each, Node) for each in change.objects):
            owner = "", f"Node/{pod.node}"
        remedy = change.text if change else REMEDIES.get(refusal.reason, "Ask `unseat explain` about its pods.")
        key = refusal.reason, change.text if change else "/".join(owner)
        pin = pins.setdefault(key, Pin(refusal.reason, remedy, pod.uid, change is not None))
        pin.nodes.add(pod.node)
        pin.workloads.add(owner)
        found[pin].append(pod.uid)
    return found


def _refusal(view: View, rule: Rule, pod: Pod) -> Refusal | None:
    """Causes come first: unready pods use up a budget, and a budget can keep an only pod from surging."""
    cluster, surges, held_back = view.cluster, would_surge(view, pod), is_held_back(view, pod)
    if held_back and _unready(cluster, pod):
        return Refusal(Reason.UNAVAILABLE, "")
    refusal = removal_refusal(cluster.nodes[pod.node]) or budget_refusal(cluster, pod, surged=surges)
    refusal = refusal or balancing_refusal(view, rule, pod)
    needs_surge = refusal.reason is Reason.LAST_POD if refusal else surges
    if needs_surge and _lacks_deployment(cluster, pod):
        return Refusal(Reason.UNKNOWN_DEPLOYMENT, "")
    if refusal or not held_back:
        return refusal
    return ordered_refusal(cluster, pod, {}, view.now) or Refusal(Reason.UNAVAILABLE, "")


def _changes(model: Model, pod: Pod, reason: str) -> Iterator[Change]:
    """Those that the pod's own team could make, the least harmful first."""
    cluster = model.cluster
    if reason == Reason.UNKNOWN_DEPLOYMENT:
        text = "giving unseat the Deployments and ReplicaSets, if those allow a surge"
        yield Change(text, objects=tuple(_missing_owners(cluster)))
    elif reason in (Reason.RUNNING_JOB, Reason.RUN_ONCE):
        running = tuple(filter(loses_work, workload_pods(cluster, pod)))
        yield Change(f"letting {pods_named(model, pod)} finish", removed=running)
    elif reason == Reason.UNAVAILABLE:
        if repaired := tuple(_repaired(cluster, pod)):
            yield Change(f"repairing {pods_named(model, pod)} that are not ready", objects=repaired)
    else:
        offered = options(model, pod, packing_rule(model.policy), reason)
        changes = [each for option in offered for each in option if each.objects or each.removed]
        yield from reversed(changes) if reason == Reason.LAST_POD else changes


def _unready(cluster: Cluster, pod: Pod) -> list[Pod]:
    return [each for each in workload_pods(cluster, pod) if each.active and each.node and not each.ready]


def _repaired(cluster: Cluster, pod: Pod) -> Iterator[AnyObject]:
    """The workload's unready pods as ready ones, and its budgets as they would then be."""
    unready = _unready(cluster, pod)
    yield from (replace(each, ready=True, phase="Running", containers=()) for each in unready)
    for budget in cluster.budgets_of(pod) if unready else ():
        healthy = budget.healthy + len(unready)
        yield replace(budget, healthy=healthy, allowed=max(0, healthy - budget.desired_healthy))


def _lacks_deployment(cluster: Cluster, pod: Pod) -> bool:
    """Whether the pod is a Deployment's, by all signs, and that was not read."""
    if pod.owner_kind != "ReplicaSet" or TEMPLATE_HASH not in pod.labels:
        return False
    workload = workload_of(cluster, pod)
    is_unknown = workload.kind == "Deployment" and workload.uid not in cluster.deployments
    return is_unknown or pod.owner_uid not in cluster.owners


def _missing_owners(cluster: Cluster) -> Iterator[AnyObject]:
    """Stand-ins with Kubernetes' defaults, under which a Deployment may surge."""
    for pod in {each.owner_uid: each for each in cluster.pods.values() if _lacks_deployment(cluster, each)}.values():
        workload = workload_of(cluster, pod)
        if workload.kind == "ReplicaSet":
            replicas = sum(each.active for each in cluster.owned_by[workload.uid])
            name, workload = workload.name, OwnerRef("Deployment", workload.name, f"{workload.uid}-deployment")
            yield ReplicaSet(pod.owner_uid, name, pod.namespace, replicas, workload)
        yield Deployment(workload.uid, workload.name, pod.namespace)

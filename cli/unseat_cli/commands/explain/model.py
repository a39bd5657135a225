"""Judges a cluster as `plan` does: as it is, and with changes to the policy or to its objects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from unseat.cluster.state import Cluster
from unseat.model import AnyObject
from unseat.policy.document import Document
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.view.effort import ONE_OFF, Effort
from unseat_sim.plan import plan_cluster


@dataclass(frozen=True)
class Change:
    """Something that the user could do. `text` says what, and tells it from other changes."""

    text: str
    edit: Callable[[Document], Document] = field(default=lambda document: document, compare=False)
    objects: tuple[AnyObject, ...] = field(default=(), compare=False)  # each is added, or replaces its namesake
    removed: tuple[AnyObject, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Verdicts:
    by_uid: dict[str, Decision]
    packing: frozenset[str]  # the policy's strategies that empty nodes
    next_nodes: tuple[str, ...] = ()

    @cached_property
    def moving(self) -> dict[str, Decision]:
        """The pods that go now, or that wait only for their turn or the end of a pause."""
        going = {uid: each for uid, each in self.by_uid.items() if _is_going(each)}
        workloads = {each.workload_path for each in going.values()}
        going |= {
            uid: each
            for uid, each in self.by_uid.items()
            if _waits_for_its_workload(each) and each.workload_path in workloads
        }
        return going | self._with_their_neighbours(going)

    def counted_as_gone(self, decision: Decision) -> list[Decision]:
        """The evictions that were assumed to have begun, and that may be why this pod waits."""
        evicted = [each for each in self.by_uid.values() if each.verdict == "evict"]
        if _waits_for_its_workload(decision):
            return [each for each in evicted if each.workload_path == decision.workload_path]
        return evicted if decision.reason in (Reason.IN_FLIGHT, Reason.RATE) else []

    def _with_their_neighbours(self, going: dict[str, Decision]) -> dict[str, Decision]:
        """On a node that is emptied as a whole, the pods that wait only for others that will go."""
        packed = [each for each in self.by_uid.values() if each.strategy in self.packing]
        awaited = [each for each in packed if each.reason != Reason.WHOLE_PLAN]
        nodes = {each.node for each in awaited} - {each.node for each in awaited if each.uid not in going}
        return {each.uid: each for each in packed if each.verdict == "wait" and each.node in nodes}


def _is_going(decision: Decision) -> bool:
    if decision.reason in (Reason.MAKE_ROOM, Reason.SURGING):  # even as `spare`: a Pending pod gets its node
        return True
    if decision.verdict != "wait":
        return decision.verdict == "evict"
    if decision.reason == Reason.QUEUED:
        return bool(decision.target)  # without a target it has not been judged
    is_pacing = kind_of(decision.reason) is Kind.PACING
    return is_pacing or decision.reason in (Reason.SETTLING, Reason.HOLDS_BUSY, Reason.PAUSED)


def _waits_for_its_workload(decision: Decision) -> bool:
    return decision.verdict == "wait" and kind_of(decision.reason) is Kind.BUDGET


class Model:
    """A cluster and a policy at one moment."""

    def __init__(self, policy: Policy, cluster: Cluster, now: float, interval: float, effort: Effort = ONE_OFF) -> None:
        self.policy, self.cluster, self.now, self.interval, self._effort = policy, cluster, now, interval, effort
        self.tried: dict[frozenset[Change], Verdicts] = {}
        self.work = 0  # of all the plans that it has made

    @property
    def verdicts(self) -> Verdicts:
        return self.verdicts_after(())

    def verdicts_after(self, changes: Iterable[Change]) -> Verdicts:
        if (key := frozenset(changes)) not in self.tried:
            self.tried[key] = self._judge(sorted(key, key=lambda change: change.text))
        return self.tried[key]

    def _judge(self, changes: list[Change]) -> Verdicts:
        """The objects are changed in place and put back, since a large cluster takes seconds to copy."""
        document, undo = self.policy.document, []
        for change in changes:
            document = change.edit(document)
            undo += [(item, self.cluster.apply(item)) for item in change.objects]
            undo += [(item, self.cluster.apply(item, removed=True)) for item in change.removed]
        plan = plan_cluster(EvictorConfig(Policy(document), self.interval), self.cluster, self.now, self._effort)
        self.work += plan.work
        for item, before in reversed(undo):
            self.cluster.apply(before or item, removed=before is None)
        packing = frozenset(rule.strategy for rule in self.policy.rules if rule.empties_nodes)
        return Verdicts({each.uid: each for each in plan.decisions}, packing, plan.next_nodes)

"""What the stream of decisions says already, so that nothing is said twice.

A decision can come up again in two ways. Its sender may have got no acknowledgement. Or a new leader makes it anew,
at another time and perhaps in other words, because it repeats a step that its stored move does not show, or because it
has not reported a lasting verdict itself. So a decision is identified by what it says about its pod:

- A pod has one eviction, and that has one outcome, whether `moved` or `futile`.
- Any other verdict is a change from the one before, and is nothing new while it stands.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass, field
from hashlib import sha256

from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Kind, Reason, kind_of

_MOST_PODS = 100_000
_Statement = tuple[str, ...]


@dataclass(slots=True)
class _Pod:
    """What is on record about one pod."""

    time: float = 0  # of its last decision
    standing: tuple[_Statement, ...] = ()  # the last verdict of each strategy, the newest last
    steps: dict[_Statement, float] = field(default_factory=dict)  # its eviction and the outcome, with their times


def _statement(decision: Decision) -> _Statement:
    is_pacing = kind_of(decision.reason) is Kind.PACING  # such reasons alternate all through a drain
    reason = Reason.RATE if is_pacing else decision.reason
    return decision.profile, decision.strategy, decision.verdict, str(reason), decision.policy


def _step(decision: Decision, pod: _Pod) -> _Statement | None:
    """None for what may be said again later, such as `futile` about a pod that stayed."""
    eviction = (decision.profile, decision.strategy, "eviction")
    if decision.verdict == "evict" and not decision.dry_run:
        return eviction
    evicted = decision.time >= pod.steps.get(eviction, math.inf)
    if decision.verdict == "moved" or (decision.verdict == "futile" and evicted):
        return decision.profile, decision.strategy, "outcome"
    return None


class AuditTrail:
    """Remembers the pods with the most recent decisions. A dry run's decisions are kept apart from real ones."""

    def __init__(self) -> None:
        self._pods: OrderedDict[tuple[str, bool], _Pod] = OrderedDict()

    def _pod(self, decision: Decision) -> _Pod:
        return self._pods.get((decision.uid, decision.dry_run)) or _Pod()

    def add(self, decision: Decision) -> None:
        pod, statement = self._pod(decision), _statement(decision)
        if step := _step(decision, pod):
            pod.steps.setdefault(step, decision.time)
        # Strategies can hold a pod back side by side. A dry run has one verdict for each pod.
        side_by_side = decision.verdict in ("wait", "spare") and not decision.dry_run
        others = (each for each in pod.standing if side_by_side and each[:2] != statement[:2])
        pod.time, pod.standing = decision.time, (*others, statement)
        self._pods[decision.uid, decision.dry_run] = pod
        self._pods.move_to_end((decision.uid, decision.dry_run))
        if len(self._pods) > _MOST_PODS:
            self._pods.popitem(last=False)

    def has(self, decision: Decision) -> bool:
        pod = self._pod(decision)
        return _step(decision, pod) in pod.steps or _statement(decision) in pod.standing

    def has_outdated(self, decision: Decision) -> bool:
        """Whether it is a verdict that a later one on record has replaced."""
        pod = self._pod(decision)
        return decision.time < pod.time and not _step(decision, pod)

    def message_id(self, decision: Decision) -> str:
        """The same for every evictor that would say this next about the pod."""
        pod = self._pod(decision)
        identity = _step(decision, pod) or (_statement(decision), pod.time, pod.standing[-1:])
        return sha256(repr((decision.uid, decision.dry_run, identity)).encode()).hexdigest()[:32]

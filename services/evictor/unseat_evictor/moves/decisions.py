"""Builds decisions, and remembers which verdicts have been reported so that only changes are."""

from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from unseat.protocol.messages import Cause, Decision, Finding, Move, Outcome, SteeringPhase, Verdict
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat_evictor.checks.checks import Blocked


def about_finding(cause: Cause, finding: Finding, now: float, blocked: Blocked | None = None) -> Decision:
    """The planner's verdict on a pod, or the evictor's own if it is `blocked`."""
    decision = Decision(
        now,
        finding.verdict,
        finding.pod,
        finding.uid,
        finding.node,
        finding.workload,
        cause.profile,
        cause.strategy,
        finding.reason,
        finding.detail,
        finding.target,
        trigger=finding.trigger,
        steered=finding.steer,
        group=finding.group_node if finding.atomic else None,
        obstacle=finding.obstacle,
        hint=finding.hint,
        pending_uid=finding.pending_uid,
    )
    if blocked:
        verdict, refusal = blocked
        violation = finding.detail.removesuffix(f", but {finding.obstacle}")
        detail = f"{violation}, but {refusal.detail}"
        decision = replace(decision, verdict=verdict, reason=refusal.reason, detail=detail)
        decision = replace(decision, obstacle=refusal.detail, limit=refusal.limit)
    # Planners treat a team's closed window as a protection, so that they choose other pods. For people it is a wait.
    return replace(decision, verdict="wait") if decision.reason == Reason.WINDOW else decision


def about_move(move: Move, now: float, verdict: Verdict | Outcome, reason: str, detail: str) -> Decision:
    """An eviction, a denial or an outcome."""
    pod, cause = move.pod, move.cause
    return Decision(
        now,
        verdict,
        pod.path,
        pod.uid,
        pod.node,
        move.workload,
        cause.profile,
        cause.strategy,
        reason,
        detail,
        move.target,
        move.landed or None,
        trigger=move.trigger,
        owner=move.owner,
        steered=move.steering not in (SteeringPhase.NONE, SteeringPhase.DROPPED),
        group=move.group or None,
        surged=move.surge is not None,
        unconfirmed=move.unconfirmed,
        replacement=move.replacement,
    )


def _differ(one: Decision, other: Decision) -> bool:
    """In their verdict or reason. All pacing reasons count as one, since they alternate all through a drain."""
    if one.verdict != other.verdict:
        return True
    return one.reason != other.reason and not (kind_of(one.reason) is kind_of(other.reason) is Kind.PACING)


class ReportedVerdicts:
    """The last verdict that was reported for each pod, under each cause. A dry run uses the one cause None."""

    def __init__(self) -> None:
        self.by_cause: dict[Cause | None, dict[str, Decision]] = {}
        self._causes: dict[str, set[Cause | None]] = {}  # by UID, those under which the pod has a verdict

    def update(
        self, cause: Cause | None, current: Iterable[Decision], now: float, going: Container[str] = ()
    ) -> Iterator[Decision]:
        """Yields the new, changed and withdrawn verdicts. `going` pods are left to their moves."""
        before = self.by_cause.pop(cause, {})
        after = {decision.uid: decision for decision in current}
        for uid, decision in after.items():
            if (earlier := before.get(uid)) is None:
                self._causes.setdefault(uid, set()).add(cause)
                yield decision
            elif _differ(earlier, decision):
                yield decision
        for uid in sorted(before.keys() - after.keys()):
            if uid in going:
                after[uid] = before[uid]
            else:
                if others := self._causes.pop(uid) - {cause}:
                    self._causes[uid] = others
                yield replace(
                    before[uid],
                    time=now,
                    verdict="withdrawn",
                    reason=Reason.WITHDRAWN,
                    detail="the reason to evict it has gone",
                    obstacle="",
                    hint="",
                    limit=None,
                )
        if after:
            self.by_cause[cause] = after

    def __iter__(self) -> Iterator[Decision]:
        return (decision for decisions in self.by_cause.values() for decision in decisions.values())

    def forget(self, uid: str) -> None:
        """So that the pod's next verdict is reported, and no withdrawal is."""
        for cause in self._causes.pop(uid, ()):
            del self.by_cause[cause][uid]

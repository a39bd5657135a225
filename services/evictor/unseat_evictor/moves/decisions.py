"""Verdicts as decisions, each published only when it changes."""

from collections.abc import Container, Iterable, Iterator

from msgspec.structs import replace

from unseat.messages import Cause, Decision, Finding, Move, Outcome, Verdict
from unseat_evictor.checks.checks import PACING, Blocked


def about_finding(cause: Cause, finding: Finding, now: float, blocked: Blocked | None = None) -> Decision:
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
    )
    if blocked is None:
        return decision
    verdict, refusal = blocked
    return replace(decision, verdict=verdict, reason=refusal.reason, detail=f"{finding.detail}, but {refusal.detail}")


def about_move(move: Move, now: float, verdict: Verdict | Outcome, reason: str, detail: str) -> Decision:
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
    )


def _gist(decision: Decision) -> tuple[str, str]:
    """The pacing limits take turns all through a drain, which is no news."""
    return decision.verdict, PACING[0] if decision.reason in PACING else decision.reason


class Published:
    """The last verdict on each pod, for each cause."""

    def __init__(self) -> None:
        self.by_cause: dict[Cause | None, dict[str, Decision]] = {}

    def update(
        self, cause: Cause | None, current: Iterable[Decision], now: float, quiet: Container[str] = ()
    ) -> Iterator[Decision]:
        """Yields what is news. Pods in `quiet` are about to go, or going, and their move tells the rest."""
        before = self.by_cause.pop(cause, {})
        after = {decision.uid: decision for decision in current}
        for uid, decision in after.items():
            if uid not in before or _gist(before[uid]) != _gist(decision):
                yield decision
        for uid in sorted(before.keys() - after.keys()):
            if uid in quiet:
                after[uid] = before[uid]
            else:
                yield replace(
                    before[uid], time=now, verdict="withdrawn", reason="withdrawn", detail="the objection has ended"
                )
        if after:
            self.by_cause[cause] = after

    def __iter__(self) -> Iterator[Decision]:
        return (decision for decisions in self.by_cause.values() for decision in decisions.values())

    def forget(self, uid: str) -> None:
        for decisions in self.by_cause.values():
            decisions.pop(uid, None)

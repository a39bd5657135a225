"""Backs off a balancing cause whose violation keeps coming back, since something else is undoing its moves."""

from collections.abc import Callable
from itertools import filterfalse

from msgspec.structs import replace

from unseat.protocol.messages import Cause, LogMessage, MovesChanged, Plan
from unseat_evictor.state.context import Context
from unseat_evictor.state.planners import Planner, Planners
from unseat_evictor.state.records import Backoff, Records

_MOST_RETURNS, _WINDOW_SECONDS = 3, 3600


class FlapDetector:
    """Looks at a cause after each of its moves, and whenever its plan or its back-off changes."""

    def __init__(self, context: Context, planners: Planners) -> None:
        self._context, self._planners = context, planners
        self._due: set[Cause] = set()
        self._live: list[Planner] | None = None

    def observe(self, message: LogMessage) -> None:
        if isinstance(message, Plan):
            self._due.add(message.cause)
        elif isinstance(message, MovesChanged):
            self._due.update([move.cause for move in message.open])

    def advance(self, is_up_to_date: Callable[[Cause], bool]) -> None:
        """`is_up_to_date` says whether a cause's planner knows of every move."""
        records, planners = self._context.records, self._planners
        if self._live is not planners.live:  # any cause may have another plan now
            self._live, self._due = planners.live, set(records.backoffs.rows)
        self._due = records.backoffs.rows.keys() & (self._due | records.backoffs.changed)
        for cause in sorted(filterfalse(records.open_moves.of_cause, self._due)):
            if is_up_to_date(cause) and not any(group.cause == cause for group in records.groups):
                self._due.remove(cause)
                _judge(records, records.backoffs.rows[cause], planners.plan_for(cause), self._context.now)


def _judge(records: Records, backoff: Backoff, plan: Plan | None, now: float) -> None:
    """Notes that the violation has ended or returned. The cause must have no open move, and an up-to-date plan."""
    findings = plan.findings if plan else ()
    if backoff.nodes:  # in a scope of all nodes, a violation on another node is a new one
        findings = tuple(each for each in findings if each.node in backoff.nodes and each.verdict != "spare")
    returned = any(each.verdict == "evict" and not each.pending_uid for each in findings)  # so is each pending pod
    if not findings:
        records.backoffs.put(replace(backoff, cured=True))
    elif returned and backoff.cured and plan and plan.balancing:
        returns = (*(time for time in backoff.relapses if time > now - _WINDOW_SECONDS), now)
        records.backoffs.put(replace(backoff, cured=False, relapses=returns, updated=now))
        if len(returns) >= _MOST_RETURNS:
            records.back_off(backoff.cause, now, f"its problem came back {_MOST_RETURNS} times in an hour")

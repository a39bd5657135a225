"""Backs off a balancing cause whose violation keeps coming back, since something else is undoing its moves."""

from msgspec.structs import replace

from unseat.protocol.messages import Plan
from unseat_evictor.state.records import Backoff, Records

_MOST_RETURNS, _WINDOW_SECONDS = 3, 3600


def detect_flapping(records: Records, backoff: Backoff, plan: Plan | None, now: float) -> None:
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

"""A balancing cause that keeps coming back is fighting something else, and backs off."""

from msgspec.structs import replace

from unseat.messages import Plan
from unseat_evictor.state.records import Backoff, Records

_RELAPSES, _SECONDS = 3, 3600


def note_relapse(records: Records, history: Backoff, plan: Plan | None, now: float) -> None:
    """For a cause with nothing under way, whose plan takes every move into account."""
    findings = plan.findings if plan else ()
    if history.nodes:  # in a scope of all nodes, trouble in a new place is not the old trouble back
        findings = tuple(each for each in findings if each.node in history.nodes and each.verdict != "spare")
    back = any(each.verdict == "evict" and not each.seats for each in findings)  # each pending pod is a new matter
    if not findings:
        records.histories.put(replace(history, cured=True))
    elif back and history.cured and plan and plan.balancing:
        relapses = (*(time for time in history.relapses if time > now - _SECONDS), now)
        records.histories.put(replace(history, cured=False, relapses=relapses, updated=now))
        if len(relapses) >= _RELAPSES:
            records.back_off(history.cause, now, f"it was cured and came back {_RELAPSES} times in an hour")

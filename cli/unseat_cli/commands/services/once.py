"""`unseat run --once`: tells when nothing more can be done now."""

import logging
import time
from collections.abc import Callable
from itertools import islice

import anyio

from unseat.base.errors import Unavailable, Unfinished
from unseat.base.units import format_duration
from unseat.protocol.reasons import Ends, Reason
from unseat.protocol.status import EvictorStatus
from unseat_cli.output.terminal import count

# For pods that need not leave. Other reasons end with an open move, or may last for hours, as a budget may.
_PASSING = (*(reason for reason in Reason if reason.ends is Ends.SOON), "unchecked")
QUIET_SECONDS = 3  # a budget's status follows its pods with a delay, and may then let another go
_START_SECONDS = 180
_PROGRESS_SECONDS = 10
_MOST_NAMED = 10
log = logging.getLogger(__name__)


def work_left(status: EvictorStatus) -> str | None:
    if status.dry_run:  # it makes no move, so only settling comes to an end
        pending = {"settling": status.waiting.get("settling", 0)}
    else:
        pending = {"open moves": status.moves, "nodes being cleared": len({*status.clearing, *status.held})}
        pending |= {reason: status.waiting.get(reason, 0) for reason in _PASSING}
        pending["pods about to go"] = status.must_leave.get(Ends.SOON.value, 0)
    return _listed(pending) or (None if status.planned else "planning")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.items() if count)


def _exit_code(status: EvictorStatus) -> int:
    """Only pods that must leave count. One that goes in its own time, as when a Job finishes, is no failure."""
    if status.dry_run:
        return 0
    if stuck := status.must_leave.get(Ends.NEVER.value):
        groups = (each for each in status.held_back if each.ends == Ends.NEVER.value)
        which = ", ".join(f"{each.workload} ({each.reason})" for each in islice(groups, _MOST_NAMED))
        hint = f"{'; held back for good are ' + which if which else ''}; `unseat explain node/NAME` says more"
        log.error("%s must leave, and never will without a change%s", count(stuck, "pod"), hint)
        return Unfinished.STUCK
    return Unfinished.TIMED_OUT if status.must_leave.get(Ends.SOON.value) else 0


async def until_done(
    latest: Callable[[], EvictorStatus | None], not_ready: Callable[[], str | None], timeout: float
) -> int:
    """Returns the exit code. Raises Unavailable if the time ran out without a view of the cluster or the Lease."""
    began = worked = able = told = time.time()
    while True:
        await anyio.sleep(0.2)
        status, now = latest(), time.time()
        if (trouble := not_ready() or (status and status.halted)) or status is None:
            worked = now
            if now - able > _START_SECONDS or now - began > timeout:
                raise Unavailable(f"gave up after {format_duration(round(now - began))}: {trouble or 'still starting'}")
            continue
        able, left = now, work_left(status)
        if left:
            worked = now
        elif status.time - worked > QUIET_SECONDS:
            waiting = _listed(status.waiting)
            log.info("nothing more can be done now%s", f"; left waiting, {waiting}" if waiting else "")
            return _exit_code(status)
        if now - began > timeout:
            log.warning("stopping at --once-timeout, %s%s", format_duration(timeout), f", with {left}" if left else "")
            return _exit_code(status)
        if left and now - told > _PROGRESS_SECONDS:
            log.info("still at work, with %s", left)
            told = now

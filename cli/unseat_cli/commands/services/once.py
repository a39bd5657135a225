"""`unseat run --once`: tells when nothing more can be done now."""

import logging
import time
from collections.abc import Callable

import anyio

from unseat.base.errors import Unavailable
from unseat.base.units import format_duration
from unseat.protocol.messages import EvictorStatus
from unseat.protocol.reasons import Ends, Reason

# Other reasons end with an open move, or may last for hours, as a budget may.
_PASSING = (*(reason for reason in Reason if reason.ends is Ends.SOON), "unchecked")
_QUIET_SECONDS = 3  # a budget's status follows its pods with a delay, and may then let another go
_START_SECONDS = 180
_PROGRESS_SECONDS = 10
log = logging.getLogger(__name__)


def work_left(status: EvictorStatus) -> str | None:
    if status.dry_run:  # it makes no move, so only settling comes to an end
        pending = {"settling": status.waiting.get("settling", 0)}
    else:
        pending = {"open moves": status.moves, "nodes being cleared": len({*status.clearing, *status.held})}
        pending |= {reason: status.waiting.get(reason, 0) for reason in _PASSING}
    return _listed(pending) or (None if status.planned else "planning")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in counts.items() if count)


async def until_done(
    latest: Callable[[], EvictorStatus | None], not_ready: Callable[[], str | None], timeout: float
) -> None:
    """Raises Unavailable if the time ran out with no view of the cluster, or with the Lease another's."""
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
        elif status.time - worked > _QUIET_SECONDS:
            waiting = _listed(status.waiting)
            log.info("nothing more can be done now%s", f"; left waiting, {waiting}" if waiting else "")
            return
        if now - began > timeout:
            log.warning("stopping at --once-timeout, %s%s", format_duration(timeout), f", with {left}" if left else "")
            return
        if left and now - told > _PROGRESS_SECONDS:
            log.info("still at work, with %s", left)
            told = now

"""Windows: the times at which evictions may happen."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from unseat.base.units import format_time
from unseat.policy.fields import Duration, Remarks, Section
from unseat.protocol.reasons import Reason, Refusal

_ZONE_NAME = re.compile(r"[A-Za-z][-+\w]{0,30}(/[A-Za-z][-+\w]{0,30}){0,3}", re.ASCII)
_LONGEST = 10 * 366 * 86400
_MOST_OPENINGS_TRIED = 1000
_ANY_DAY = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # schedules repeat, and a policy is read without a clock


def _cron_problem(text: str) -> str | None:
    if not text:
        return "is missing"
    if len(text.split()) != 5:  # dialects disagree on what a sixth field means
        return f"{text!r} is not a cron schedule of five fields"
    try:
        CronSim(text, datetime(2000, 1, 1))
    except (CronSimError, ValueError) as error:
        return f"{text!r} is not a cron schedule ({error})"
    return None


def _is_time_zone(name: str) -> bool:
    if not _ZONE_NAME.fullmatch(name):  # ZoneInfo treats a name as a path to import, and fails in many ways
        return False
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


@lru_cache(maxsize=4096)
def _next_start(cron: str, time_zone: str, minute: int) -> float:
    """The first after this minute of the epoch. The search is slow, and is asked for with every pod."""
    starts = (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(60 * minute, ZoneInfo(time_zone))))
    # In the hour that repeats when the clocks go back, CronSim begins with a start that has passed.
    return next((start for start in starts if start > 60 * minute), math.inf)


class Window(Section):
    cron: str = ""
    duration: Duration = 0
    time_zone: str = "UTC"

    def errors(self) -> Remarks:
        if problem := _cron_problem(self.cron):
            yield "cron", f"{problem}; write one like '0 22 * * 1-5' (minute, hour, day, month, weekday)"
        if not _is_time_zone(self.time_zone):
            yield "timeZone", f"{self.time_zone!r} is not a time zone; write one like Europe/Berlin"
        if not self.duration:
            yield "duration", "is missing; say how long the window stays open, such as 4h"
        elif self.duration > _LONGEST:
            yield "duration", "may be ten years at most"

    def opens(self, now: float) -> float:
        """When the current opening began, or else when the next one does."""
        return _next_start(self.cron, self.time_zone, int((now - self.duration) // 60))


def window_refusal(windows: Sequence[Window], now: float, whose: str = "") -> Refusal | None:
    """None if one of the windows is open, or there are none. `whose` follows "no window" in the sentence."""
    opens, zone = min(((window.opens(now), window.time_zone) for window in windows), default=(now, "UTC"))
    if opens <= now:
        return None
    when = f"the next opens at {format_time(opens)}{_local_time(opens, zone)}" if opens < math.inf else "none will open"
    return Refusal(Reason.WINDOW, f"no window{whose and ' '}{whose} is open; {when}", opens)


def _local_time(moment: float, zone: str) -> str:
    return "" if zone == "UTC" else f", which is {datetime.fromtimestamp(moment, ZoneInfo(zone)):%H:%M} in {zone}"


def next_change(windows: Sequence[Window], now: float) -> float:
    """When one of the windows next opens or closes."""
    openings = ((window.opens(now), window.duration) for window in windows)
    return min((opens if now < opens else opens + duration for opens, duration in openings), default=math.inf)


def open_together(lists: Sequence[Sequence[Window]], now: float) -> float:
    """The first moment from now on at which each list has an open window. Infinite if none is found."""
    moment = now
    for _ in range(_MOST_OPENINGS_TRIED):
        opens = max((min(each.opens(moment) for each in windows) for windows in lists if windows), default=moment)
        if opens <= moment:
            return moment
        if (moment := opens) == math.inf:
            break
    return math.inf


def can_overlap(*lists: Sequence[Window]) -> bool:
    """Whether each list is ever open at the same moment. False if a window is invalid."""
    is_valid = not any(any(window.errors()) for windows in lists for window in windows)
    return is_valid and open_together(lists, _ANY_DAY) < math.inf

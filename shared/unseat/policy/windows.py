"""Windows: the times at which evictions may happen."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from unseat.policy.fields import Duration, Remarks, Section
from unseat.reasons import Reason, Refusal
from unseat.units import format_time

_LONGEST = 10 * 366 * 86400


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


class Window(Section):
    cron: str = ""
    duration: Duration = 0
    time_zone: str = "UTC"

    def errors(self) -> Remarks:
        if problem := _cron_problem(self.cron):
            yield "cron", f"{problem}; write one like '0 22 * * 1-5' (minute, hour, day, month, weekday)"
        try:
            ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            yield "timeZone", f"{self.time_zone!r} is not a time zone; write one like Europe/Berlin"
        if not self.duration:
            yield "duration", "is missing; say how long the window stays open, such as 4h"
        elif self.duration > _LONGEST:
            yield "duration", "may be ten years at most"

    def opens(self, now: float) -> float:
        """When the current opening began, or else when the next one does."""
        earliest = datetime.fromtimestamp(now, UTC) - timedelta(seconds=self.duration)
        start = next(CronSim(self.cron, earliest.astimezone(ZoneInfo(self.time_zone))), None)
        return start.timestamp() if start else math.inf


def window_refusal(windows: Sequence[Window], now: float, whose: str = "") -> Refusal | None:
    """None if one of the windows is open, or there are none. `whose` follows "no window" in the sentence."""
    opens = min((window.opens(now) for window in windows), default=now)
    if opens <= now:
        return None
    when = f"the next opens at {format_time(opens)}" if opens < math.inf else "none will open"
    return Refusal(Reason.WINDOW, f"no window{whose and ' '}{whose} is open; {when}", opens)


def next_change(windows: Sequence[Window], now: float) -> float:
    """When one of the windows next opens or closes."""
    openings = ((window.opens(now), window.duration) for window in windows)
    return min((opens if now < opens else opens + duration for opens, duration in openings), default=math.inf)

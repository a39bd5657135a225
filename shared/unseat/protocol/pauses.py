"""A pause of evictions, as the annotation on the evictor's Lease holds it.

Everything is in the one annotation's value. So a pause that is set with kubectl never inherits the author or the end
of an earlier one, and an evictor that does not know this format is still paused by it.
"""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from unseat.base.units import format_time

_Moment = Annotated[datetime, Meta(tz=True)]


class Pause(Struct, frozen=True, omit_defaults=True):
    """Who paused evictions, when, why and until when. Any of these may be unknown."""

    by: str = ""
    since: _Moment | None = None
    reason: str = ""
    until: _Moment | None = None

    @property
    def annotation(self) -> str:
        return msgspec.json.encode(self).decode()

    def __str__(self) -> str:
        """Such as "by ops at 2026-06-01T12:00:00Z, until `unseat resume`: an incident"."""
        begun = [f"by {self.by}"] * bool(self.by)
        begun += [f"at {format_time(self.since.timestamp())}"] if self.since else []
        end = f"until {format_time(self.until.timestamp()) if self.until else '`unseat resume`'}"
        return ", ".join(filter(None, (" ".join(begun), end))) + (f": {self.reason}" if self.reason else "")


def read_pause(annotation: str, now: float) -> Pause | None:
    """The pause that is in force. Any value but "false" pauses, and one that cannot be read has no end."""
    if annotation.lower() == "false":
        return None
    try:
        pause = msgspec.json.decode(annotation, type=Pause)
    except msgspec.DecodeError:
        return Pause()
    return None if pause.until and pause.until.timestamp() <= now else pause

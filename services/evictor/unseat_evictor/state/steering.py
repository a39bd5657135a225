"""Whether steering works, as learnt from the moves that were steered. It is not stored, so a new leader tries anew."""

from dataclasses import dataclass

from unseat.units import format_time
from unseat_evictor.state.records import FIRST_BACKOFF, LONGEST_BACKOFF

ALL_SCHEDULERS = ""


@dataclass(frozen=True)
class _Failure:
    why: str
    seconds: float
    until: float


class SteeringHealth:
    """For each scheduler name. A failure of the webhook counts for all of them."""

    def __init__(self) -> None:
        self.proven: set[str] = set()  # their last steered replacement landed on its target
        self._failures: dict[str, _Failure] = {}
        self.unannounced = False

    def note_success(self, scheduler: str, now: float) -> None:
        if not self.is_off(scheduler, now):  # or the move began before the failure
            self.proven.add(scheduler)
            self._failures = {name: e for name, e in self._failures.items() if name not in (scheduler, ALL_SCHEDULERS)}

    def note_failure(self, scheduler: str, why: str, now: float) -> None:
        """Turns steering off, for twice as long as the last time."""
        earlier = self._failures.get(scheduler)
        if earlier is None or now >= earlier.until:  # moves that were made together fail together
            seconds = min(2 * earlier.seconds, LONGEST_BACKOFF) if earlier else FIRST_BACKOFF
            self._failures[scheduler], self.unannounced = _Failure(why, seconds, now + seconds), True
        self.proven = set() if scheduler == ALL_SCHEDULERS else self.proven - {scheduler}

    def off_until(self) -> dict[str, float]:
        return {name: failure.until for name, failure in self._failures.items()}

    def is_off(self, scheduler: str, now: float) -> bool:
        return any(now < each.until for name, each in self._failures.items() if name in (scheduler, ALL_SCHEDULERS))

    @property
    def failed(self) -> bool:
        return bool(self._failures)

    def describe(self) -> str:
        if not self._failures:
            return "works" if self.proven else "is on, and has not been tried yet"
        return "; ".join(
            f"does not work for {name or 'any scheduler'}: {each.why}; "
            f"one move tries again after {format_time(each.until)}"
            for name, each in sorted(self._failures.items())
        )

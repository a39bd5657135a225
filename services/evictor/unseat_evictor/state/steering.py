"""Where steering works, as learnt from dry runs and steered moves. It is not stored, so a new leader tries anew.

A failure turns steering off for its own workload. Only failures of several workloads in a row turn it off for their
scheduler, and only a missing right for all schedulers.
"""

from collections import defaultdict
from dataclasses import dataclass

from unseat.base.units import format_time
from unseat.model import Pod
from unseat.protocol.messages import Move
from unseat_evictor.state.records import FIRST_BACKOFF, LONGEST_BACKOFF

ALL_SCHEDULERS = ""
_MISSES_OF_A_SCHEDULER = 3  # each costs an eviction, and two may be a coincidence
_MOST_WORKLOADS = 50  # a failed dry run costs no eviction, but each announcement lists these workloads
_WORKLOADS_NAMED = 3


@dataclass(frozen=True)
class _Failure:
    subject: str  # for the status
    why: str
    seconds: float
    until: float


class SteeringHealth:
    """The schedulers, and the owners of pods, for which steering has failed."""

    def __init__(self) -> None:
        self.proven: set[str] = set()  # the schedulers whose last steered replacement landed on its target
        self._schedulers: dict[str, _Failure] = {}
        self._owners: dict[str, _Failure] = {}  # by UID, so that a new revision gets a new chance
        self._missed: defaultdict[str, set[str]] = defaultdict(set)  # workloads by scheduler, since its last success
        self.unannounced = False

    def note_success(self, pod: Pod, now: float) -> None:
        if self.is_off(pod, now):  # then the move began before the failure
            return
        scheduler = pod.template.scheduler
        self.proven.add(scheduler)
        self._missed.pop(scheduler, None)
        self._owners.pop(pod.owner_uid, None)
        for name in (scheduler, ALL_SCHEDULERS):
            self._schedulers.pop(name, None)

    def note_failed_dry_run(self, move: Move, why: str, now: float) -> None:
        self._back_off_workload(move, why, now)
        if len(self.owners_off_until(now)) >= _MOST_WORKLOADS:
            self.turn_off(ALL_SCHEDULERS, why, now)

    def note_miss(self, move: Move, why: str, now: float) -> None:
        """The replacement was not gated, or not bound to its target although that had room."""
        self._back_off_workload(move, why, now)
        scheduler = move.pod.template.scheduler
        self._missed[scheduler].add(_workload(move))
        if len(self._missed[scheduler]) >= _MISSES_OF_A_SCHEDULER:
            self.turn_off(scheduler, why, now)

    def note_lost_target(self, move: Move, why: str, now: float) -> None:
        """Another pod took the target, and the move was in vain. That is chance, unless it happens twice in a row."""
        if move.pod.owner_uid in self._owners:
            self._back_off_workload(move, why, now)
        else:
            self._owners[move.pod.owner_uid] = _Failure(_workload(move), why, 0, now)

    def turn_off(self, scheduler: str, why: str, now: float) -> None:
        self._back_off(self._schedulers, scheduler, scheduler or "any scheduler", why, now)
        self.proven = set() if scheduler == ALL_SCHEDULERS else self.proven - {scheduler}

    def _back_off_workload(self, move: Move, why: str, now: float) -> None:
        self._owners = {uid: each for uid, each in self._owners.items() if now < each.until + LONGEST_BACKOFF}
        self._back_off(self._owners, move.pod.owner_uid, _workload(move), why, now)
        self.proven.discard(move.pod.template.scheduler)  # the next move shows whether others are affected too

    def _back_off(self, failures: dict[str, _Failure], key: str, subject: str, why: str, now: float) -> None:
        """For twice as long as the last time. Moves that were made together fail together, and count once."""
        earlier = failures.get(key)
        if earlier is None or now >= earlier.until:
            seconds = min(max(FIRST_BACKOFF, 2 * earlier.seconds if earlier else 0), LONGEST_BACKOFF)
            failures[key], self.unannounced = _Failure(subject, why, seconds, now + seconds), True

    def schedulers_off_until(self) -> dict[str, float]:
        return {name: failure.until for name, failure in self._schedulers.items()}

    def owners_off_until(self, now: float) -> dict[str, float]:
        return {uid: failure.until for uid, failure in self._owners.items() if now < failure.until}

    def is_off(self, pod: Pod, now: float) -> bool:
        of_schedulers = map(self._schedulers.get, (pod.template.scheduler, ALL_SCHEDULERS))
        return any(each and now < each.until for each in (*of_schedulers, self._owners.get(pod.owner_uid)))

    def has_failed(self, now: float) -> bool:
        """Whether it is off for a scheduler, or for a workload with no success since."""
        return bool(self._schedulers or (self.owners_off_until(now) and not self.proven))

    def describe(self, now: float) -> str:
        """The end of a sentence that begins with "Steering"."""
        workloads = sorted((self._owners[uid] for uid in self.owners_off_until(now)), key=lambda each: each.subject)
        failures = [each for _, each in sorted(self._schedulers.items())] or workloads[:_WORKLOADS_NAMED]
        if not failures:
            return "works" if self.proven else "is on, and has not been tried yet"
        clauses = [
            f"does not work for {each.subject}: {each.why}; one move tries again after {format_time(each.until)}"
            for each in failures
        ]
        if not self._schedulers and len(workloads) > len(failures):
            clauses.append(f"nor for {len(workloads) - len(failures)} more")
        return ("works, but " if self.proven else "") + "; ".join(clauses)


def _workload(move: Move) -> str:
    return f"{move.pod.namespace}/{move.workload}"

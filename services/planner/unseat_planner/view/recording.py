"""Records what a scope's evaluation reads and which times it waits for, so that it is repeated when they change."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct

from unseat.scheduling.layout import Layout
from unseat_planner.view.effort import Effort

T = TypeVar("T")


class EvaluationRecord(Struct):
    """What one evaluation of a scope read, and when time alone may change its result."""

    dependencies: set[Hashable] = set()
    deadline: float = math.inf
    first_seen: dict[Hashable, float] = {}  # when each violation began
    cursor: int = 0  # where its search of nodes stopped
    targets: dict[str, str] = {}  # by UID, where it planned to send each pod


class EvaluationRecorder:
    """Keeps the record of the scope that is being evaluated, for one reconcile."""

    def __init__(self, now: float, effort: Effort) -> None:
        self.now = now
        self.effort = effort
        self.work = 0  # done in this reconcile, in the unit of `Effort`
        self.record = EvaluationRecord()
        self._first_seen: Mapping[Hashable, float] = {}
        self.previous_cursor = 0  # where the scope's previous evaluation stopped its search of nodes
        self.previous_targets: Mapping[str, str] = {}  # and the targets that it chose
        self._cache: dict[Hashable, tuple[Any, EvaluationRecord]] = {}

    def begin(self, first_seen: Mapping[Hashable, float], cursor: int, targets: Mapping[str, str]) -> EvaluationRecord:
        """Starts the record of a scope's evaluation. The arguments come from its previous one."""
        self.previous_targets = targets
        self.record, self._first_seen, self.previous_cursor = EvaluationRecord(), first_seen, cursor
        return self.record

    def depend_on(self, *read: Hashable) -> None:
        self.record.dependencies.update(read)

    def requeue_at(self, moment: float) -> None:
        """Has the scope evaluated again at that time, if it is still to come."""
        if self.now < moment < self.record.deadline:
            self.record.deadline = moment

    def has_reached(self, moment: float) -> bool:
        """Whether that time has come. If not, the scope is evaluated again then."""
        self.requeue_at(moment)
        return self.now >= moment

    def settles_at(self, violation: Hashable, settle: float) -> float:
        """When the violation will have lasted `settle` seconds.

        Its timer resets if an evaluation does not ask for it.
        """
        since = self.record.first_seen[violation] = self._first_seen.get(violation, self.now)
        return -math.inf if self.effort.skips_settling else since + settle

    def first_seen(self, violation: Hashable) -> float:
        """When its timer began, or else now. Asking does not keep the timer running."""
        return self._first_seen.get(violation, self.now)

    def keep_timers(self, violations: Iterable[Hashable]) -> None:
        """Starts the timers of these violations, or keeps them running."""
        earlier, now = self._first_seen.get, self.now
        self.record.first_seen.update({each: earlier(each, now) for each in violations})

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes a value once for all the scopes of this reconcile. Each of them depends on what that read."""
        if key not in self._cache:
            self._cache[key] = self._recorded(compute)
        result: T = self._use(*self._cache[key])
        return result

    def cached_for(self, layout: Layout, key: Hashable, compute: Callable[[], T]) -> T:
        """As `cached`, for a value of one layout. It goes with that, since a long plan has thousands."""
        return self._use(*layout.remember(key, lambda: self._recorded(compute)))

    def _recorded(self, compute: Callable[[], T]) -> tuple[T, EvaluationRecord]:
        """The value, and what it read."""
        outer, self.record = self.record, EvaluationRecord()
        value = compute()
        read, self.record = self.record, outer
        return value, read

    def _use(self, value: T, read: EvaluationRecord) -> T:
        self.record.dependencies |= read.dependencies
        if read.deadline < self.record.deadline:
            self.record.deadline = read.deadline
        return value

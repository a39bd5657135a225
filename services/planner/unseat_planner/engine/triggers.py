"""Remembers which change first made each finding appear. It is kept apart from the plans, which have no history."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from unseat.messages import Cause, Finding, Plan, Trigger
from unseat_planner.engine.work_queue import Key


class Triggers:
    def __init__(self) -> None:
        self._pending: dict[Key, Trigger] = {}
        self._known: dict[Cause, dict[tuple[str, bool], Trigger]] = {}

    def __copy__(self) -> "Triggers":
        twin = Triggers()
        twin._known = dict(self._known)
        return twin

    def note_changes(self, invalidated: Mapping[Key, Trigger | None]) -> None:
        for key, trigger in invalidated.items():
            if trigger:
                self._pending.setdefault(key, trigger)

    def assign(self, key: Key, cause: Cause, findings: Sequence[Finding], now: float, first: bool) -> None:
        trigger, before = self._pending.pop(key, None), self._known.pop(cause, {})
        if findings:
            if not (trigger and trigger.time):
                trigger = Trigger(trigger.what if trigger else "start" if first else "time", now)
            self._known[cause] = {name: before.get(name, trigger) for name in map(_identity, findings)}

    def attach(self, plan: Plan) -> tuple[Finding, ...]:
        known = self._known.get(plan.cause, {})
        return tuple(replace(finding, trigger=known.get(_identity(finding))) for finding in plan.findings)


def _identity(finding: Finding) -> tuple[str, bool]:
    """For a pod that was spared, the cause of an eviction is whatever ended that."""
    return finding.uid, finding.verdict == "spare"

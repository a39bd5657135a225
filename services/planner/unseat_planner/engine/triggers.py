"""Remembers which change first made each finding appear, for the audit trail."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from unseat.protocol.messages import Cause, Finding, Plan, Trigger
from unseat_planner.engine.work_queue import Key


class Triggers:
    """Each finding's trigger. They are kept out of the engine's plans, which must not depend on history."""

    def __init__(self) -> None:
        self._pending: dict[Key, Trigger] = {}
        self._known: dict[Cause, dict[tuple[str, bool], Trigger]] = {}

    def __copy__(self) -> "Triggers":
        twin = Triggers()
        twin._known = dict(self._known)
        return twin

    def note_changes(self, invalidated: Mapping[Key, Trigger | None]) -> None:
        """Remembers the first change that invalidated each scope since its last evaluation."""
        for key, trigger in invalidated.items():
            if trigger:
                self._pending.setdefault(key, trigger)

    def assign(self, key: Key, cause: Cause, findings: Sequence[Finding], now: float, first: bool) -> None:
        """After an evaluation, gives that change to the new findings as their trigger. Older findings keep theirs."""
        trigger, before = self._pending.pop(key, None), self._known.pop(cause, {})
        if findings:
            if not (trigger and trigger.time):
                trigger = Trigger(trigger.what if trigger else "start" if first else "time", now)
            self._known[cause] = {name: before.get(name, trigger) for name in map(_identity, findings)}

    def attach(self, plan: Plan) -> tuple[Finding, ...]:
        """The plan's findings, with their triggers filled in."""
        known = self._known.get(plan.cause, {})
        return tuple(replace(finding, trigger=known.get(_identity(finding))) for finding in plan.findings)


def _identity(finding: Finding) -> tuple[str, bool]:
    """A finding is new when its pod stops being spared, so an eviction's trigger is the change that allowed it."""
    return finding.uid, finding.verdict == "spare"

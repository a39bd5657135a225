"""Remembers which change first made each finding appear, for the audit trail."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from unseat.protocol.messages import Cause, Finding, Plan, Trigger
from unseat_planner.engine.work_queue import Key


class Triggers:
    """Each finding's trigger. They are kept out of the engine's plans, which must not depend on history."""

    def __init__(self) -> None:
        self._pending: dict[Key, Trigger] = {}
        self._pending_of_pods: dict[Key, dict[str, Trigger]] = {}
        self._known: dict[Cause, dict[tuple[str, bool], Trigger]] = {}

    def __copy__(self) -> "Triggers":
        twin = Triggers()
        twin._known = dict(self._known)
        return twin

    def note_changes(
        self, invalidated: Mapping[Key, Trigger | None], of_pods: Mapping[Key, Sequence[tuple[str, Trigger]]]
    ) -> None:
        """Remembers the first change to each scope since its last evaluation, and the first to each of its pods.

        A cordon outranks a pod's earlier changes, such as a node's routine update.
        """
        for key, trigger in invalidated.items():
            if trigger:
                self._pending.setdefault(key, trigger)
            for uid, change in of_pods.get(key, ()):
                own = self._pending_of_pods.setdefault(key, {})
                if uid not in own or change.what == "cordoned":
                    own[uid] = change

    def assign(self, key: Key, cause: Cause, findings: Sequence[Finding], now: float, first: bool) -> None:
        """After an evaluation, gives each new finding the change to its own pod or node, or else that to its scope.

        Older findings keep their triggers.
        """
        trigger, before = self._pending.pop(key, None), self._known.pop(cause, {})
        own = self._pending_of_pods.pop(key, {})
        if findings:
            if not (trigger and trigger.time):
                trigger = Trigger(trigger.what if trigger else "start" if first else "time", now)
            self._known[cause] = {
                _identity(each): before.get(_identity(each)) or own.get(each.uid) or _shared(trigger, each, before)
                for each in findings
            }

    def attach(self, plan: Plan) -> tuple[Finding, ...]:
        """The plan's findings, with their triggers filled in."""
        known = self._known.get(plan.cause, {})
        return tuple(replace(finding, trigger=known.get(_identity(finding))) for finding in plan.findings)


def _shared(trigger: Trigger, finding: Finding, before: Mapping[tuple[str, bool], Trigger]) -> Trigger:
    """The scope's trigger. Another node's cordon may change a pod's verdict, but is not why it has to leave."""
    if trigger.what == "cordoned" and trigger.name != finding.node:
        return before.get((finding.uid, finding.verdict != "spare"), trigger)
    return trigger


def _identity(finding: Finding) -> tuple[str, bool]:
    """A finding is new when its pod stops being spared, so an eviction's trigger is the change that allowed it."""
    return finding.uid, finding.verdict == "spare"

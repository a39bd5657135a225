"""Keeps the evictor from asking again what the API server has just refused."""

from dataclasses import dataclass

from unseat.model import Pod, PodDisruptionBudget
from unseat.reasons import Refusal
from unseat_evictor.checks.checks import Blocked
from unseat_evictor.state.replies import Cooldown

Budgets = list[PodDisruptionBudget]


@dataclass(frozen=True)
class _Entry:
    rebuff: Cooldown
    until: float
    budgets: Budgets


def _extents(pod: Pod, budgets: Budgets) -> dict[str, str]:
    return {"pod": pod.uid, "budget": budgets[0].path if budgets else pod.uid, "namespace": pod.namespace, "all": ""}


class Cooldowns:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], _Entry] = {}

    def add(self, rebuff: Cooldown, pod: Pod, budgets: Budgets, now: float) -> None:
        """`budgets` are the pod's, as they were when the eviction was decided."""
        self._entries = {key: entry for key, entry in self._entries.items() if now < entry.until}
        self._entries[rebuff.extent, _extents(pod, budgets)[rebuff.extent]] = _Entry(
            rebuff, now + rebuff.seconds, budgets
        )

    def check(self, pod: Pod, budgets: Budgets, now: float) -> Blocked | None:
        for extent, name in _extents(pod, budgets).items():
            entry = self._entries.get((extent, name))
            # Identity, not equality: a budget that was spent and has come back looks as it did.
            if entry and now < entry.until and (extent != "budget" or [*map(id, budgets)] == [*map(id, entry.budgets)]):
                return entry.rebuff.verdict, Refusal(entry.rebuff.reason, entry.rebuff.detail, entry.until)
        return None

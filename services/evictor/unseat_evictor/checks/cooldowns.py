"""Keeps the evictor from asking again for what the API server has just refused."""

from dataclasses import dataclass

from unseat.model import Pod, PodDisruptionBudget
from unseat.reasons import Refusal
from unseat_evictor.checks.checks import Blocked
from unseat_evictor.state.replies import Cooldown

Budgets = list[PodDisruptionBudget]


@dataclass(frozen=True)
class _Entry:
    cooldown: Cooldown
    until: float
    budgets: Budgets


def _keys(pod: Pod, budgets: Budgets) -> dict[str, str]:
    """For each extent of a cooldown, the key under which one would cover this pod."""
    return {"pod": pod.uid, "budget": budgets[0].path if budgets else pod.uid, "namespace": pod.namespace, "all": ""}


class Cooldowns:
    """The cooldowns that are running. They are not stored, so a new leader asks once more."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], _Entry] = {}

    def start(self, cooldown: Cooldown, pod: Pod, budgets: Budgets, now: float) -> None:
        """`budgets` are the pod's, as they were when the eviction was decided."""
        self._entries = {key: entry for key, entry in self._entries.items() if now < entry.until}
        key = (cooldown.extent, _keys(pod, budgets)[cooldown.extent])
        self._entries[key] = _Entry(cooldown, now + cooldown.seconds, budgets)

    def check(self, pod: Pod, budgets: Budgets, now: float) -> Blocked | None:
        for extent, name in _keys(pod, budgets).items():
            entry = self._entries.get((extent, name))
            # Identity, not equality: a budget that was spent and has come back looks as it did.
            if entry and now < entry.until and (extent != "budget" or [*map(id, budgets)] == [*map(id, entry.budgets)]):
                return entry.cooldown.verdict, Refusal(entry.cooldown.reason, entry.cooldown.detail, entry.until)
        return None

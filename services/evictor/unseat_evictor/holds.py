"""Keeps the evictor from asking again what the API server has just refused."""

from dataclasses import dataclass

from unseat.model import Pod, PodDisruptionBudget
from unseat.protections import Refusal
from unseat_evictor.gate import Blocked
from unseat_evictor.replies import Rebuff

Budgets = list[PodDisruptionBudget]


@dataclass(frozen=True)
class _Hold:
    rebuff: Rebuff
    until: float
    budgets: Budgets


def _extents(pod: Pod, budgets: Budgets) -> dict[str, str]:
    return {"pod": pod.uid, "budget": budgets[0].path if budgets else pod.uid, "namespace": pod.namespace, "all": ""}


class Holds:
    def __init__(self) -> None:
        self._holds: dict[tuple[str, str], _Hold] = {}

    def add(self, rebuff: Rebuff, pod: Pod, budgets: Budgets, now: float) -> None:
        """`budgets` are the pod's, as they were when the eviction was decided."""
        self._holds = {key: hold for key, hold in self._holds.items() if now < hold.until}
        self._holds[rebuff.extent, _extents(pod, budgets)[rebuff.extent]] = _Hold(rebuff, now + rebuff.seconds, budgets)

    def check(self, pod: Pod, budgets: Budgets, now: float) -> Blocked | None:
        for extent, name in _extents(pod, budgets).items():
            hold = self._holds.get((extent, name))
            # Identity, not equality: a budget that was spent and has come back looks as it did.
            if hold and now < hold.until and (extent != "budget" or [*map(id, budgets)] == [*map(id, hold.budgets)]):
                return hold.rebuff.verdict, Refusal(hold.rebuff.reason, hold.rebuff.detail, hold.until)
        return None

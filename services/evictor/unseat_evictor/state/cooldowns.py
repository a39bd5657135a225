"""Keeps the evictor from asking again for what the API server has refused, and lets planners pick other victims."""

from collections.abc import Container
from dataclasses import dataclass

from unseat.model import Pod, PodDisruptionBudget
from unseat.protocol.messages import Verdict
from unseat.protocol.reasons import Refusal
from unseat_evictor.state.records import LONGEST_BACKOFF
from unseat_evictor.state.replies import Cooldown

Budgets = list[PodDisruptionBudget]
_PASS_OVER_SECONDS = 3600  # beyond the cooldown, so that the siblings have their turn before the pod has another


@dataclass(frozen=True)
class _ActiveCooldown:
    cooldown: Cooldown
    until: float
    budgets: Budgets


@dataclass(frozen=True)
class RefusedPod:
    """A pod that could not be evicted. Until `until`, planners and the evictor prefer any other."""

    pod: Pod
    until: float
    cooldowns: int = 0  # how many its refusals have started


def _keys(pod: Pod, budgets: Budgets) -> dict[str, str]:
    """For each extent of a cooldown, the key under which one would cover this pod."""
    return {"pod": pod.uid, "budget": budgets[0].path if budgets else pod.uid, "namespace": pod.namespace, "all": ""}


class Cooldowns:
    """The running cooldowns and the refused pods. They are not stored, so a new leader asks once more."""

    def __init__(self) -> None:
        self._running: dict[tuple[str, str], _ActiveCooldown] = {}
        self.refused: dict[str, RefusedPod] = {}
        self.unannounced: set[str] = set()  # of the refused pods, those that the planners have yet to be told of

    def start(self, cooldown: Cooldown, pod: Pod, budgets: Budgets, now: float) -> None:
        """`budgets` are the pod's, as they were when the eviction was decided."""
        seconds = cooldown.seconds
        if cooldown.pass_over:
            earlier = self.refused[pod.uid].cooldowns if pod.uid in self.refused else 0
            if cooldown.extent == "pod":  # each is twice as long as the last
                seconds = min(seconds * 2 ** min(earlier, 10), LONGEST_BACKOFF)
            self.pass_over(pod, now, seconds, earlier + 1)
        key = (cooldown.extent, _keys(pod, budgets)[cooldown.extent])
        self._running[key] = _ActiveCooldown(cooldown, now + seconds, budgets)

    def pass_over(self, pod: Pod, now: float, blocked_for: float, cooldowns: int = 0) -> None:
        """Marks the pod as refused, for well beyond the `blocked_for` seconds in which it is not asked for again."""
        cooldowns = max(cooldowns, self.refused[pod.uid].cooldowns if pod.uid in self.refused else 0)
        self.refused[pod.uid] = RefusedPod(pod, now + blocked_for + _PASS_OVER_SECONDS, cooldowns)
        self.unannounced.add(pod.uid)

    def check(self, pod: Pod, budgets: Budgets, now: float) -> tuple[Verdict, Refusal] | None:
        """The cooldown that covers the pod. If that is a lasting refusal of its namespace, the pod is marked too."""
        for extent, name in _keys(pod, budgets).items() if self._running else ():
            found = self._running.get((extent, name))
            # Identity, not equality: a budget that was spent and has come back looks as it did.
            if found and now < found.until and (extent != "budget" or [*map(id, budgets)] == [*map(id, found.budgets)]):
                if found.cooldown.pass_over and pod.uid not in self.refused:
                    self.pass_over(pod, now, found.until - now)
                return found.cooldown.verdict, Refusal(found.cooldown.reason, found.cooldown.detail, found.until)
        return None

    def is_refused_for_now(self, pod: Pod, now: float) -> bool:
        """Whether a lasting refusal of this very pod is running."""
        found = self._running.get(("pod", pod.uid))
        return found is not None and found.cooldown.pass_over and now < found.until

    def expire(self, now: float, pods: Container[str]) -> None:
        """Forgets what has run out, and pods that are gone."""
        self._running = {key: each for key, each in self._running.items() if now < each.until}
        self.refused = {uid: each for uid, each in self.refused.items() if now < each.until and uid in pods}

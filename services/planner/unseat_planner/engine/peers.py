"""The other planners, known by their heartbeats on the log."""

from unseat.messages import PlannerHeartbeat
from unseat_planner.engine.engine import Shard

SILENCE_SECONDS = 6


class Peers:
    """Only planners of the same epoch and policy share scopes, so each policy is planned in full."""

    def __init__(self, name: str, epoch: str, policy_hash: str) -> None:
        self._name, self._kind = name, (epoch, policy_hash)
        self._heard: dict[str, float] = {}

    def hear(self, heartbeat: PlannerHeartbeat, when: float) -> None:
        if heartbeat.leaving or (heartbeat.epoch, heartbeat.policy_hash) != self._kind:
            self._heard.pop(heartbeat.planner, None)
        elif heartbeat.planner != self._name and not heartbeat.starting:
            self._heard[heartbeat.planner] = when

    @property
    def next_lapse(self) -> float:
        return min(self._heard.values(), default=float("inf")) + SILENCE_SECONDS

    def share(self, now: float) -> Shard:
        self._heard = {name: when for name, when in self._heard.items() if now < when + SILENCE_SECONDS}
        return Shard(self._name, tuple(sorted({self._name, *self._heard})))

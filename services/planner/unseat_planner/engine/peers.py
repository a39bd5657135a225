"""The other planners, known by their heartbeats on the log."""

from unseat.protocol.messages import PlannerHeartbeat
from unseat_planner.engine.engine import Shard

SILENCE_SECONDS = 6


class Peers:
    """Tracks the live planners.

    Only those of the same epoch and policy divide the scopes, so each policy is planned in full.
    """

    def __init__(self, name: str, epoch: str, policy_hash: str) -> None:
        self._name, self._epoch_and_policy = name, (epoch, policy_hash)
        self._last_seen: dict[str, float] = {}

    def observe(self, heartbeat: PlannerHeartbeat, when: float) -> None:
        if heartbeat.leaving or (heartbeat.epoch, heartbeat.policy_hash) != self._epoch_and_policy:
            self._last_seen.pop(heartbeat.planner, None)
        elif heartbeat.planner != self._name and heartbeat.peers:
            self._last_seen[heartbeat.planner] = when

    @property
    def next_expiry(self) -> float:
        return min(self._last_seen.values(), default=float("inf")) + SILENCE_SECONDS

    def shard(self, now: float) -> Shard:
        """This planner's shard, after dropping peers that have been silent too long."""
        self._last_seen = {name: when for name, when in self._last_seen.items() if now < when + SILENCE_SECONDS}
        return Shard(self._name, tuple(sorted({self._name, *self._last_seen})))

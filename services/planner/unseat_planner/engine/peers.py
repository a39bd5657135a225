"""The other planners, known by their heartbeats on the log, and how the scopes are divided among them."""

from typing import NamedTuple

from unseat.protocol.messages import PlannerHeartbeat
from unseat.protocol.sharding import owner_of
from unseat_planner.engine.work_queue import Key

SILENCE_SECONDS = 6


class Shard(NamedTuple):
    """The scopes that one planner evaluates, when they are divided among `peers`."""

    planner: str = ""
    peers: tuple[str, ...] = ("",)  # itself included

    def has(self, key: Key) -> bool:
        return len(self.peers) == 1 or owner_of(str(key[1]), self.peers) == self.planner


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

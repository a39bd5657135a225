"""The state that all parts of the evictor's core work on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from unseat.cluster.state import Cluster
from unseat.policy.settings import Settings
from unseat.protocol.messages import Decision
from unseat.protocol.pauses import Pause
from unseat.rules.outlook import Outlook
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.cooldowns import Cooldowns
from unseat_evictor.state.records import Delay, Records
from unseat_evictor.state.steering import SteeringHealth


@dataclass
class Nomination:
    """Our nomination on one pod that has no node yet."""

    node: str
    withdraw_after: float = -math.inf


@dataclass
class Context:
    """The core sets `now` and `paused` each time that it is called."""

    config: EvictorConfig
    cluster: Cluster
    now: float
    records: Records = field(default_factory=Records)
    cooldowns: Cooldowns = field(default_factory=Cooldowns)
    steering: SteeringHealth = field(default_factory=SteeringHealth)
    unmatched_gated_pods: set[str] = field(default_factory=set)  # gated while no move awaited them, as in a scale-up
    nominations: dict[str, Nomination] = field(default_factory=dict)  # ours, by the pod's UID
    interrupted: set[str] = field(default_factory=set)  # moves that a reconnect or a new leader found open
    emptying: dict[str, tuple[str, float]] = field(default_factory=dict)  # by node, the key of its open EmptiedNode
    nodes_to_follow: set[str] = field(default_factory=set)  # those of them that have changed
    admitted: dict[str, float] = field(default_factory=dict)  # pods that other tools are evicting, and since when
    scaled_in_pods: int = 0  # those that scale-ins have taken from the next nodes during this term
    paused: bool = False  # by the annotation on the Lease
    policy_differs: bool = False  # the plans were made under another policy, so none is obeyed
    decisions: list[Decision] = field(default_factory=list)  # made, and not yet reported

    @property
    def settings(self) -> Settings:
        return self.config.policy.settings

    def outlook(self, verdicts: Iterable[Decision], pause: Pause | None = None) -> Outlook:
        return Outlook(self.cluster, self.config.policy, self.now, verdicts, self.records.moves.rows, pause)

    def running_delay(self, uid: str) -> Delay | None:
        """The pod's, if another tool is being kept from evicting it."""
        delay = self.records.delays.rows.get(uid)
        return delay if delay and not delay.ended else None

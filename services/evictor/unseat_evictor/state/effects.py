"""What the core asks its caller to do, and the results that the caller hands back.

The caller decides nothing. It may carry effects out concurrently, and passes each result to `Core.handle`.
"""

from dataclasses import dataclass, field
from typing import Any

from unseat.model import Pod
from unseat.protocol.messages import Decision, Move, MovesChanged
from unseat_evictor.state.replies import Cooldown, EvictionResult


@dataclass(frozen=True, slots=True)
class Store:
    """Write the records to NATS in order, and only then publish the announcements. None deletes a record."""

    records: list[tuple[str, bytes | None]]
    announcements: list[MovesChanged]


@dataclass(frozen=True, slots=True)
class Stored:
    """The result of Store."""


@dataclass(frozen=True, slots=True)
class ReadRecords:
    """Read these groups of records from NATS."""

    groups: list[str]


@dataclass(frozen=True, slots=True)
class RecordsRead:
    """The result of ReadRecords, by group and name."""

    records: dict[str, dict[str, bytes]]


@dataclass(frozen=True, slots=True)
class AskForPlans:
    """Publish PlansWanted."""


@dataclass(frozen=True, slots=True)
class ReadPod:
    """Get the pod of this name from the API server."""

    pod: Pod


@dataclass(frozen=True, slots=True)
class PodRead:
    """The result of ReadPod."""

    uid: str  # of the pod that was asked for
    pod: Pod | None  # whichever pod has its name now
    asked_at: float  # on the caller's monotonic clock
    error: str = ""
    manifest: dict[str, Any] = field(default_factory=dict)  # as the API server sent it

    @property
    def version(self) -> str:
        return str(self.manifest.get("metadata", {}).get("resourceVersion", ""))


@dataclass(frozen=True, slots=True)
class ReadLease:
    """Get the evictor's Lease from the API server, before evicting the pod with this UID."""

    uid: str


@dataclass(frozen=True, slots=True)
class LeaseRead:
    """The result of ReadLease."""

    uid: str
    paused: bool
    error: str = ""


@dataclass(frozen=True, slots=True)
class Evict:
    """Call the Eviction API, unless the Lease is lost or the caller's monotonic clock has reached the deadline."""

    move: Move
    deadline: float
    version: str = ""  # for a released pod: the request must fail if the pod has been given back since it was read


@dataclass(frozen=True, slots=True)
class ReleasePod:
    """Take the pod of this resourceVersion from its ReplicaSet and mark it, on the same terms as Evict."""

    move: Move
    deadline: float
    version: str


@dataclass(frozen=True, slots=True)
class GiveBack:
    """Undo ReleasePod, unless fresh reads show that to be harmful. It has no result, since the watch shows that."""

    pod: Pod
    deletes: Pod | None  # the surplus pod, which first gets the lowest deletion cost


@dataclass(frozen=True, slots=True)
class EvictionReply:
    """The result of Evict or ReleasePod."""

    uid: str
    result: EvictionResult | Cooldown
    message: str = ""  # the API server's own words


@dataclass(frozen=True, slots=True)
class SetHolds:
    """Keep the hold taint on these nodes until these times, and off all others, even if the core falls silent."""

    until: dict[str, float]
    tainted: frozenset[str]  # the nodes on which the watch shows our hold

    def wanted(self, now: float) -> set[str]:
        return {name for name, until in self.until.items() if now < until}


@dataclass(frozen=True, slots=True)
class Ungate:
    """Nominate the node for the pod, if one is given. Then remove our scheduling gate and label in any case."""

    pod: Pod
    node: str | None


@dataclass(frozen=True, slots=True)
class Ungated:
    """The result of Ungate."""

    uid: str
    error: str = ""
    forbidden: bool = False  # the error is a missing right
    refused: bool = False  # the API server would not remove the gate


@dataclass(frozen=True, slots=True)
class EvictGated:
    """Evict a pod that has never run, since its gate cannot be removed. The result is Ungated."""

    pod: Pod


@dataclass(frozen=True, slots=True)
class WithdrawNomination:
    """Clear the pod's nomination if it still names this node. It has no result, since the watch shows that."""

    pod: Pod
    node: str


@dataclass(frozen=True, slots=True)
class CheckSteering:
    """Find out by dry runs whether this pod's replacement could be gated, and the gate removed."""

    pod: Pod
    manifest: dict[str, Any]


@dataclass(frozen=True, slots=True)
class SteeringChecked:
    """The result of CheckSteering."""

    uid: str
    problem: str = ""


@dataclass(frozen=True, slots=True)
class WriteHint:
    """Give the pod this deletion cost and our mark, unless somebody else has set a cost. 0 removes what is ours."""

    pod: Pod
    cost: int


@dataclass(frozen=True, slots=True)
class HintWritten:
    """The result of WriteHint."""

    uid: str
    error: str = ""
    affects_all: bool = False  # the error is not about this pod, as when a right is missing


@dataclass(frozen=True, slots=True)
class Report:
    """Log, count and publish the decisions."""

    decisions: list[Decision]


Effect = (
    Store
    | ReadRecords
    | AskForPlans
    | ReadPod
    | ReadLease
    | Evict
    | ReleasePod
    | GiveBack
    | SetHolds
    | Ungate
    | EvictGated
    | WithdrawNomination
    | CheckSteering
    | WriteHint
    | Report
)
EffectResult = Stored | RecordsRead | PodRead | LeaseRead | EvictionReply | Ungated | SteeringChecked | HintWritten

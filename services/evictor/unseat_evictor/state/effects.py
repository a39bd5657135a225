"""What the core asks its caller to do, and the results that the caller hands back.

The caller decides nothing. It may carry effects out concurrently, and passes each result to `Core.handle`.
"""

from typing import Any

from msgspec import Struct

from unseat.model import Pod
from unseat.protocol.messages import Decision, Move, MovesChanged
from unseat_evictor.state.replies import Cooldown, EvictionResult


class Store(Struct, frozen=True):
    """Write the records to NATS in order, and only then publish the announcements. None deletes a record."""

    records: list[tuple[str, bytes | None]]
    announcements: list[MovesChanged]


class Stored(Struct, frozen=True):
    """The result of Store."""


class ReadRecords(Struct, frozen=True):
    """Read these groups of records from NATS."""

    groups: list[str]


class RecordsRead(Struct, frozen=True):
    """The result of ReadRecords, by group and name."""

    records: dict[str, dict[str, bytes]]


class AskForPlans(Struct, frozen=True):
    """Publish PlansWanted."""


class ReadPod(Struct, frozen=True):
    """Get the pod of this name from the API server."""

    pod: Pod


class PodRead(Struct, frozen=True):
    """The result of ReadPod."""

    uid: str  # of the pod that was asked for
    pod: Pod | None  # whichever pod has its name now
    asked_at: float  # on the caller's monotonic clock
    error: str = ""
    manifest: dict[str, Any] = {}  # as the API server sent it

    @property
    def version(self) -> str:
        return str(self.manifest.get("metadata", {}).get("resourceVersion", ""))


class ReadLease(Struct, frozen=True):
    """Get the evictor's Lease from the API server, before evicting the pod with this UID."""

    uid: str


class LeaseRead(Struct, frozen=True):
    """The result of ReadLease."""

    uid: str
    paused: bool
    error: str = ""


class Evict(Struct, frozen=True):
    """Call the Eviction API, unless the Lease is lost or the caller's monotonic clock has reached the deadline."""

    move: Move
    deadline: float
    version: str = ""  # for a released pod: the request must fail if the pod has been given back since it was read


class ReleasePod(Struct, frozen=True):
    """Take the pod of this resourceVersion from its ReplicaSet and mark it, on the same terms as Evict."""

    move: Move
    deadline: float
    version: str


class GiveBack(Struct, frozen=True):
    """Undo ReleasePod, unless fresh reads show that to be harmful. It has no result, since the watch shows that."""

    pod: Pod
    deletes: Pod | None  # the surplus pod, which first gets the lowest deletion cost


class EvictionReply(Struct, frozen=True):
    """The result of Evict or ReleasePod."""

    uid: str
    result: EvictionResult | Cooldown
    message: str = ""  # the API server's own words


class SetHolds(Struct, frozen=True):
    """Keep the hold taint on these nodes until these times, and off all others, even if the core falls silent."""

    until: dict[str, float]
    tainted: frozenset[str]  # the nodes on which the watch shows our hold

    def wanted(self, now: float) -> set[str]:
        return {name for name, until in self.until.items() if now < until}


class Ungate(Struct, frozen=True):
    """Nominate the node for the pod, if one is given. Then remove our scheduling gate and label in any case."""

    pod: Pod
    node: str | None


class Ungated(Struct, frozen=True):
    """The result of Ungate."""

    uid: str
    error: str = ""
    forbidden: bool = False  # the error is a missing right
    refused: bool = False  # the API server would not remove the gate


class EvictGated(Struct, frozen=True):
    """Evict a pod that has never run, since its gate cannot be removed. The result is Ungated."""

    pod: Pod


class WithdrawNomination(Struct, frozen=True):
    """Clear the pod's nomination if it still names this node. It has no result, since the watch shows that."""

    pod: Pod
    node: str


class CheckSteering(Struct, frozen=True):
    """Find out by dry runs whether this pod's replacement could be gated, and the gate removed."""

    pod: Pod
    manifest: dict[str, Any]


class SteeringChecked(Struct, frozen=True):
    """The result of CheckSteering."""

    uid: str
    problem: str = ""


class WriteHint(Struct, frozen=True):
    """Give the pod this deletion cost and our mark, unless somebody else has set a cost. 0 removes what is ours."""

    pod: Pod
    cost: int


class HintWritten(Struct, frozen=True):
    """The result of WriteHint."""

    uid: str
    error: str = ""
    affects_all: bool = False  # the error is not about this pod, as when a right is missing


class Report(Struct, frozen=True):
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

"""What goes over the bus or is stored on it, except status.py's record. docs/messages.md describes the same."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, field

from unseat.base.selectors import Value
from unseat.model import AnyObject, OwnerRef, Pod, Release

VERSION = 1


class Message(Struct, frozen=True, kw_only=True, rename="camel", tag_field="type", tag=True):
    version: int = VERSION


class Event(Message, frozen=True):
    epoch: str
    serial: int
    time: float
    what: Literal["added", "changed", "removed", "cordoned", "uncordoned"]
    object: AnyObject


class WatcherHeartbeat(Message, frozen=True):
    epoch: str
    serial: int  # of the last event
    in_touch: bool


class SnapshotPointer(Message, frozen=True):
    epoch: str
    serial: int
    sequence: int
    name: str


class SnapshotPart(Message, frozen=True):
    objects: list[AnyObject]


ALL_NODES = "nodes"  # the one scope of a strategy that weighs nodes against each other
NEXT_NODES = "next nodes"  # the scope in which a strategy that empties nodes says which it would empty next

ON_EVICTION = "unseat", "SurgeOnEviction"  # in place of a profile and a strategy, where another tool wants the pod gone


class Cause(Value, frozen=True, order=True):
    profile: str
    strategy: str
    scope: str

    @property
    def is_requested(self) -> bool:
        """Whether another tool has asked for the eviction, and no plan."""
        return (self.profile, self.strategy) == ON_EVICTION


Verdict = Literal["evict", "wait", "spare"]
Outcome = Literal["moved", "futile", "withdrawn"]


class Trigger(Value, frozen=True):
    """What made a planner object to a pod: an event, or else `start` (it was so at first sight), `time` or `move`."""

    what: str
    time: float
    kind: str = ""
    name: str = ""
    epoch: str = ""
    serial: int = 0


class Finding(Value, frozen=True):
    """A strategy's objection to one pod. With the verdict `evict` it is an intent."""

    uid: str
    pod: str
    node: str
    workload: str
    verdict: Verdict
    reason: str
    detail: str
    target: str | None = None
    room: tuple[str, ...] = ()  # if any are named, one of these nodes must still have room
    cordon: bool = False
    order: float = field(default=0, name="rank")  # among one strategy's intents, lowest first
    hold: bool = False  # its node must be held first
    atomic: bool = field(default=False, name="whole")  # all intents of its group must go; unless steered, in order
    pending_uid: str = field(default="", name="seats")  # the UID of the pending pod that it makes room for
    trigger: Trigger | None = None
    soft_spread: bool = False  # the violated spread constraint is ScheduleAnyway
    steer: bool = False  # `target` is chosen, not predicted, and the evictor sends the replacement there
    group: str = ""  # in a chain, the node that its group clears, if that is not the pod's own
    after: tuple[str, ...] = ()  # the UIDs of pods that must have gone altogether first
    obstacle: str = ""  # the part of `detail` that says why the pod waits or is spared
    hint: str = ""  # the part of `detail` that says what steering would change

    @property
    def group_node(self) -> str:
        return self.group or self.node


class Plan(Message, frozen=True):
    cause: Cause
    findings: tuple[Finding, ...]
    digest: int = 0  # unused
    balancing: bool = False  # its moves are made for a predicted gain
    predicted: bool = False  # it depends on where other pods are
    planner: str = ""
    next_nodes: tuple[str, ...] = ()  # for the scope NEXT_NODES, in order; that plan has no findings

    @property
    def is_withdrawal(self) -> bool:
        return not (self.findings or self.next_nodes)


class PlannerHeartbeat(Message, frozen=True):
    planner: str
    epoch: str
    sequence: int  # its intents take every event and move up to here into account
    futile: tuple[str, ...] = ()  # open moves whose replacement landed where it does not help
    current: tuple[Cause, ...] | None = None  # if given, only these of the predicted plans have reached `sequence`
    policy: int = 0  # unused
    policy_hash: str = ""
    peers: tuple[str, ...] = ()  # the planners among which it shares the scopes, itself included; none while it starts
    busy: bool = False  # scopes are still waiting to be evaluated
    leaving: bool = False
    time: float = 0
    adopting: tuple[str, ...] = ()  # the peers of a new share, of which only the plans that it has sent count so far


class PlansReset(Message, frozen=True):
    """All of this planner's plans follow."""

    planner: str


class PlansWanted(Message, frozen=True):
    """An evictor has started reading, and asks every planner for all its plans."""


class EvictionAsked(Message, frozen=True):
    """A standby's webhook asks the leader whether another tool may evict a pod now."""

    token: str
    pod: str  # namespace/name
    uid: str  # empty unless the request has it as a precondition
    user: str


class EvictionAnswered(Message, frozen=True):
    token: str  # the question's
    denial: str = ""  # why not yet; empty if the eviction is admitted


class MovePhase(StrEnum):
    """How far a move has got."""

    OPENED = "opened"  # written down; the request is being prepared, or awaits its reply
    UNSURE = "unsure"  # the request got no clear reply
    RETRY = "retry"  # after that, the pod was found untouched
    DENIED = "denied"  # by an admission webhook
    EVICTED = "evicted"
    VANISHED = "vanished"  # the pod had gone before the request
    RELEASING = "releasing"  # a surge is written down; the patch is being prepared, or awaits its reply
    SURGING = "surging"  # the pod serves on outside its ReplicaSet, until the replacement is available
    RESTORING = "restoring"  # the surge is given up, and the pod is being given back


class SteeringPhase(StrEnum):
    """How far the steering of a move's replacement has got."""

    NONE = ""  # the move is not steered
    EXPECTED = "expected"  # the webhook gates the owner's next pod
    NOMINATED = "nominated"  # that pod is sent to the target, and its gate removed
    ON_TARGET = "on-target"
    MISSED = "missed"  # the pod was not gated, or the scheduler ignored its nomination
    DROPPED = "dropped"  # the scheduler chooses after all, as when the target no longer fits


NOT_DISPLACING = (MovePhase.RETRY, MovePhase.RESTORING)
_STAYING = (*NOT_DISPLACING, MovePhase.VANISHED)


class Move(Message, frozen=True):
    """One eviction, until its replacement is ready. docs/architecture.md draws its phases."""

    pod: Pod
    workload: str
    cause: Cause
    reason: str
    detail: str
    opened: float
    state: MovePhase = MovePhase.OPENED
    target: str | None = None
    balancing: bool = False
    replaced: bool = True  # a replacement is expected
    ready_before: int | None = None  # for an owner that is not watched: its ready pods when the move opened
    newest_sibling: float = 0  # a pod created later, or just then but not in `known`, is new
    known: tuple[str, ...] = ()
    replacement: str = ""
    landed: str = ""
    futile: bool = False
    attempt: int = 1
    background: Literal["", "requested", "in-progress"] = ""  # another controller moves the pod, as KubeVirt does
    owner: OwnerRef | None = None  # the workload
    trigger: Trigger | None = None
    unreplaced_since: float = 0  # for an owner that is not watched: since when the pod has gone, with no replacement
    steering: SteeringPhase = SteeringPhase.NONE
    group: str = ""  # the node that its group clears, if it helps only together with other moves
    surge: Release | None = None  # for a surge, the mark that its pod gets
    released: bool = False  # the watch has shown that mark
    unconfirmed: bool = False  # the pod has gone, but nothing shows that our eviction removed it

    @property
    def group_node(self) -> str:
        """The node that it helps to clear."""
        return self.group or self.pod.node

    @property
    def displaces(self) -> bool:
        """Planners count the pod as gone. One that awaits a retry is theirs to want again."""
        return self.state not in NOT_DISPLACING

    @property
    def needs_room(self) -> bool:
        """Whether a replacement is expected, and has no node yet."""
        return self.replaced and not (self.landed or self.unreplaced_since or self.state in _STAYING or self.is_denied)

    @property
    def awaits_gated_pod(self) -> bool:
        """Whether the webhook should gate the next pod of its owner."""
        # Under a hard spread, a sibling that is scheduled first can take the nominated pod's place.
        guards_target = self.steering == SteeringPhase.NOMINATED and self.pod.template.has_hard_spread
        return (self.steering == SteeringPhase.EXPECTED or guards_target) and self.needs_room

    @property
    def is_denied(self) -> bool:
        """A webhook denied the eviction, and no controller has said that it will move the pod itself."""
        return self.state == MovePhase.DENIED and not self.background


class MovesChanged(Message, frozen=True):
    token: str  # by which the evictor knows its own message
    open: tuple[Move, ...] = ()
    closed: tuple[str, ...] = ()
    complete: bool = False  # no other move is open
    refused: dict[str, float] = {}  # pods that could not be evicted, by UID, and until when planners pass them over
    unsteered: dict[str, float] = {}  # schedulers, and until when steering is off for them; "" stands for all
    unsteered_owners: dict[str, float] = {}  # the same for the pods of single owners, by UID
    learned_minimums: dict[str, int] = {}  # by pool, the size below which its autoscaler was seen not to go
    placed: tuple[str, ...] = ()  # the UIDs of closed moves' replacements, for `moveCooldown`; they add to earlier ones


class Decision(Message, frozen=True):
    time: float
    verdict: Verdict | Outcome
    pod: str
    uid: str
    node: str
    workload: str
    profile: str
    strategy: str
    reason: str
    detail: str
    target: str | None = None
    landed: str | None = None
    dry_run: bool = False
    policy: str = ""  # its hash
    trigger: Trigger | None = None
    owner: OwnerRef | None = None  # the workload, for an eviction or an outcome
    steered: bool = False  # `target` was chosen, not predicted
    group: str | None = None  # for a move that helps only with others, the node that they clear together
    surged: bool = False  # the replacement is available before the pod is evicted
    unconfirmed: bool = False  # the pod has gone, but nothing shows that our eviction removed it
    obstacle: str = ""  # the part of `detail` that says why the pod waits or is spared
    hint: str = ""  # the part of `detail` that says what steering would change
    pending_uid: str = field(default="", name="seats")  # the UID of the Pending pod that needs its room
    limit: str | None = None  # for the reason `limit`, the policy's key that sets it
    replacement: str = ""  # for an outcome, or a surge's eviction, the UID of the pod that took its place
    requested_by: str = ""  # the user whose eviction of the pod is or was delayed
    delayed: float | None = None  # at the end of that delay, its length in seconds

    @property
    def namespace(self) -> str:
        return self.pod.partition("/")[0]

    @property
    def workload_path(self) -> str:
        """Such as shop/Deployment/web."""
        return f"{self.namespace}/{self.workload}"


# These share the subject of the first, since a new subject would need a new permission in NATS.
EvictorRequest = PlansWanted | EvictionAsked | EvictionAnswered
REQUESTS_SUBJECT = "control.PlansWanted"
LogMessage = Event | WatcherHeartbeat | Plan | PlannerHeartbeat | PlansReset | MovesChanged | EvictorRequest
MOVE_RECORDS = "move"
SNAPSHOT_RECORD = "snapshot"
M = TypeVar("M")


class UnknownVersion(Exception):
    """Written by a later unseat. Unlike a malformed message it cannot be skipped, since it meant something."""


class _Versioned(Struct):
    version: int


def records_of_kind(records: Mapping[str, bytes], kind: str = "") -> dict[str, bytes]:
    """Some of a group's records. The names of its first type are a hash, and those of any other `KIND_HASH`."""
    return {name: data for name, data in records.items() if name.rpartition("_")[0] == kind}


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message)


def decode(data: bytes, decoder: "msgspec.json.Decoder[M]") -> M:
    """Raises ValueError for a malformed message."""
    version = msgspec.json.decode(data, type=_Versioned).version
    if version != VERSION:
        raise UnknownVersion(f"format version {version} is unknown; this unseat reads version {VERSION}")
    return decoder.decode(data)


def subject(message: Message) -> str:
    """Below `unseat.<cluster>.`. Pod and node names may hold dots, so they stay out of it."""
    match message:
        case Event(what=what, object=item):
            return ".".join(filter(None, ("event", type(item).__name__.lower(), what, item.namespace)))
        case Plan():
            return f"plan.{message.cause.strategy}"
        case Decision():
            return f"decision.{message.verdict}.{message.namespace}"
        case EvictionAsked() | EvictionAnswered():
            return REQUESTS_SUBJECT
        case _:
            return f"control.{type(message).__name__}"

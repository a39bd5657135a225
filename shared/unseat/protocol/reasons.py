"""The reason codes of decisions, and the ranks of the reasons to evict. docs/reasons.md describes each code.

Messages carry a reason as plain text, so that a reader does not skip a message for a code that is newer than it is.
"""

import math
from enum import Enum, IntEnum, StrEnum, auto
from typing import Self

from msgspec import Struct


class Kind(Enum):
    """What a reason says about a pod."""

    OBJECTION = auto()  # what is wrong with it
    PACING = auto()  # evictions are only spaced out; during a drain, a pod goes from one such wait to another
    WAIT = auto()  # any other wait: for a move, a limit, a time or an operator
    BUDGET = auto()  # its workload cannot spare it now
    BRAKE = auto()  # the cluster is in trouble
    API_REFUSAL = auto()  # the API server did not evict it
    PLACEMENT = auto()  # no node is a better place for its replacement
    PROTECTION = auto()  # it must not be moved, or no move could help it
    OUTCOME = auto()  # how a move or a violation ended


class Rank(IntEnum):
    """How much a reason to evict matters. A smaller number matters more."""

    MUST_LEAVE = 1
    MUST_RUN = 2
    HARD_SPREAD = 3
    WORKLOAD_WISH = 4
    CLUSTER_WISH = 5
    HOUSEKEEPING = 6


class Ends(Enum):
    """When a wait ends by itself. A reason has one if time alone ends it; for a pod, `rules/outlook.py` tells."""

    SOON = "soon"
    IN_TIME = "in-time"  # perhaps only after hours
    NEVER = "never"  # somebody has to change the cluster or the policy


class Reason(StrEnum):
    """Each row has the code and its kind. Then a reason to evict has its rank, and one that time ends says when."""

    kind: Kind
    rank: Rank | None
    ends: Ends | None

    def __new__(cls, code: str, kind: Kind, rank_or_end: Rank | Ends | None = None) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.kind = code, kind
        reason.rank = rank_or_end if isinstance(rank_or_end, Rank) else None
        reason.ends = rank_or_end if isinstance(rank_or_end, Ends) else None
        return reason

    CORDON = "cordon", Kind.OBJECTION, Rank.MUST_LEAVE
    TAINT = "taint", Kind.OBJECTION, Rank.MUST_LEAVE
    SOFT_TAINT = "soft-taint", Kind.OBJECTION, Rank.WORKLOAD_WISH
    LIFETIME = "lifetime", Kind.OBJECTION, Rank.HOUSEKEEPING
    FAILED = "failed", Kind.OBJECTION, Rank.HOUSEKEEPING
    RESTARTS = "restarts", Kind.OBJECTION, Rank.HOUSEKEEPING
    NODE_AFFINITY = "node-affinity", Kind.OBJECTION, Rank.MUST_LEAVE
    NODE_PREFERENCE = "node-preference", Kind.OBJECTION, Rank.WORKLOAD_WISH
    ANTI_AFFINITY = "anti-affinity", Kind.OBJECTION, Rank.MUST_LEAVE
    DUPLICATE = "duplicate", Kind.OBJECTION, Rank.WORKLOAD_WISH
    SPREAD = "spread", Kind.OBJECTION, Rank.HARD_SPREAD
    OVERLOADED = "overloaded", Kind.OBJECTION, Rank.CLUSTER_WISH
    UNDERUSED = "underused", Kind.OBJECTION, Rank.CLUSTER_WISH
    MAKE_ROOM = "make-room", Kind.OBJECTION, Rank.MUST_RUN
    REQUESTED = "requested", Kind.OBJECTION, Rank.MUST_LEAVE
    LANDING = "landing", Kind.PACING
    HOLDING = "holding", Kind.PACING, Ends.SOON
    RATE = "rate", Kind.PACING, Ends.SOON
    IN_FLIGHT = "in-flight", Kind.PACING
    SETTLING = "settling", Kind.WAIT, Ends.SOON
    QUEUED = "queued", Kind.WAIT
    UNCONFIRMED = "unconfirmed", Kind.WAIT
    HOLDS_BUSY = "holds-busy", Kind.WAIT
    NO_SAMPLE = "no-sample", Kind.WAIT
    BACKGROUND = "background", Kind.WAIT
    SURGING = "surging", Kind.WAIT
    DELAYED = "delayed", Kind.WAIT, Ends.SOON
    STAYS_RELEASED = "stays-released", Kind.WAIT
    STALE = "stale", Kind.WAIT, Ends.SOON
    WHOLE_PLAN = "whole-plan", Kind.WAIT
    UNKNOWN_DEPLOYMENT = "unknown-deployment", Kind.WAIT
    LIMIT = "limit", Kind.WAIT
    BACKOFF = "backoff", Kind.WAIT, Ends.IN_TIME
    MOVE_COOLDOWN = "move-cooldown", Kind.WAIT, Ends.IN_TIME
    WINDOW = "window", Kind.WAIT, Ends.IN_TIME
    PAUSED = "paused", Kind.WAIT
    POLICY_DIFFERS = "policy-differs", Kind.WAIT
    API_ERROR = "api-error", Kind.WAIT
    PDB = "pdb", Kind.BUDGET
    MIN_REPLICAS = "min-replicas", Kind.BUDGET
    UNAVAILABLE = "unavailable", Kind.BUDGET
    ORDERED = "ordered", Kind.BUDGET
    BRAKE_NOT_READY = "brake-not-ready", Kind.BRAKE
    BRAKE_STALLED = "brake-stalled", Kind.BRAKE, Ends.IN_TIME
    BRAKE_CORDONS = "brake-cordons", Kind.BRAKE
    PDB_REFUSED = "pdb-refused", Kind.API_REFUSAL
    THROTTLED = "throttled", Kind.API_REFUSAL, Ends.SOON
    FORBIDDEN = "forbidden", Kind.API_REFUSAL
    DENIED = "denied", Kind.API_REFUSAL
    REFUSED = "refused", Kind.API_REFUSAL
    NO_ROOM = "no-room", Kind.PLACEMENT
    NO_GAIN = "no-gain", Kind.PLACEMENT
    WOULD_PREEMPT = "would-preempt", Kind.PLACEMENT
    SEVERAL_PDBS = "several-pdbs", Kind.PROTECTION
    NAMESPACE_TERMINATING = "namespace-terminating", Kind.PROTECTION
    STRANDED = "stranded", Kind.PROTECTION
    PINNED = "pinned", Kind.PROTECTION
    OWN_NODE = "own-node", Kind.PROTECTION
    BARE_POD = "bare-pod", Kind.PROTECTION
    DAEMONSET = "daemonset", Kind.PROTECTION
    LOCAL_STORAGE = "local-storage", Kind.PROTECTION
    PVC = "pvc", Kind.PROTECTION
    NO_PDB = "no-pdb", Kind.PROTECTION
    RESOURCE_CLAIMS = "resource-claims", Kind.PROTECTION
    PRIORITY = "priority", Kind.PROTECTION
    MIN_POD_AGE = "min-pod-age", Kind.PROTECTION, Ends.IN_TIME
    STATIC_POD = "static-pod", Kind.PROTECTION
    TERMINATING = "terminating", Kind.PROTECTION
    OPTED_OUT = "opted-out", Kind.PROTECTION
    BAD_ANNOTATION = "bad-annotation", Kind.PROTECTION
    NOT_SELECTED = "not-selected", Kind.PROTECTION
    NAMESPACE_NOT_SELECTED = "namespace-not-selected", Kind.PROTECTION
    NODE_NOT_SELECTED = "node-not-selected", Kind.PROTECTION
    NODE_DRAINING = "node-draining", Kind.PROTECTION
    NODE_NOT_READY = "node-not-ready", Kind.PROTECTION
    SINGLE_NODE = "single-node", Kind.PROTECTION
    RUNNING_JOB = "running-job", Kind.PROTECTION
    RUN_ONCE = "run-once", Kind.PROTECTION
    HOST_DATA = "host-data", Kind.PROTECTION
    GANG = "gang", Kind.PROTECTION
    HEAD = "head", Kind.PROTECTION
    HAND_OVER = "hand-over", Kind.PROTECTION
    CONTROL_PLANE = "control-plane", Kind.PROTECTION
    SCALE_DOWN_DISABLED = "scale-down-disabled", Kind.PROTECTION
    POOL_MINIMUM = "pool-minimum", Kind.PROTECTION
    RESERVE = "reserve", Kind.PROTECTION
    SMALL_SAVING = "small-saving", Kind.PROTECTION
    ROLLOUT = "rollout", Kind.PROTECTION
    WORKLOAD_DRAINING = "workload-draining", Kind.PROTECTION
    NEW_POD = "new-pod", Kind.PROTECTION
    LAST_POD = "last-pod", Kind.PROTECTION
    READY = "ready", Kind.OUTCOME
    NOT_REPLACED = "not-replaced", Kind.OUTCOME
    TIMEOUT = "timeout", Kind.OUTCOME
    WITHDRAWN = "withdrawn", Kind.OUTCOME
    SURGE_UNDONE = "surge-undone", Kind.OUTCOME
    DELAY_ENDED = "delay-ended", Kind.OUTCOME


_KINDS: dict[str, Kind] = {reason: reason.kind for reason in Reason}
_RANKS: dict[str, Rank] = {reason: reason.rank for reason in Reason if reason.rank}


def kind_of(reason: str) -> Kind | None:
    """None for a code that is newer than this program."""
    return _KINDS.get(reason)


def rank_of(reason: str, soft_spread: bool = False) -> Rank:
    """Soft and hard spread share one reason code, so `soft_spread` tells them apart. An unknown code comes last."""
    return Rank.WORKLOAD_WISH if soft_spread else _RANKS.get(reason, Rank.HOUSEKEEPING)


class Refusal(Struct, frozen=True):
    """Why a pod is not evicted now."""

    reason: Reason
    detail: str
    until: float = math.inf  # when time alone ends it
    hint: str = ""  # what steering would change, if it is off
    limit: str | None = None  # for LIMIT, the policy's key that sets it

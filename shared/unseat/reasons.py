"""The reason codes of decisions, and the ranks of the reasons to evict. docs/reasons.md describes each code.

Messages carry a reason as plain text, so that a reader does not skip a message for a code that is newer than it is.
"""

import math
from dataclasses import dataclass
from enum import IntEnum, StrEnum


class Reason(StrEnum):
    # What is wrong with the pod.
    CORDON = "cordon"
    TAINT = "taint"
    SOFT_TAINT = "soft-taint"
    LIFETIME = "lifetime"
    FAILED = "failed"
    RESTARTS = "restarts"
    NODE_AFFINITY = "node-affinity"
    NODE_PREFERENCE = "node-preference"
    ANTI_AFFINITY = "anti-affinity"
    DUPLICATE = "duplicate"
    SPREAD = "spread"
    OVERLOADED = "overloaded"
    UNDERUSED = "underused"
    MAKE_ROOM = "make-room"
    # It has to wait for something that ends by itself.
    SETTLING = "settling"
    QUEUED = "queued"
    LANDING = "landing"
    UNCONFIRMED = "unconfirmed"
    HOLDING = "holding"
    HOLDS_BUSY = "holds-busy"
    NO_SAMPLE = "no-sample"
    BACKGROUND = "background"
    SURGING = "surging"
    STAYS_RELEASED = "stays-released"
    STALE = "stale"
    RATE = "rate"
    IN_FLIGHT = "in-flight"
    # Its workload, the policy's limits, an operator or a brake holds it back.
    WHOLE_PLAN = "whole-plan"
    PDB = "pdb"
    MIN_REPLICAS = "min-replicas"
    UNAVAILABLE = "unavailable"
    UNKNOWN_DEPLOYMENT = "unknown-deployment"
    ORDERED = "ordered"
    LIMIT = "limit"
    BACKOFF = "backoff"
    WINDOW = "window"
    PAUSED = "paused"
    BRAKE_NOT_READY = "brake-not-ready"
    BRAKE_STALLED = "brake-stalled"
    BRAKE_CORDONS = "brake-cordons"
    POLICY_DIFFERS = "policy-differs"
    # The API server did not evict it.
    PDB_REFUSED = "pdb-refused"
    THROTTLED = "throttled"
    FORBIDDEN = "forbidden"
    DENIED = "denied"
    REFUSED = "refused"
    API_ERROR = "api-error"
    SEVERAL_PDBS = "several-pdbs"
    NAMESPACE_TERMINATING = "namespace-terminating"
    # Its replacement would be no better off.
    NO_ROOM = "no-room"
    NO_GAIN = "no-gain"
    WOULD_PREEMPT = "would-preempt"
    STRANDED = "stranded"
    PINNED = "pinned"
    OWN_NODE = "own-node"
    # It is protected.
    BARE_POD = "bare-pod"
    DAEMONSET = "daemonset"
    LOCAL_STORAGE = "local-storage"
    PVC = "pvc"
    NO_PDB = "no-pdb"
    RESOURCE_CLAIMS = "resource-claims"
    PRIORITY = "priority"
    MIN_POD_AGE = "min-pod-age"
    STATIC_POD = "static-pod"
    TERMINATING = "terminating"
    OPTED_OUT = "opted-out"
    BAD_ANNOTATION = "bad-annotation"
    NOT_SELECTED = "not-selected"
    NAMESPACE_NOT_SELECTED = "namespace-not-selected"
    NODE_NOT_SELECTED = "node-not-selected"
    NODE_DRAINING = "node-draining"
    NODE_NOT_READY = "node-not-ready"
    SINGLE_NODE = "single-node"
    RUNNING_JOB = "running-job"
    RUN_ONCE = "run-once"
    HOST_DATA = "host-data"
    GANG = "gang"
    SCALE_DOWN_DISABLED = "scale-down-disabled"
    ROLLOUT = "rollout"
    WORKLOAD_DRAINING = "workload-draining"
    NEW_POD = "new-pod"
    LAST_POD = "last-pod"
    # How a move or a violation ended.
    READY = "ready"
    NOT_REPLACED = "not-replaced"
    TIMEOUT = "timeout"
    WITHDRAWN = "withdrawn"
    SURGE_UNDONE = "surge-undone"


class Rank(IntEnum):
    """How much a reason to evict matters. A smaller number matters more."""

    MUST_LEAVE = 1
    MUST_RUN = 2
    HARD_SPREAD = 3
    WORKLOAD_WISH = 4
    CLUSTER_WISH = 5
    HOUSEKEEPING = 6


_RANKS: dict[str, Rank] = {
    Reason.CORDON: Rank.MUST_LEAVE,
    Reason.TAINT: Rank.MUST_LEAVE,
    Reason.NODE_AFFINITY: Rank.MUST_LEAVE,
    Reason.ANTI_AFFINITY: Rank.MUST_LEAVE,
    Reason.MAKE_ROOM: Rank.MUST_RUN,
    Reason.SPREAD: Rank.HARD_SPREAD,
    Reason.SOFT_TAINT: Rank.WORKLOAD_WISH,
    Reason.NODE_PREFERENCE: Rank.WORKLOAD_WISH,
    Reason.DUPLICATE: Rank.WORKLOAD_WISH,
    Reason.OVERLOADED: Rank.CLUSTER_WISH,
    Reason.UNDERUSED: Rank.CLUSTER_WISH,
}


def rank_of(reason: str, soft_spread: bool = False) -> Rank:
    """Soft and hard spread share one reason code, so `soft_spread` tells them apart."""
    return Rank.WORKLOAD_WISH if soft_spread else _RANKS.get(reason, Rank.HOUSEKEEPING)


# Waits that only space evictions out. During a drain, a pod goes from one to another many times.
PACING = frozenset({Reason.RATE, Reason.IN_FLIGHT, Reason.LANDING, Reason.HOLDING})
BRAKES = (Reason.BRAKE_NOT_READY, Reason.BRAKE_STALLED, Reason.BRAKE_CORDONS)
API_REFUSALS = frozenset({Reason.DENIED, Reason.FORBIDDEN, Reason.REFUSED, Reason.THROTTLED, Reason.PDB_REFUSED})


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a pod is not evicted now."""

    reason: Reason
    detail: str
    until: float = math.inf  # when time alone ends it

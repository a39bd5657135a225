"""The record in which an evictor says how it is doing, for `unseat status` and the metrics."""

from unseat.base.selectors import Value
from unseat.protocol.messages import Message, Verdict
from unseat.protocol.pauses import Pause

STATUS_RECORDS = "status"  # `status.evictor` and `status.dry-run`


class PlannerStatus(Value, frozen=True):
    name: str
    share: float  # of the scopes
    plans: int
    policy: str
    silent: float  # seconds since its last heartbeat


class HeldBackPods(Value, frozen=True):
    """Pods of one workload that wait, or are spared on cordoned nodes, for one reason."""

    verdict: Verdict
    reason: str
    workload: str  # namespace/Kind/name
    pods: int
    nodes: tuple[str, ...]  # the first few
    ends: str = ""  # when the wait ends by itself: soon, in-time or never


class ClusterCost(Value, frozen=True):
    """What all nodes cost now."""

    nodes: int
    per_hour: float
    currency: str
    estimated: bool  # the price of at least one comes from the rates


class Savings(Value, frozen=True):
    """What packing did in a span of time. docs/cost.md says how it is counted."""

    currency: str
    emptied: int  # nodes
    evictions: int  # that it took to empty those
    removed: int
    reused: int
    waiting: int  # at the end of the span, the emptied nodes that were still there
    freed: int  # and the removed ones whose pools had not grown back
    per_hour: float  # what those had cost
    saved: float  # over the whole span
    estimated: bool


class HintStatus(Value, frozen=True, omit_defaults=False):
    """How far the scale-in hints are."""

    pods: int = 0  # those that have one
    waiting: int = 0  # writes that wait for their turn
    scaled_in: int = 0  # pods that scale-ins have taken from the next nodes since this evictor became the leader
    error: str = ""  # why a write has just failed


class EvictorStatus(Message, frozen=True):
    """A record that the active evictor, or a dry run, writes every few seconds."""

    time: float
    evictor: str
    policy: str
    dry_run: bool = False
    halted: str | None = None  # why its view is not current
    paused: bool = False
    brakes: tuple[str, ...] = ()
    lag: float = 0  # seconds from the watcher's seeing the last event to the evictor's reading it
    planners: tuple[PlannerStatus, ...] = ()
    planned: bool = False  # every scope has a planner, which has evaluated it past every move
    waiting: dict[str, int] = {}  # pods, by reason
    moves: int = 0
    clearing: tuple[str, ...] = ()  # nodes on which a plan is under way, or awaits its outcome
    held: tuple[str, ...] = ()
    brake_details: dict[str, str] = {}  # for each of `brakes`, why it is on and how to lift it
    steering: str = ""  # whether steering works, as a sentence; empty if the policy has it off
    steering_failed: bool = False  # planners have gone back to prediction, and no steered move has landed since
    oldest_gate: float = 0  # the seconds for which a pod has had our scheduling gate
    released: int = 0  # pods that surges have taken from their ReplicaSets
    oldest_release: float = 0  # the seconds for which one of them has been so
    spared: dict[str, int] = {}  # pods that stay on cordoned nodes, by reason
    held_back: tuple[HeldBackPods, ...] = ()  # the largest groups of the waiting pods, and of those spared ones
    workloads: dict[str, str] = {}  # names for the scopes of back-offs that are UIDs
    pause: Pause | None = None  # the one on the Lease
    paused_by_policy: bool = False
    policy_errors: tuple[str, ...] = ()  # why the last edit of the policy file was rejected
    cost: ClusterCost | None = None
    savings: Savings | None = None  # in the last 30 days
    learned_minimums: dict[str, int] = {}  # by pool
    must_leave: dict[str, int] = {}  # pods that must leave their nodes, by when they will: soon, in-time or never
    next_nodes: tuple[str, ...] = ()  # the first of those that would be emptied next, in order
    next_node_count: int = 0
    hints: HintStatus | None = None

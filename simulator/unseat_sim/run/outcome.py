"""What a simulation found. `-o json` prints these as they are, and docs/simulate.md describes each field.

Times are seconds from the start of the run.
"""

from msgspec import Struct, field

NEARLY_FULL = 95  # percent; what is left of such a node is too little for a typical pod


class _Record(Struct, rename="camel"):
    pass


class PodMove(_Record):
    pod: str
    workload: str
    strategy: str | None  # None for what Kubernetes does by itself
    source: str | None = field(name="from")  # None for a Pending pod that gets a node
    target: str | None = field(name="to")  # None if the replacement is left Pending, or none is made
    at: float
    reason: str
    steered: bool = False
    group: str | None = None  # the node that it clears together with other moves
    profile: str | None = None
    surged: bool = False  # `at` is when the replacement was made; the pod was evicted once that was ready


class Period(_Record):
    """A stretch of time in which one profile evicted pods, from the first eviction to the last."""

    profile: str
    start: float
    end: float
    evictions: int
    nodes_in_use: int = 0  # once the cluster has settled after it


class Excess(_Record, omit_defaults=True):
    """How far one strategy is from satisfied."""

    profile: str
    strategy: str
    unit: str
    what: str  # follows the unit, as in "pods" "above the even share"
    before: float
    after: float
    history: list[tuple[float, float]] = []  # time and amount, if that was asked for


class Capacity(_Record):
    nodes: list[str]
    cores: float
    memory_bytes: int
    gpus: int


class Cost(_Record):
    """What the nodes cost for an hour."""

    before: float  # all nodes of the snapshot
    after: float
    without_unseat: float  # once only the nodes that were already empty have gone
    currency: str
    estimated: bool  # the price of some node comes from the policy's rates
    removed_nodes: list[str]  # by the autoscaler
    added: float  # the nodes of --add-nodes, all of them

    @property
    def saved_by_policy(self) -> float:
        return round(self.without_unseat - self.after, 5)

    @property
    def saved_by_autoscaler(self) -> float:
        return round(self.before + self.added - self.without_unseat, 5)


class Outage(_Record):
    """A workload that had a ready pod, and then had none."""

    namespace: str
    workload: str
    at: float
    seconds: float | None  # in all; None if it has not recovered by the end
    surge_would_avoid: bool = False
    part: str | None = None  # such as "behind Service canary", if only a revision or a role had none
    node: str = ""  # where its last ready pod ran

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.workload} {self.part or ''}".rstrip()


class PendingPod(_Record):
    pod: str
    workload: str
    new: bool  # it was not Pending in the snapshot


class Loss(_Record):
    """What follows if nodes are lost after the run. Its times are seconds from the loss."""

    nodes: list[str]
    already_removed: list[str]  # they were to be lost too, but the autoscaler had removed them
    pods: int  # on the lost nodes, without their DaemonSet and static pods
    pending: list[PendingPod]  # for which the loss leaves no node
    not_replaced: list[str]  # pods that no controller makes again
    outages: list[Outage]


class StayingPod(_Record):
    pod: str
    workload: str
    node: str
    strategy: str
    detail: str


class Obstacle(_Record):
    """The pods that a strategy still objects to at the end, and that stay for one reason."""

    reason: str
    pods: list[str]
    detail: str  # about the first pod
    remedy: str = ""
    by_pod: list[StayingPod] = []


class NodeLoad(_Record):
    """Requests as percentages of what the node can allocate, by `cpu`, `memory` and, if it has any, `gpus`."""

    name: str
    before: dict[str, float]
    after: dict[str, float]


def fullness(load: dict[str, float]) -> float:
    """Of one side of a `NodeLoad`. GPUs are left out, since a node is meant to have all of them taken."""
    return max(load.get("cpu", 0), load.get("memory", 0))


class Step(_Record):
    """The time from one change of the load until the next. Pods, nodes and their price are those at its end."""

    time: str | None  # of the day; None for the time before the first step
    scale: list[str]
    at: float
    seconds: float
    at_rest: bool
    pods: int  # without DaemonSet and static pods
    pending: int  # of those, the ones that the scheduler found no node for
    nodes: int
    nodes_added: int  # by the autoscaler
    evictions: int
    cost_per_hour: float
    cost: float  # of the whole step


class Day(_Record):
    """The 24 hours from the first step of the load, or as many days as the steps take."""

    seconds: float
    evictions: int
    cost: float
    before: Step  # from the start of the run until the first step; the day's figures leave it out
    steps: list[Step]


class Totals(_Record):
    """The figures by which one run is compared with another."""

    seed: int
    outages: int
    new_pending: int  # a loss afterwards included
    evictions: int
    nodes_freed: int = 0
    nodes_taken: int = 0
    saving_per_hour: float = 0  # by the policy
    day_cost: float | None = None

    @property
    def net_freed(self) -> int:
        return self.nodes_freed - self.nodes_taken


class Outcome(_Record):
    at_rest: bool  # or else the run stopped at its horizon
    seconds: float  # until the last move has ended
    evictions: int
    excess: list[Excess]
    freed: Capacity  # nodes that were in use, and are empty or removed
    taken: Capacity  # nodes that were empty, and are in use
    cost: Cost
    outages: list[Outage]
    pending: list[PendingPod]
    stays: list[Obstacle]
    nodes: list[NodeLoad]
    moves: list[PodMove]
    periods: list[Period]
    surges_undone: int  # their pods were not evicted, so they are not among the moves
    surge_would_free: list[str]  # with surge off: the pods in `stays` whose obstacle it would remove
    loss: Loss | None = None  # with --lose-afterwards; the other figures are from before it
    day: Day | None = None  # with timed steps of --scale
    nodes_in_use: int = 0  # at the end
    nearly_full: list[NodeLoad] = []  # those of them that end with NEARLY_FULL or more, the fullest first
    other_excess: list[Excess] = []  # with --against: the same run, by the other policy's strategies and in their order
    drew_lots: bool = False  # the scheduler chose some pod's node, so another seed may end differently
    other_seeds: list[Totals] = []

    def totals(self, seed: int) -> Totals:
        """Under a changing load, the end of the run says little about a policy, so the day stands in for it."""
        pending = sum(each.new for each in self.pending) + (len(self.loss.pending) if self.loss else 0)
        if day := self.day:
            return Totals(seed, len(self.outages), pending, day.evictions, day_cost=day.cost)
        freed, taken = len(self.freed.nodes), len(self.taken.nodes)
        return Totals(seed, len(self.outages), pending, self.evictions, freed, taken, self.cost.saved_by_policy)

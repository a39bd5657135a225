"""What `advise` found. `-o json` prints these records as they are."""

from typing import Any, NamedTuple

from msgspec import Struct, field

from unseat_cli.commands.simulate.wording import Run


class _Record(Struct, rename="camel"):
    pass


class Choice(_Record):
    """One decision in the recommended policy."""

    key: str  # the setting or the strategy
    why: str
    changed: bool  # the given policy had it otherwise


class Need(_Record):
    """Something outside the policy, without which it does not reach the forecast."""

    kind: str  # webhook, right or autoscaler
    text: str


class Together(_Record):
    """What lifting a blocker saves if those that share its nodes are lifted too."""

    others: list[str] = field(name="with")  # their remedies
    savings_per_hour: float


class Blocker(_Record):
    reason: str
    namespace: str  # empty for a setting or a node
    workload: str  # such as Deployment/web or Node/n1; empty for a setting, or for several workloads
    nodes: list[str]
    savings_per_hour: float | None  # if it alone were lifted; None if that was not tried
    remedy: str
    nodes_cost_per_hour: float
    shared_nodes: int = 0  # of its nodes, those that something else keeps too
    together: Together | None = None
    subject: str = ""  # its name, for people


class Downtime(_Record):
    """A workload that `kubectl drain` of one node would leave without a ready pod."""

    namespace: str
    workload: str
    part: str | None  # such as "behind Service canary", if only a revision or a role would have none
    node: str
    pods: int
    unseat_avoids: bool  # `unseat drain` moves it without an outage; otherwise that leaves it where it is


class StuckBudget(_Record):
    """A PodDisruptionBudget that lets no pod go, however healthy its workloads are."""

    namespace: str
    name: str
    workloads: list[str]
    nodes: list[str]
    detail: str


class Risks(_Record):
    outages: list[Downtime]
    budgets: list[StuckBudget]


class Advice(NamedTuple):
    policy: dict[str, Any]  # as in its file
    based_on: str | None  # the origin of the given or installed policy
    choices: list[Choice]
    needs: list[Need]
    run: Run  # the recommended policy's simulation
    blockers: list[Blocker]  # the dearest first
    untried: list[Blocker]  # those with the dearest nodes first
    risks: Risks
    namespace: str | None

"""What every solver returns: groups of evictions, and the violations that it leaves alone."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol

from unseat.model import Pod
from unseat.protocol.messages import Verdict
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Violation
from unseat_planner.view.view import View

QUEUED = Refusal(Reason.QUEUED, "other moves come first, and it is looked at again after them")


class Step(NamedTuple):
    """One eviction."""

    violation: Violation
    target: str | None = None  # the node that the replacement is expected on
    room: tuple[str, ...] = ()  # one of these nodes must still have room when the pod is evicted
    steer: bool = False  # `target` is chosen, and the evictor sends the replacement there
    after: tuple[str, ...] = ()  # the UIDs of pods that must have gone altogether first
    queued: bool = False  # it is reported, but goes only after other steps


class Group(NamedTuple):
    """Evictions, in order, that help without any other group's. The evictor may skip any group."""

    steps: tuple[Step, ...]
    settles_at: float = -math.inf  # it may not start earlier
    queued: bool = False  # it helps only after earlier groups, so it is reported but does not start yet
    atomic: bool = False  # it starts only if no step is blocked
    hold: bool = False  # its node is held first, if the policy allows holds
    pending_uid: str = ""  # the Pending pod that it makes room for
    node: str = ""  # the node that it clears, if some of its pods are on other nodes

    @property
    def pods(self) -> list[Pod]:
        return [step.violation.pod for step in self.steps]


class Skipped(NamedTuple):
    """A violation for which no eviction is planned, and why."""

    violation: Violation
    refusal: Refusal
    verdict: Verdict = "spare"


class Solver(Protocol):
    """Chooses the evictions for one scope of a strategy.

    It runs again after every move, so it must give the groups that have begun their room before any others.
    """

    def __call__(self, view: View, strategy: Any, scope: Hashable) -> Iterable[Group | Skipped]: ...


class Attempt(NamedTuple):
    """Part of a solution, which a solver may still discard."""

    groups: tuple[Group, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    layout: Layout | None = None  # after the groups' moves; None if there are none

    @property
    def results(self) -> tuple[Group | Skipped, ...]:
        return (*self.groups, *self.skipped)

"""Nodes, and the rules by which a pod selects them."""

from functools import lru_cache
from sys import intern

from msgspec.structs import force_setattr

from unseat.base.selectors import EVERYTHING, Requirement, Selector, Value
from unseat.base.wellknown import (
    CORDON,
    DRAIN_CONDITIONS,
    DRAIN_TAINTS,
    HOLD,
    NOTICE_CONDITIONS,
    NOTICE_TAINTS,
)
from unseat.model.base import Object


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""

    def named_in(self, names: list[str] | tuple[str, ...]) -> bool:
        return self.key in names or (bool(self.value) and f"{self.key}={self.value}" in names)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON_TAINT = Taint(CORDON, "NoSchedule")
HOLD_TAINT = Taint(HOLD, "NoSchedule")


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement(taint.key, self.operator, (self.value,)).matches({taint.key: taint.value})
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Node(Object, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, int] = {}
    created: float = 0
    ready: bool = True
    cordoned: bool = False
    deleting: bool = False
    held_by: str | None = None  # the value of a hold, which is kept out of `taints` since it is no fault of the node
    images: dict[str, int] = {}  # bytes by name, of those that are large enough to sway the scheduler
    minor_version: int = 0  # its kubelet's: 34 for v1.34.1
    warnings: tuple[str, ...] = ()  # the types of the conditions that report a fault, a drain or maintenance
    features: tuple[str, ...] | None = None  # of those that it declares, the ones that a pod may need; None if unknown
    capacity: dict[str, int] = {}  # the machine's cpu and memory, where that is more than is allocatable

    def __post_init__(self) -> None:
        force_setattr(self, "labels", {intern(key): intern(value) for key, value in self.labels.items()})
        force_setattr(self, "allocatable", {intern(name): amount for name, amount in self.allocatable.items()})
        if self.images:
            force_setattr(self, "images", {intern(name): size for name, size in self.images.items()})

    @property
    def drain_taints(self) -> list[Taint]:
        return [taint for taint in self.taints if taint.key in DRAIN_TAINTS]

    @property
    def draining(self) -> bool:
        """Another controller is emptying it."""
        return self.drain_sign is not None

    @property
    def drain_sign(self) -> str | None:
        """What shows that it is `draining`, as the rest of a sentence about the node."""
        if self.taints and (taints := self.drain_taints):
            return f"has the taint {taints[0].key}"
        for condition in self.warnings:
            if condition in DRAIN_CONDITIONS:
                return f"has the condition {condition}"
        return "is being deleted" if self.deleting else None

    @property
    def going_away(self) -> bool:
        """It is draining, or its termination or maintenance has been announced."""
        announced = any(each in NOTICE_CONDITIONS for each in self.warnings)
        return announced or self.draining or any(taint.key in NOTICE_TAINTS for taint in self.taints)

    @property
    def trouble(self) -> str | None:
        """Why no pod should be sent to it although it may be Ready, as the rest of a sentence about several nodes."""
        if self.warnings:
            return f"have the condition {self.warnings[0]}"
        for taint in self.taints:
            if taint.key in DRAIN_TAINTS or taint.key in NOTICE_TAINTS:
                return f"have the taint {taint.key}"
        return "are being deleted" if self.deleting else None


class NodeTerm(Value, frozen=True):
    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING
    weight: int = 0

    def matches(self, node: Node) -> bool:
        if not (self.labels.requirements or self.fields.requirements):
            return False
        return self.labels.matches(node.labels) and self.fields.matches({"metadata.name": node.name})


class NodeRules(Value, frozen=True):
    """Which nodes a pod may run on, whatever else is there."""

    selector: Selector = EVERYTHING
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, node: Node) -> bool:
        return self.selector.matches(node.labels) and (
            self.terms is None or any(term.matches(node) for term in self.terms)
        )

    def untolerated(self, node: Node) -> list[Taint]:
        return list(_untolerated(self, node.taints)) if node.taints else []

    def barred_by(self, node: Node) -> Taint | None:
        for taint in _untolerated(self, node.taints) if node.taints else ():
            if taint.effect != "PreferNoSchedule":
                return taint
        return None

    def tolerates_hold(self, installation: str) -> bool:
        """A hold's value is the name of the installation that set it."""
        hold = Taint(HOLD_TAINT.key, HOLD_TAINT.effect, installation)
        return any(each.tolerates(hold) for each in self.tolerations)

    def admits(self, node: Node) -> bool:
        return self.selects(node) and not self.barred_by(node)


@lru_cache(maxsize=4096)
def _untolerated(rules: NodeRules, taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple(taint for taint in taints if not any(each.tolerates(taint) for each in rules.tolerations))

"""Shapes that several kinds have in common. Fields that are not declared are never decoded."""

from datetime import UTC, datetime
from functools import lru_cache

from msgspec import Struct

from unseat.base.selectors import Requirement, Selector
from unseat.base.units import parse_quantity
from unseat.base.wellknown import ANNOTATIONS, LONGEST_ANNOTATION, OUR_PREFIX, RELEASE
from unseat.model import NodeTerm, OwnerRef

Quantities = dict[str, str | float] | None


class Wire(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Part of an API object. Defaults are left out when it is encoded, which keeps the keys of caches short."""


class RawOwnerRef(Wire, frozen=True):
    kind: str
    name: str
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[RawOwnerRef, ...] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    def identity(self, kind: str, namespaced: bool = True) -> tuple[str, str, str]:
        """UID, name and namespace. Objects that were typed by hand often have only the name."""
        if not self.name:
            raise ValueError("metadata.name is missing")
        namespace = (self.namespace or "default") if namespaced else ""
        return self.uid or f"{namespace}/{kind}/{self.name}", self.name, namespace

    def owner(self) -> OwnerRef | None:
        """The controller, or else the first owner."""
        return ownership(self.owner_references, self.namespace)[0]

    def used_annotations(self) -> dict[str, str]:
        """Of an unknown one with our prefix, which is likely a typo, only the key is kept."""
        if not self.annotations:
            return {}
        return {
            key: value[: LONGEST_ANNOTATION + 1] if key in ANNOTATIONS else ""
            for key, value in self.annotations.items()
            if key in ANNOTATIONS or (key.startswith(OUR_PREFIX) and key != RELEASE)
        }


@lru_cache(maxsize=4096)
def ownership(refs: tuple[RawOwnerRef, ...] | None, namespace: str) -> tuple[OwnerRef | None, tuple[str, ...]]:
    """The owner, and the kinds of all of them."""
    if not refs:
        return None, ()
    ref = next((ref for ref in refs if ref.controller), refs[0])
    uid = ref.uid or f"{namespace or 'default'}/{ref.kind}/{ref.name}"
    return OwnerRef(ref.kind, ref.name, uid, ref.api_version), tuple(each.kind for each in refs)


class RawCondition(Wire, frozen=True):
    type: str
    status: str
    reason: str = ""
    last_transition_time: str | None = None  # as text, which is quicker to look up


class RawRequirement(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class RawSelector(Wire, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[RawRequirement] | None = None


class RawNodeTerm(Wire, frozen=True):
    match_expressions: list[RawRequirement] | None = None
    match_fields: list[RawRequirement] | None = None

    def term(self, weight: int = 0) -> NodeTerm:
        return NodeTerm(_selector({}, self.match_expressions), _selector({}, self.match_fields), weight)


class RawNodeSelector(Wire, frozen=True):
    node_selector_terms: list[RawNodeTerm] | None = None


def _selector(labels: dict[str, str], expressions: list[RawRequirement] | None) -> Selector:
    return Selector.of(labels, *(Requirement(each.key, each.operator, each.values or ()) for each in expressions or ()))


def selector(raw: RawSelector | None) -> Selector | None:
    return None if raw is None else _selector(raw.match_labels or {}, raw.match_expressions)


def node_terms(raw: RawNodeSelector | None) -> tuple[NodeTerm, ...] | None:
    return None if raw is None else tuple(each.term() for each in raw.node_selector_terms or ())


def amounts(quantities: Quantities) -> dict[str, int]:
    return {name: parse_quantity(name, quantity) for name, quantity in (quantities or {}).items()}


def seconds(moment: datetime | None) -> float | None:
    return None if moment is None else (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

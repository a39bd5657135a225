"""ResourceQuotas, as far as they limit pods."""

from unseat import model
from unseat.base.selectors import Requirement, Selector
from unseat.base.units import parse_quantity
from unseat.decode.common import Meta, Quantities, Wire

_SHORT_FOR_REQUESTS = ("cpu", "memory", "ephemeral-storage", "hugepages-")


class _Scope(Wire, frozen=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class _ScopeSelector(Wire, frozen=True):
    match_expressions: list[_Scope] | None = None


class _Spec(Wire, frozen=True):
    hard: Quantities = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector = _ScopeSelector()


class RawQuota(Wire, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()


def quota(raw: RawQuota) -> model.ResourceQuota:
    hard: dict[str, int] = {}
    for stated, quantity in (raw.spec.hard or {}).items():
        name = f"requests.{stated}" if stated.startswith(_SHORT_FOR_REQUESTS) else stated
        if name in ("pods", "count/pods") or name.startswith(("requests.", "limits.")):
            amount = parse_quantity(name.partition(".")[2], quantity)
            hard[name] = min(amount, hard.get(name, amount))
    scopes = [Requirement(name, "Exists") for name in raw.spec.scopes or ()]
    scopes += (
        Requirement(e.scope_name, e.operator, e.values or ()) for e in raw.spec.scope_selector.match_expressions or ()
    )
    return model.ResourceQuota(*raw.metadata.identity("ResourceQuota"), hard=hard, scopes=Selector.of({}, *scopes))

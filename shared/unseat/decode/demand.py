"""A pod's effective requests, as kube-scheduler adds them up."""

from collections.abc import Callable

from unseat.decode.common import Quantities, amounts
from unseat.decode.pod_shapes import Container, Spec
from unseat.model import Demand, Resources

Amounts = dict[str, int]
_STAND_INS = {"cpu": 100, "memory": 200 * 2**20}


def requested(spec: Spec) -> Demand:
    return _demand(spec, _asked, amounts(spec.resources.requests))


def limits(spec: Spec) -> Resources:
    """Of the resources that a quota can limit this way."""
    total = _total(spec, lambda container: amounts(container.resources.limits)) | amounts(spec.resources.limits)
    return tuple((name, total[name]) for name in ("cpu", "ephemeral-storage", "memory") if name in total)


def held(spec: Spec, statuses: list[tuple[str | None, Quantities, Quantities]], refused: bool) -> Demand:
    """What the node accounts for while a resize is under way.

    `statuses` have the actual and the allocated requests of each container, and under None those of the whole pod.
    """
    granted = {name: _larger(amounts(actual), amounts(allocated)) for name, actual, allocated in statuses}

    def holds(container: Container) -> Amounts:
        if container.name not in granted:
            return _asked(container)
        return granted[container.name] if refused else _larger(_asked(container), granted[container.name])

    pod_level = amounts(spec.resources.requests)
    for name, amount in granted.get(None, {}).items():
        if name in pod_level:
            pod_level[name] = amount if refused else max(amount, pod_level[name])
    return _demand(spec, holds, pod_level)


def is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def _asked(container: Container) -> Amounts:
    return amounts(container.resources.limits) | amounts(container.resources.requests)


def _demand(spec: Spec, of: Callable[[Container], Amounts], pod_level: Amounts) -> Demand:
    overhead = amounts(spec.overhead)
    stated, padded = _total(spec, of) | pod_level, _total(spec, lambda container: _STAND_INS | of(container))
    arriving = _sum(padded, overhead)
    scored = _sum(padded | stated, overhead) if pod_level else arriving
    return Demand(
        tuple(sorted((name, amount) for name, amount in _sum(stated, overhead).items() if amount > 0)),
        scored.get("cpu", 0),
        scored.get("memory", 0),
        (arriving.get("cpu", 0), arriving.get("memory", 0)) if pod_level else None,
    )


def _total(spec: Spec, of: Callable[[Container], Amounts]) -> Amounts:
    steady: Amounts = {}
    start_up: Amounts = {}
    for container in spec.init_containers or ():
        if is_sidecar(container):
            steady = _sum(steady, of(container))
        else:
            start_up = _larger(start_up, _sum(steady, of(container)))
    for container in spec.containers or ():
        steady = _sum(steady, of(container))
    return _larger(steady, start_up)


def _sum(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: first.get(name, 0) + amount for name, amount in second.items()}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: max(first.get(name, 0), amount) for name, amount in second.items()}

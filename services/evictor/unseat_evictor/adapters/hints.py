"""Writes and removes scale-in hints. No request changes a deletion cost that somebody else has set."""

import logging
from collections.abc import AsyncIterator

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.base.wellknown import DELETION_COST, HINT
from unseat.decode import KINDS
from unseat.decode.common import Meta
from unseat.decode.pods import hint_mark
from unseat.kube.api import Api, Forbidden, Refused
from unseat.model import Hint, Pod
from unseat_evictor.adapters.calls import get_again, pod_path
from unseat_evictor.state.effects import HintWritten, WriteHint

_CONFLICTS = 5
_PAGE = 500
_REMOVERS = 8  # at once
log = logging.getLogger(__name__)


class _Item(msgspec.Struct):
    metadata: Meta


class _ListMeta(msgspec.Struct):
    token: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)
    items: list[_Item] = []


async def write_hint(api: Api, effect: WriteHint, cluster: str) -> HintWritten:
    """Carries out the effect WriteHint."""
    try:
        await _set_hint(api, effect.pod, cluster, effect.cost)
    except Unavailable as error:
        log.warning("the scale-in hint of %s stays as it is: %s", effect.pod.path, error)
        affects_all = isinstance(error, Forbidden) or not isinstance(error, Refused)
        return HintWritten(effect.pod.uid, str(error), affects_all)
    return HintWritten(effect.pod.uid)


async def _set_hint(api: Api, pod: Pod, cluster: str, cost: int) -> None:
    """A cost of 0 removes the hint. The patch names the version that it was made from."""
    for _ in range(_CONFLICTS):
        current, version = await get_again(api, pod)
        if current is None or not (changes := _changed_annotations(current, cluster, cost)):
            return
        patch = {"metadata": {"resourceVersion": version, "annotations": changes}}
        reply = await api.call("PATCH", pod_path(pod), patch, seconds=5)
        if reply.code in (200, 404):
            return
        if reply.code != 409:
            break
    raise api.refusal(reply, "patch", "pods")


def _changed_annotations(pod: Pod, cluster: str, cost: int) -> dict[str, str | None]:
    if pod.has_foreign_cost(cluster):
        return {HINT: None} if pod.hinted_by(cluster) and not cost else {}
    if cost:
        return {} if cost == pod.deletion_cost else {HINT: str(Hint(cluster, cost)), DELETION_COST: str(cost)}
    return {HINT: None, DELETION_COST: None} if pod.hinted_by(cluster) else {}


async def _hinted_pods(api: Api, cluster: str) -> AsyncIterator[Pod]:
    """It reads all pods, since the mark is no label. A label can give a pod a new network identity and new metrics."""
    query: dict[str, str | int] = {"limit": _PAGE}
    while True:
        reply = await api.call("GET", KINDS["Pod"].path, query=query)
        if reply.code != 200:
            raise api.refusal(reply, "list", "pods")
        page = msgspec.json.decode(reply.body, type=_Page)
        for item in page.items:
            if (hint := hint_mark(item.metadata.annotations or {})) and hint.cluster == cluster:
                yield Pod(*item.metadata.identity("Pod"))
        if not page.metadata.token:
            return
        query["continue"] = page.metadata.token


async def remove_all_hints(api: Api, cluster: str) -> list[str]:
    """Removes this installation's hints, and returns the pods that had one. One failure does not stop the others."""
    pods = [pod async for pod in _hinted_pods(api, cluster)]
    left, failures = iter(pods), []

    async def remove() -> None:
        for pod in left:
            try:
                await _set_hint(api, pod, cluster, 0)
            except Unavailable as error:
                failures.append(error)

    async with anyio.create_task_group() as tasks:
        for _ in range(_REMOVERS):
            tasks.start_soon(remove)
    if failures:
        raise failures[0]
    return [pod.path for pod in pods]

"""The minimum sizes of node groups, from Cluster Autoscaler's status."""

import logging
import time
from collections.abc import Callable

from unseat.base.errors import Unavailable
from unseat.decode import Malformed, autoscaler
from unseat.decode.autoscaler import STATUS_NAME, USUAL_NAMESPACE, Status
from unseat.kube.api import Api
from unseat.model import NodeGroup
from unseat.policy.rules import Policy
from unseat_watcher.changes import Mirror
from unseat_watcher.polling import Polling

POLL_SECONDS = 15  # the autoscaler writes it every 10 s


class _Unknown(Exception):
    """The API server has answered, and there is no status to go by."""

    def __init__(self, cause: object, is_usual: bool = False) -> None:
        super().__init__(autoscaler.unknown_minimums(cause))
        self.is_usual = is_usual  # many clusters have another autoscaler, or none


async def _fetch(api: Api, namespace: str | None) -> Status:
    """Raises _Unknown, or Unavailable if the API server fails."""
    place = namespace or USUAL_NAMESPACE
    reply, name = (
        await api.call("GET", f"/api/v1/namespaces/{place}/configmaps/{STATUS_NAME}"),
        f"{place}/{STATUS_NAME}",
    )
    if reply.code == 404:
        hint = "if it runs in another namespace, set --cluster-autoscaler-namespace"
        raise _Unknown(f"there is no ConfigMap {name}; {hint}", is_usual=not namespace)
    if reply.code == 403:
        raise _Unknown(f"grant get on the ConfigMap {name}")
    if reply.code != 200:
        raise api.refusal(reply, "get", f"the ConfigMap {name}")
    try:
        return autoscaler.status(reply.body)
    except Malformed as error:
        raise _Unknown(error) from error


def _fresh_groups(status: Status) -> list[NodeGroup]:
    if cause := status.out_of_date(time.time()):
        raise _Unknown(cause)
    return status.groups


async def read_once(api: Api, namespace: str | None, warn: Callable[[str], None]) -> list[NodeGroup]:
    try:
        return _fresh_groups(await _fetch(api, namespace))
    except _Unknown as unknown:
        if not unknown.is_usual:
            warn(str(unknown))
    except Unavailable as error:
        warn(autoscaler.unknown_minimums(error))
    return []


class NodeGroupPoller(Polling):
    """Keeps the groups in the mirror while the status is fresh and readable, and the policy empties or drains nodes."""

    def __init__(self, api: Api, mirror: Mirror, policy: Callable[[], Policy | None], namespace: str | None) -> None:
        super().__init__(api, mirror, policy)
        self._namespace = namespace
        self._last: Status | None = None

    def _pause(self, took: float) -> float:
        return POLL_SECONDS

    async def poll(self) -> None:
        policy, groups = self._policy(), []
        try:
            if policy and (policy.drain or any(rule.empties_nodes for rule in policy.rules)):
                groups = _fresh_groups(await self._latest())
            self._log_once(STATUS_NAME, [])
        except _Unknown as unknown:
            self._last = None
            self._log_once(STATUS_NAME, [str(unknown)], logging.INFO if unknown.is_usual else logging.WARNING)
        self._mirror.replace("NodeGroup", groups)

    async def _latest(self) -> Status:
        """A failing API server says nothing about the autoscaler, so the last status counts while it is fresh."""
        try:
            self._last = await _fetch(self._api, self._namespace)
        except Unavailable as error:
            if not self._last or self._last.out_of_date(time.time()):
                raise _Unknown(error) from error
        return self._last

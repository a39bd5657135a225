"""OpenCost's prices of nodes, from the policy's Prometheus."""

import logging
import time
from collections.abc import Callable, Container, Iterable

from unseat.base.errors import Unavailable
from unseat.decode.usage import PRICE_METRIC, prometheus_prices
from unseat.kube.api import Api
from unseat.model import AnyObject, Node, NodePrice
from unseat.policy.document import Prometheus
from unseat.policy.rules import Policy
from unseat_watcher import prometheus
from unseat_watcher.changes import Mirror
from unseat_watcher.polling import Polling, first_of

POLL_SECONDS = 30  # prices hardly change, but a new node has only an estimate until the next poll
KEEP_SECONDS = 6 * 3600  # an old price is better than an estimate, and switching between them would move pods


def _server(policy: Policy | None) -> Prometheus | None:
    providers = policy.document.metrics_providers if policy else ()
    return next((each.prometheus for each in providers if each.source == "Prometheus"), None)


async def _ask(api: Api, server: Prometheus, nodes: Container[str], warn: Callable[[str], None]) -> list[NodePrice]:
    """A failure gives a warning, and no prices."""
    problems: list[str] = []
    try:
        prices = prometheus_prices(await prometheus.ask(api, server, PRICE_METRIC), problems.append)
    except (Unavailable, ValueError) as error:
        warn(f"no prices from OpenCost: {error}")
        return []
    known = [price for price in prices if price.name in nodes]
    if prices and not known:  # a few are usual, since a series outlives its node
        problems.append("no series has the name of one of this cluster's nodes in its label `node`")
    if problems:
        warn(f"OpenCost's {PRICE_METRIC}: {first_of(problems)}")
    return known


async def read_once(
    api: Api, policy: Policy, objects: Iterable[AnyObject], warn: Callable[[str], None]
) -> list[NodePrice]:
    server = _server(policy)
    return await _ask(api, server, {item.name for item in objects if type(item) is Node}, warn) if server else []


class PricePoller(Polling):
    """Keeps the mirror's prices up to date. One that is no longer reported stays for KEEP_SECONDS."""

    def __init__(self, api: Api, mirror: Mirror, policy: Callable[[], Policy | None]) -> None:
        super().__init__(api, mirror, policy)
        self._seen: dict[str, float] = {}  # when each node's price was last reported

    def _pause(self, took: float) -> float:
        return POLL_SECONDS

    async def poll(self) -> None:
        if server := _server(self._policy()):
            await self._refresh(server)
        now = time.time()
        self._seen = {name: seen for name, seen in self._seen.items() if server and now - seen < KEEP_SECONDS}
        self._mirror.remove("NodePrice", *sorted(self._mirror.tables["NodePrice"].keys() - self._seen.keys()))

    async def _refresh(self, server: Prometheus) -> None:
        warnings: list[str] = []
        prices = await _ask(self._api, server, self._mirror.tables["Node"], warnings.append)
        for price in prices:
            self._seen[price.name] = time.time()
            self._mirror.put("NodePrice", price)
        if prices or warnings:
            self._log_once(PRICE_METRIC, warnings)
        else:  # usual where Prometheus is there for real usage alone
            level = logging.WARNING if self._seen else logging.INFO
            self._log_once(PRICE_METRIC, [f"no prices from OpenCost: Prometheus has no {PRICE_METRIC}"], level)

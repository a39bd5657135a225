"""OpenCost's prices, from a real Prometheus."""

import time

import pytest
import urllib3

from tests.support import build
from tests.support.tools import start_prometheus
from unseat.model import Node
from unseat_lab.processes import Processes, free_port, wait_for
from unseat_watcher import prices
from unseat_watcher.changes import Mirror

METRIC = "node_total_hourly_cost"
SERIES = [
    ("0.1 + 0.2", {"node": "plain"}),
    ("0.3", {"node": "plain", "pod": "second-replica"}),
    ("0.00001", {"node": "plain", "exported_node": "renamed"}),
    *((price, {"node": "twice", "pod": price}) for price in ("1", "2", "NaN")),
    *((price, {"node": name}) for name, price in {"negative": "-1", "nan": "NaN", "inf": "Inf", "free": "0"}.items()),
    ("5", {"node": "gone"}),
    ("5", {"instance": "plain"}),
]
NODES = [Node(name, name) for name in ("plain", "renamed", "twice", "negative", "nan", "inf", "free", "new")]
pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def url():
    rules = [{"record": METRIC, "expr": f"vector({price})", "labels": labels} for price, labels in SERIES]
    with Processes() as processes:
        url = start_prometheus(processes, *rules)
        query = f"{url}/api/v1/query?query={METRIC}"
        wait_for("the series", lambda: len(urllib3.request("GET", query).json()["data"]["result"]) == len(SERIES))
        yield url


def asking(url):
    return build.policy({build.TAINTS: {}}, metricsProviders=[{"source": "Prometheus", "prometheus": {"url": url}}])


async def test_a_bad_series_costs_only_itself(url):
    warnings = []
    found = await prices.read_once(None, asking(url), NODES, warnings.append)
    assert {each.name: each.per_hour for each in found} == {"plain": 0.3, "renamed": 0.00001, "twice": 2}
    cause = "'twice' has series with different prices, of which the highest counts (and 6 more)"
    assert warnings == [f"OpenCost's {METRIC}: {cause}"]


async def test_only_changes_are_published_and_prices_outlast_a_failure(url, caplog, monkeypatch):
    mirror, policy = Mirror(NODES[:1]), asking(url)
    poller, told = prices.PricePoller(None, mirror, lambda: policy), []
    mirror.listener = told.append

    async def changes():
        await poller.poll()
        found = [(what, item.name) for what, item in told if not isinstance(item, Node)]
        told.clear()
        return found

    assert await changes() == [("added", "plain")]
    assert await changes() == []
    mirror.put("Node", NODES[1])
    assert await changes() == [("added", "renamed")]

    policy = asking(f"http://127.0.0.1:{free_port()}")
    assert await changes() == await changes() == []
    assert caplog.text.count("no prices from OpenCost: Prometheus at") == 1
    mirror.remove("Node", "renamed")
    assert await changes() == [("removed", "renamed")]
    later = time.time() + prices.KEEP_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert await changes() == [("removed", "plain")]

    policy = asking(url)
    assert await changes() == [("added", "plain")]
    policy = build.policy({build.TAINTS: {}})
    assert await changes() == [("removed", "plain")]


async def test_a_metric_that_is_gone_takes_no_price_away(url, caplog, monkeypatch):
    mirror = Mirror(NODES[:1])
    poller = prices.PricePoller(None, mirror, lambda: asking(url))
    await poller.poll()
    monkeypatch.setattr(prices, "PRICE_METRIC", "absent")
    await poller.poll()
    assert mirror.tables["NodePrice"]["plain"].per_hour == 0.3
    assert "no prices from OpenCost: Prometheus has no absent" in caplog.text


async def test_another_clusters_prices_are_pointed_out(url, monkeypatch):
    monkeypatch.setattr(prices, "PRICE_METRIC", f'{METRIC}{{node="gone"}}')
    warnings = []
    assert await prices.read_once(None, asking(url), NODES, warnings.append) == []
    assert "no series has the name of one of this cluster's nodes" in warnings[0]

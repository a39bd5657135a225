"""Real usage, from a real Prometheus and from a stand-in for metrics-server."""

import base64
import json
import time

import anyio
import pytest
import urllib3
from prometheus_client import REGISTRY

from tests.live.proxy import status
from tests.support import build
from tests.support.tools import start_prometheus
from unseat.base.units import format_time
from unseat.kube.api import connect
from unseat.model import Node
from unseat_lab import manifests
from unseat_lab.processes import free_port, wait_for
from unseat_watcher import prometheus, usage
from unseat_watcher.changes import Mirror

SHARES = {"a1": 0.29, "a2": 1.5, "10.0.0.3:9100": 0.5}
QUERY = " or ".join(f'label_replace(vector({share}), "instance", "{node}", "", "")' for node, share in SHARES.items())


def low(resource, **source):
    limits = {"thresholds": {resource: 20}, "targetThresholds": {resource: 70}}
    return {"LowNodeUtilization": limits | {"metricsUtilization": source}}


def asking(query, **server):
    plugins = low("MetricResource", source="Prometheus", prometheus={"query": query})
    return build.policy(plugins, metricsProviders=[{"source": "Prometheus", "prometheus": server}])


@pytest.fixture
def prometheus_url(processes):
    return start_prometheus(processes)


def test_prometheus_is_asked_with_the_right_token(site, proxy, prometheus_url, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{site.plane.token}\n")
    monkeypatch.setattr(prometheus, "SERVICE_ACCOUNT", tmp_path)
    data = {"prometheusAuthToken": base64.b64encode(b"s3cret\n").decode()}
    site.create(manifests.manifest("v1", "Secret", "token", data=data), manifests.manifest("v1", "Secret", "empty"))
    tokens = []

    def secret(name):
        return {"secretReference": {"namespace": site.name, "name": name}}

    def in_front(request):
        tokens.append(request.headers["Authorization"])
        if request.path.startswith("/moved/"):
            return request.answer(307, b"", Location="/api/v1/query")
        if request.path.startswith("/echo/"):
            return request.answer(401, json.dumps({"error": f"bad {tokens[-1]}"}).encode())
        headers = {"Content-Type": request.headers["Content-Type"]}
        answer = urllib3.request("POST", prometheus_url + request.path, body=request.body, headers=headers)
        return request.answer(answer.status, answer.data)

    def poll(query=QUERY, **server):
        async def once():
            async with connect(str(site.plane.kubeconfig)) as api:
                nodes = [Node(name, name) for name in ("a1", "a2")]
                return await usage.poll_once(api, asking(query, **server), nodes, warnings.append)

        warnings = []
        return anyio.run(once), "\n".join(warnings)

    [sample], warning = poll(url=f"{prometheus_url}/")
    assert (sample.name, sample.source, sample.used) == ("a1", QUERY, {"MetricResource": 29})
    assert sample.time == pytest.approx(time.time(), abs=60)
    assert "the value for 'a2' is not between 0 and 1 (and 1 more)" in warning
    assert "parse error" in poll("sum(", url=prometheus_url)[1]
    assert "must give an instant vector, not a 'scalar'" in poll("0.5", url=prometheus_url)[1]
    assert "has no samples" in poll("absent_metric", url=prometheus_url)[1]

    proxy.fault = in_front
    assert poll(url=proxy.url)[0] and poll(url=proxy.url, authToken=secret("token"))[0]
    assert "(307 " in poll(url=f"{proxy.url}/moved", authToken=secret("token"))[1]
    assert "(401 bad Bearer <token>)" in poll(url=f"{proxy.url}/echo", authToken=secret("token"))[1]
    assert "no token under the key prometheusAuthToken" in poll(url=proxy.url, authToken=secret("empty"))[1]
    assert "refused to get the Secret" in poll(url=proxy.url, authToken=secret("missing"))[1]
    assert tokens == [None, *["Bearer s3cret"] * 3]
    warning = poll(url=f"http://user:hunter2@127.0.0.1:{free_port()}")[1]
    assert "Prometheus at http://127.0.0.1" in warning and "hunter2" not in warning

    # The API server stands in for a Prometheus behind TLS: it answers 403 to strangers, and 404 to this token.
    assert "certificate" in poll(url=site.plane.url)[1]
    (tmp_path / "ca.crt").write_bytes(site.plane.authority.read_bytes())
    prometheus._trust.cache_clear()
    assert "(404 " in poll(url=site.plane.url)[1]
    (tmp_path / "token").unlink()
    assert "(403 " in poll(url=site.plane.url)[1]


@pytest.mark.anyio
async def test_an_answer_that_fits_no_node_counts_as_a_failure(prometheus_url, caplog):
    mirror = Mirror([Node("a1", "a1")])

    async def failures_of(query):
        def count():
            return REGISTRY.get_sample_value("unseat_usage_failures_total", {"source": "Prometheus"}) or 0

        before = count()
        await usage.Poller(None, mirror, lambda: asking(query, url=prometheus_url)).poll()
        return count() - before

    def series(instance, share=0.5):
        return f'label_replace(vector({share}), "instance", "{instance}", "", "")'

    assert await failures_of(QUERY) == 0
    for query in (series("a1:9100"), series("10.0.0.3:9100"), series("a1", 50), "vector(0.5)", "absent_metric"):
        assert await failures_of(query) == 1
    assert "'a1:9100'; `instance` must be a node's name, so drop the port" in caplog.text
    assert not mirror.tables["Sample"]


def metrics_api(cpu_by_node, pods=()):
    def fault(request):
        if not request.path.startswith("/apis/metrics.k8s.io/v1beta1/"):
            return False
        if request.path.endswith("/nodes"):
            items = [{"metadata": {"name": name}, "usage": {"cpu": cpu, "memory": "1Ki"}} for name, cpu in cpu_by_node]
        else:
            used = [{"name": "app", "usage": {"cpu": "250m", "memory": "512"}}]
            items = [{"metadata": pod["metadata"] | {"uid": ""}, "containers": used} for pod in pods]
        items = [each | {"timestamp": format_time(time.time()), "window": "15s"} for each in items]
        return request.answer(200, json.dumps({"metadata": {}, "items": items}).encode())

    return fault


def test_usage_reaches_the_planner_and_its_absence_stops_nothing_else(site, nats, proxy):
    site.nodes("a1")
    site.deploy("web", 2)
    site.nodes("a2")
    plugins = low("cpu", source="KubernetesMetrics")
    proxy.fault = metrics_api([("a1", "3"), ("a2", "100m")], site.kubelet.ready("web"))
    providers = [{"source": "KubernetesMetrics"}]
    fleet = site.start(plugins, nats, ["watcher", "planner"], kubeconfig=proxy.kubeconfig, metricsProviders=providers)

    def findings():
        return [finding for plan in site.tap(nats, "log", type="Plan") for finding in plan["findings"]]

    assert {each["node"] for each in wait_for("a finding", findings)} == {"a1"}

    proxy.fault = lambda request: False  # the real API server has no metrics API
    stopped = fleet.running.pop("watcher")
    stopped.terminate()
    stopped.wait()
    fleet.start("watcher")
    fleet.wait_until_ready()
    assert 'unseat_usage_failures_total{source="KubernetesMetrics"} 1.0' in fleet.get("watcher", "/metrics")[1]
    assert {each["object"]["kind"] for each in site.tap(nats, "log", what="removed")} == {"Sample"}


@pytest.mark.anyio
async def test_the_poller_tells_only_news_and_logs_a_failure_once(proxy, caplog):
    mirror = Mirror(Node(name, name, allocatable={"cpu": 4000}) for name in ("a1", "a2"))
    policy = build.policy(low("cpu", metricsServer=True), metricsCollector={"enabled": True})

    async def changes(fault):
        told, proxy.fault = [], fault
        mirror.listener = told.append
        await poller.poll()
        return [(what, sample.name, sample.used["cpu"]) for what, sample in told]

    def broken(request):
        return request.answer(503, status(503, "no endpoints"))

    async with connect(str(proxy.kubeconfig)) as api:
        poller = usage.Poller(api, mirror, lambda: policy)
        assert await changes(metrics_api([("a1", "1"), ("a2", "2")])) == [("added", "a1", 1000), ("added", "a2", 2000)]
        assert await changes(metrics_api([("a1", "1010m"), ("a2", "3")])) == [("changed", "a2", 3000)]
        assert await changes(broken) == await changes(broken) == []
        assert caplog.text.count("503 no endpoints") == 1
        assert await changes(metrics_api([("a1", "1"), ("a2", "lots")])) == [("removed", "a2", 3000)]
        policy = None
        assert await changes(broken) == [("removed", "a1", 1000)]

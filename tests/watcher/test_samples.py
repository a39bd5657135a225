"""What becomes a sample, and which samples are worth an event."""

import json

import pytest
import yaml
from msgspec.structs import replace

from unseat.decode.usage import prometheus_samples
from unseat.model import Node, Sample
from unseat_cli.readers.dump import read_dump
from unseat_watcher.usage import is_news

NOON, MI = "2026-01-01T12:00:00Z", 2**20


def vector(*series):
    result = [{"metric": {"instance": node} if node else {}, "value": [1.5, value]} for node, value in series]
    return json.dumps({"status": "success", "data": {"resultType": "vector", "result": result}}).encode()


@pytest.mark.parametrize(("value", "percent"), [("0", 0), ("0.29", 29), ("0.999", 99), ("1", 100), ("5e-07", 0)])
def test_a_share_becomes_whole_percent(value, percent):
    [sample] = prometheus_samples("load", vector(("a1", value)), pytest.fail)
    assert (sample.key, sample.time, sample.used) == ("a1 load", 1.5, {"MetricResource": percent})


@pytest.mark.parametrize(
    ("series", "warning"),
    [
        *(([("a2", value)], "'a2' is not between 0 and 1") for value in ("NaN", "+Inf", "-0.1", "1.01", "")),
        ([("a2", "0.1"), ("a2", "0.2")], "'a2' has 2 series"),
        ([(None, "0.1")], "no label `instance`"),
    ],
)
def test_a_bad_series_costs_only_its_own_node(series, warning):
    warnings = []
    samples = prometheus_samples("load", vector(("a1", "0.5"), *series), warnings.append)
    assert [sample.name for sample in samples] == ["a1"]
    assert warning in warnings[0]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_dump_carries_usage(tmp_path, dump):
    def pod(name, created="2026-01-01T00:00:00Z"):
        meta = {"name": name, "namespace": "shop", "uid": f"uid-{name}", "creationTimestamp": created}
        return {"kind": "Pod", "metadata": meta, "spec": {"nodeName": "a1"}}

    def metrics(name, **parts):
        return {"metadata": {"name": name, "namespace": "shop"}, "timestamp": NOON, **parts}

    containers = [{"usage": {"cpu": "1500000n", "memory": "1024Ki"}}, {"usage": {"cpu": "0", "memory": "2Mi"}}]
    nodes = [metrics("a1", usage={"cpu": "2", "memory": "1Gi"}), metrics("a2", usage={"cpu": "-1", "memory": "1"})]
    items = [
        {"kind": "PodMetricsList", "items": [metrics(name, containers=containers) for name in ("web", "db", "gone")]},
        *({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", **each} for each in nodes),
        *(pod("web"), pod("db", created="2026-01-01T12:00:01Z"), pod("unmeasured")),
    ]
    (tmp_path / "dump").write_text(dump({"kind": "List", "items": items}))
    skipped = []

    [sample] = [
        each
        for each in read_dump([str(tmp_path / "dump")], skipped.append, skipped.append).objects
        if isinstance(each, Sample)
    ]

    assert (sample.key, sample.time) == ("a1 KubernetesMetrics", 1767268800)
    assert (sample.used, sample.pods) == ({"cpu": 2000, "memory": 1024 * MI}, {"uid-web": (2, 3 * MI)})
    assert len(skipped) == 1 and "a2: usage must give cpu and memory, and neither may be negative" in skipped[0]


@pytest.mark.parametrize(
    ("change", "news"),
    [
        ({"time": 15, "used": {"cpu": 1039, "memory": 501}, "pods": {"web": (139, 49)}}, False),
        ({"time": 60}, True),
        ({"used": {"cpu": 1040, "memory": 500}}, True),
        ({"used": {"cpu": 1000, "memory": 490}}, True),
        ({"pods": {"web": (60, 50)}}, True),
        ({"pods": {}}, True),
    ],
)
def test_jitter_is_no_news(change, news):
    old = Sample("a1", "a1", used={"cpu": 1000, "memory": 500}, pods={"web": (100, 50)})
    assert is_news(old, replace(old, **change), Node("a1", "a1", allocatable={"cpu": 4000, "memory": 1000})) == news

"""The evictor's metrics that alerts and panels rest on."""

import time

import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY

from unseat.protocol.messages import Decision, WatcherHeartbeat
from unseat.protocol.status import ClusterCost, EvictorStatus, HintStatus, Savings
from unseat_evictor.adapters import metrics
from unseat_evictor.adapters.status import StatusPublisher

SURGE = Decision(100, "evict", "shop/web-1", "u1", "n1", "Deployment/web", "main", "PodLifeTime", "", "", surged=True)
sample = REGISTRY.get_sample_value


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"verdict": "wait", "reason": "surging"}, None),
        ({"verdict": "evict"}, None),
        ({"verdict": "moved"}, "moved"),
        ({"verdict": "moved", "surged": False}, None),
        ({"verdict": "futile", "reason": "timeout"}, "futile"),
        ({"verdict": "withdrawn", "reason": "surge-undone"}, "undone"),
    ],
)
def test_a_surge_counts_once_by_how_it_ended(changes, outcome):
    def counts():
        return {each: sample("unseat_surges_total", {"outcome": each}) for each in ("moved", "futile", "undone")}

    before = counts()
    metrics.count(replace(SURGE, **changes))
    assert counts() == {each: count + (each == outcome) for each, count in before.items()}


def test_the_watchers_silence_counts_from_its_last_heartbeat_in_touch(monkeypatch):
    publisher, now = StatusPublisher(), 1000
    monkeypatch.setattr(time, "monotonic", lambda: now)
    metrics.observe(EvictorStatus(0, "", ""))  # as after a long time as a standby

    publisher.update(EvictorStatus(time.time(), "", "", released=2, oldest_release=30), None)
    assert [sample("unseat_released_pods"), sample("unseat_oldest_release_seconds")] == [2, 30]
    ages = []
    for in_touch in (False, False, True, False):
        now += 2
        publisher.measure_lag(WatcherHeartbeat("epoch", 0, in_touch))
        ages.append(sample("unseat_watcher_heartbeat_age_seconds"))
    assert ages == [2, 4, 0, 2]


def test_pods_that_scale_ins_took_add_up_over_terms():
    before = sample("unseat_scaled_in_pods_total")
    for taken in (0, 2, 5, 0, 1):
        metrics.observe(EvictorStatus(time.time(), "", "", next_node_count=4, hints=HintStatus(9, 3, taken)))
    assert sample("unseat_scaled_in_pods_total") - before == 6
    assert [sample(f"unseat_{name}") for name in ("next_nodes", "hinted_pods", "waiting_hints")] == [4, 9, 3]


def test_a_replica_counts_the_saving_only_while_it_leads_and_sees_the_cluster(monkeypatch):
    savings = Savings("EUR", 3, 9, 2, 0, 1, freed=2, per_hour=3600, saved=1e6, estimated=True)
    status = EvictorStatus(0, "", "", cost=ClusterCost(4, 7.5, "EUR", False), savings=savings)
    before = sample("unseat_saved_total", {"estimated": "true"})
    for now, halted in ((100, None), (105, None), (500, None), (502, "cut off"), (507, None)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        metrics.observe(replace(status, time=now, halted=halted, learned_minimums={"pool=a": 3}))
    assert sample("unseat_saved_total", {"estimated": "true"}) - before == pytest.approx(5 + 2)
    assert sample("unseat_cluster_cost_per_hour", {"currency": "EUR", "estimated": "false"}) == 7.5
    assert sample("unseat_saving_per_hour", {"currency": "EUR", "estimated": "true"}) == 3600
    assert (sample("unseat_freed_nodes"), sample("unseat_emptied_nodes", {"state": "waiting"})) == (2, 1)
    assert sample("unseat_learned_minimum_nodes", {"pool": "pool=a"}) == 3

"""Metrics, Events, `status`, and the choice of a Lease to pause."""

import time

import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY, generate_latest

from unseat.base.errors import InputError
from unseat.model import OwnerRef, Pod
from unseat.protocol.messages import Cause, Decision, Move, Trigger, WatcherHeartbeat
from unseat.protocol.status import EvictorStatus, PlannerStatus
from unseat_cli.commands import status
from unseat_cli.commands.pause import choose
from unseat_cli.readers.leases import SeenLease
from unseat_evictor.adapters import metrics
from unseat_evictor.adapters.events import events_for
from unseat_evictor.state.records import Backoff

EVICTION = Decision(
    100, "evict", "shop/web-1", "u1", "n1", "Deployment/web", "main", "Taints", "cordon", "n1 is cordoned"
)
PLANNERS = (PlannerStatus("p1", 0.75, 3, "abc", 0.5), PlannerStatus("p2", 0.25, 1, "old", 1.0))
STATUS = EvictorStatus(1000, "e1", "abc", paused=True, lag=0.004, planners=PLANNERS, waiting={"pdb": 1, "paused": 2})
sample = REGISTRY.get_sample_value


def evicted(node):
    family = next(each for each in REGISTRY.collect() if each.name == "descheduler_pods_evicted")
    return {each.labels["result"]: each.value for each in family.samples if each.labels["node"] == node}


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ({}, "success"),
        ({"verdict": "wait", "reason": "background"}, "background"),
        ({"verdict": "wait", "reason": "denied"}, "error"),
        *(
            (
                {"verdict": "wait", "reason": "limit", "limit": f"maxNoOfPodsToEvict{limit}"},
                f"maximum number of evicted pods per {per} reached",
            )
            for limit, per in (("Total", "a descheduling cycle"), ("PerNode", "node"), ("PerNamespace", "namespace"))
        ),
        ({"verdict": "wait", "reason": "pdb"}, None),
        ({"verdict": "futile", "reason": "denied"}, None),
        ({"dry_run": True}, None),
    ],
)
def test_upstreams_results(request, changes, result):
    metrics.count(replace(EVICTION, node=request.node.name, **changes))
    assert evicted(request.node.name) == ({result: 1} if result else {})


def test_both_of_upstreams_names_and_the_reaction_time():
    before = sample("unseat_reaction_seconds_sum")
    metrics.count(replace(EVICTION, node="named", trigger=Trigger("cordoned", 97.5)))
    labels = '{namespace="shop",node="named",profile="main",result="success",strategy="Taints"} 1.0'
    lines = generate_latest().decode().splitlines()
    assert {f"descheduler_pods_evicted_total{labels}", f"descheduler_pods_evicted{labels}"} <= set(lines)
    assert sample("unseat_reaction_seconds_sum") - before == pytest.approx(2.5)


def test_the_series_of_workloads_that_have_gone_make_way():
    for number in range(metrics.MOST_SERIES + 1):
        for name in ("steady", number):
            metrics.count(replace(EVICTION, verdict="moved", workload=f"Job/{name}"))
    [family] = (each for each in REGISTRY.collect() if each.name == "unseat_outcomes")
    counts = {each.labels["workload"]: each.value for each in family.samples}
    assert (len(counts), counts["Job/steady"]) == (metrics.MOST_SERIES, metrics.MOST_SERIES + 1)
    assert "Job/0" not in counts


def test_an_evictor_that_no_longer_leads_falls_silent():
    metrics.observe(replace(STATUS, time=time.time(), moves=2, brakes=("brake-stalled",)))
    assert [sample(f"unseat_{name}") for name in ("paused", "planners", "open_moves")] == [1, 2, 2]
    assert [sample("unseat_brake", {"brake": name}) for name in ("stalled", "cordons")] == [1, 0]
    assert sample("unseat_waiting_intents", {"reason": "paused"}) == 2
    metrics.observe(replace(STATUS, moves=2, brakes=("brake-stalled",)))
    assert [sample(f"unseat_{name}") for name in ("paused", "planners", "open_moves")] == [None, None, 0]
    assert sample("unseat_brake", {"brake": "stalled"}) == 0


def test_events():
    owned = replace(EVICTION, owner=OwnerRef("Deployment", "web", "u0", "apps/v1"))
    assert [(each["regarding"]["kind"], each["type"], each["note"]) for each in events_for(owned)] == [
        ("Pod", "Normal", "Evicted from n1: n1 is cordoned"),
        ("Deployment", "Normal", "Evicted pod web-1 from n1: n1 is cordoned"),
    ]
    [failure] = events_for(replace(owned, verdict="wait", reason="denied", detail="\x1b" + "節" * 1000))
    assert (failure["type"], failure["reason"]) == ("Warning", "EvictionFailed")
    assert failure["note"].isprintable() and 1020 < len(failure["note"].encode()) <= 1024
    assert list(events_for(replace(owned, reason="background"))) == []


def test_status():
    cause = Cause("main", "Spread", "shop/web")
    move = Move(Pod("u1", "web-1", "shop", node="n1"), "Deployment/web", cause, "spread", "", 940, "evicted", "n2")
    backoff = Backoff(cause, 900, 300, 1200, "it came back")
    watcher = WatcherHeartbeat("e0", 1, True)
    report = status.Report(1001, True, watcher=watcher, evictors=[STATUS], moves=[move], backoffs=[backoff])
    assert list(status.sections(report)) == [
        "1 pod moving, 3 waiting, 0 spared on cordoned nodes.",
        "Watcher: publishing epoch e0, in touch with the API server\nEvictor: e1, PAUSED; policy abc, lag 4 ms",
        "PLANNER  SHARE  PLANS  POLICY         HEARD\n"
        "p1       75%    3      abc            0.5s ago\n"
        "p2       25%    1      old (differs)  1.0s ago",
        "WAITING FOR  PODS\npaused       2\npdb          1",
        "MOVING      FROM  TO  STRATEGY  STATE    AGE\nshop/web-1  n1    n2  Spread    evicted  1m1s",
        "BACKING OFF  SCOPE     UNTIL                 WHY\nSpread       shop/web  1970-01-01T00:20:00Z  it came back",
    ]


def test_a_stale_status_is_not_passed_off_as_current():
    report = status.Report(1120, True, evictors=[STATUS])
    assert list(status.sections(report)) == [
        "Watcher: none is heard, so nothing is evicted\n"
        "Evictor: e1 has stopped or is cut off; its record is stale, 2m old\n"
        "Planners: none is heard",
        "No move is open.",
    ]
    assert (status.as_json(report)["evictors"][0]["stale"], status.as_json(report)["planners"]) == (True, [])


def test_which_lease_is_paused():
    left, running, other = (SeenLease(space, "x", holder) for space, holder in (("a", None), "be", "cf"))
    assert choose([left, running], None, None) == running
    assert choose([left, running, other], "c", None) == other
    assert choose([left], None, None) == left
    assert choose([left], "b", None) is None
    for namespace, name in (("a", None), ("d", None), ("b", "y")):
        with pytest.raises(InputError, match="the running evictor's Lease is b/x"):
            choose([left, running], namespace, name)
    with pytest.raises(InputError, match="choose among the Leases b/x, c/x"):
        choose([left, running, other], None, None)

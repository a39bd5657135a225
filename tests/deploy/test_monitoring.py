import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.deploy.alerts import RULES, case, check, promtool
from tests.deploy.chart import CHART

ALERTS = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
# In a process of its own, since the registry is global.
FAMILIES = """
import json, time
from prometheus_client import REGISTRY
import unseat_cli.commands.services.reloading, unseat_evictor.adapters.metrics
import unseat_planner.service, unseat_watcher.service
from unseat.protocol.status import EvictorStatus
unseat_evictor.adapters.metrics.observe(EvictorStatus(time.time(), "evictor", "policy"))
print(json.dumps([(family.name, family.type, len(family.samples)) for family in REGISTRY.collect()]))
"""
MISSED, HIT = (f'unseat_steered_landings_total{{on_target="{value}"}}' for value in ("false", "true"))


def answers(fast, slow):
    """The webhook's histogram, with so many answers a minute."""
    buckets = {"0.005": fast, "0.1": fast, "0.5": fast + slow, "+Inf": fast + slow}
    return {f'unseat_webhook_seconds_bucket{{le="{bound}"}}': f"0+{count}x70" for bound, count in buckets.items()}


# For each alert: series on which it fires by minute 70, and series on which it must not. A value lasts a minute.
CASES = {
    "UnseatPolicyInvalid": ({"unseat_policy_valid": "1x60 0x10"}, {"unseat_policy_valid": "0x60 1x10"}),
    "UnseatEvictorAbsent": (
        {"unseat_policy_valid": "1x50 stale", "unseat_planners": "1x50 stale"},
        {"unseat_policy_valid": "1x70", "unseat_planners": "1x67 stale"},
    ),
    "UnseatWatcherSilent": (
        {"unseat_watcher_heartbeat_age_seconds": "1x62 60+60x7"},
        {"unseat_watcher_heartbeat_age_seconds": "1x65 60 120 1x2"},
    ),
    "UnseatPlannerAbsent": ({"unseat_planners": "2x60 0x10"}, {"unseat_planners": "2x67 0x3"}),
    "UnseatLagging": ({"unseat_lag_seconds": "0x60 31x10"}, {"unseat_lag_seconds": "29x70"}),
    "UnseatBrakeOn": ({"unseat_brake": "0x50 1x20"}, {"unseat_brake": "0x60 1x10"}),
    "UnseatEvictionsForbidden": (
        {'unseat_waiting_intents{reason="forbidden"}': "1x70"},
        {'unseat_waiting_intents{reason="pdb"}': "1x70"},
    ),
    "UnseatMovesFutile": (
        {'unseat_moves_total{outcome="futile"}': "0x60 10x10"},
        {'unseat_moves_total{outcome="futile"}': "50x60 59x10", 'unseat_moves_total{outcome="moved"}': "0+9x70"},
    ),
    "UnseatUsageUnavailable": (
        {"unseat_usage_failures_total": "0+4x70"},
        {"unseat_usage_failures_total": "0x67 1x3"},
    ),
    "UnseatPlanDrift": ({"unseat_plan_drift_total": "0x30 1x40"}, {"unseat_plan_drift_total": "0x70"}),
    "UnseatGateStuck": ({"unseat_oldest_gate_seconds": "0x66 60+60x3"}, {"unseat_oldest_gate_seconds": "2x70"}),
    "UnseatPodStaysReleased": (
        {"unseat_oldest_release_seconds": "0x55 60+60x14"},
        {"unseat_oldest_release_seconds": "0x58 60+60x10 0"},
    ),
    "UnseatSteeringFailed": ({"unseat_steering_failed": "0x50 1x20"}, {"unseat_steering_failed": "0x60 1x10"}),
    "UnseatSteeringOffTarget": ({MISSED: "0x60 6x10", HIT: "0x60 9x10"}, {MISSED: "0x60 6x10", HIT: "0+1x70"}),
    "UnseatWebhookSlow": (answers(fast=90, slow=10), answers(fast=999, slow=1)),
}


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    names = [rule["alert"] for rule in ALERTS]
    promtool("check", "rules", RULES)
    check(
        tmp_path, [case(f"{name}: {fires}", CASES[name][1 - fires], name, fires) for name in names for fires in (1, 0)]
    )


def test_an_outage_of_every_pod_alerts_until_it_ends_or_the_pods_are_removed(tmp_path):
    down = {"unseat_policy_valid": "1x3 stale", "unseat_planners": "1x3 stale", "up": "1x3 0x67"}
    stories = {
        "still down": (down, 1),
        "back": (down | {"unseat_planners": "1x3 stale _x62 1x3"}, 0),
        "removed": (down | {"up": "1x3 stale"}, 0),
    }
    check(tmp_path, [case(title, series, "UnseatEvictorAbsent", fires) for title, (series, fires) in stories.items()])


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"q{at}", "expr": re.sub(r"\$__\w+", "5m", each)} for at, each in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.fixture(scope="module")
def families():
    """Each metric's name, type and number of series, in services that have just started."""
    return json.loads(subprocess.run([sys.executable, "-c", FAMILIES], capture_output=True, check=True).stdout)


def test_a_counter_of_rare_things_starts_at_zero_since_a_rate_would_miss_its_first_burst(families):
    text = " ".join([*QUERIES, *(rule["expr"] for rule in ALERTS)])
    rated = set(re.findall(r"(?:rate|increase)\((\w+)_total", text))
    steady_streams = {"unseat_events", "unseat_usage_failures"}
    assert {"unseat_evictions", "unseat_moves"} <= rated
    assert [name for name, _, series in families if name in rated - steady_streams and not series] == []


def test_every_metric_that_they_name_is_exported(families):
    suffixes = {"counter": ["_total"], "histogram": ["_bucket", "_sum", "_count"]}
    exported = {name + suffix for name, kind, _ in families for suffix in suffixes.get(kind, [""])}

    text = " ".join([*QUERIES, *(rule["expr"] for rule in ALERTS), json.dumps(DASHBOARD["templating"])])
    named = set(re.findall(r"\b(?:unseat|descheduler)_\w+", text))

    assert "unseat_policy_valid" in named
    assert named - exported == set()

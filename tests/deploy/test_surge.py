"""The chart with surge."""

import pytest

from tests.deploy.chart import GIVING_BACK, ROOT, Refused, Rendered, permissions, render
from unseat.policy.load import parse_document

ON = {"surge": {"enabled": True}}
ON_EVICTION = {"surge": {"enabled": True, "onEviction": True}}
LIVE = {"dryRun": False}
READ = {(None, kind, None, verb) for kind in ("deployments.apps", "resourcequotas") for verb in ("list", "watch")}


def in_policy(surge):
    return {"deschedulerPolicy": {"unseat": {"surge": surge}}}


def setting_of(chart):
    return parse_document(chart.policy_text(), "the chart's policy", warn=pytest.fail).unseat.surge


@pytest.mark.parametrize(("values", "setting"), [(ON, True), (in_policy(True), True), (ON | in_policy(False), False)])
def test_each_account_gets_only_what_surge_needs(values, setting):
    plain, chart = render(LIVE).grants(), render(LIVE | values)

    assert setting_of(chart) is setting
    assert (None, "pods", None, "patch") not in plain["evictor"] and not READ & plain["watcher"]
    assert chart.grants() == {
        "watcher": plain["watcher"] | READ,
        "evictor": plain["evictor"] | GIVING_BACK,
        "lift-holds": GIVING_BACK,
    }
    assert chart.one("Job", "lift-holds")["metadata"]["annotations"]["helm.sh/hook"] == "post-delete"


def test_a_dry_run_plans_surges_and_may_patch_nothing():
    chart = render(ON)
    assert setting_of(chart) is True
    assert chart.grants() == {"watcher": render().grants()["watcher"] | READ}


def test_it_is_off_by_default_and_with_values_that_are_reused_from_a_version_without_it():
    single = {"mode": "single"} | LIVE
    assert setting_of(render(single)) is False
    assert render(single | {"surge": None}).objects == render(single).objects


def test_the_roles_without_helm_are_the_same():
    roles = Rendered((ROOT / "deploy/rbac.yaml").read_text())
    assert permissions(roles.one("ClusterRole", "surge")) == GIVING_BACK
    assert permissions(roles.one("ClusterRole", "surge-watcher")) == READ


@pytest.mark.parametrize(("timeout", "seconds"), [(None, 600), ("1h30m", 5400), ("90s", 90)])
def test_the_alert_on_a_released_pod_follows_the_move_timeout(timeout, seconds):
    settings = {"deschedulerPolicy": {"unseat": {"moveTimeout": timeout}}} if timeout else {}
    [group] = render(settings | {"prometheusRule": {"enabled": True}}).one("PrometheusRule", "alerts")["spec"]["groups"]
    [rule] = [each for each in group["rules"] if each["alert"] == "UnseatPodStaysReleased"]
    assert rule["expr"].endswith(f" > {seconds}")


@pytest.mark.parametrize("surge", [True, {"enabled": "false"}, {"enable": True}])
def test_a_mistyped_switch_is_refused(surge):
    with pytest.raises(Refused, match="surge"):
        render({"surge": surge})


def webhooks_of(chart):
    (configuration,) = (each for each in chart.objects if each["kind"] == "MutatingWebhookConfiguration")
    return {each["clientConfig"]["service"]["path"]: each for each in configuration["webhooks"]}


@pytest.mark.parametrize("values", [ON_EVICTION, ON | {"deschedulerPolicy": {"unseat": {"surgeOnEviction": True}}}])
def test_the_webhook_for_evictions_fails_open_and_needs_nothing_of_steering(values):
    chart = render(LIVE | values)
    settings = parse_document(chart.policy_text(), "the chart's policy", warn=pytest.fail).unseat
    ((path, webhook),) = webhooks_of(chart).items()

    assert (path, settings.surge_on_eviction, settings.steering) == ("/evict", True, False)
    assert (webhook["failurePolicy"], webhook["sideEffects"], webhook["timeoutSeconds"]) == (
        "Ignore",
        "NoneOnDryRun",
        2,
    )
    assert webhook["rules"][0]["resources"] == ["pods/eviction"] and "namespaceSelector" not in webhook
    assert chart.grants()["evictor"] == render(LIVE | ON).grants()["evictor"]
    assert chart.one("Deployment", "certificate")
    opened = (
        port["port"] for rule in chart.one("NetworkPolicy", "evictor")["spec"]["ingress"] for port in rule["ports"]
    )
    assert 10250 in opened


def test_both_webhooks_share_a_configuration_and_a_dry_run_has_neither():
    both = ON_EVICTION | {"steering": {"enabled": True}}
    assert list(webhooks_of(render(LIVE | both))) == ["/steer", "/evict"]
    assert "MutatingWebhookConfiguration" not in {each["kind"] for each in render(both).objects}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"surge": {"onEviction": True}}, "needs surge"),
        (ON_EVICTION | in_policy(False), "needs surge"),
        (ON_EVICTION | {"deschedulerPolicy": {"unseat": {"surgeOnEviction": False}}}, "contradicts"),
        (ON_EVICTION | {"steering": {"port": 8080}}, "cannot be 8080"),
    ],
)
def test_a_webhook_for_evictions_that_could_not_work_is_refused(values, cause):
    with pytest.raises(Refused, match=cause):
        render(values)

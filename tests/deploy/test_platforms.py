"""The chart on OpenShift and AKS, and with the values that upstream's chart has for pods and budgets."""

import pytest

from tests.deploy.chart import HOLDS, Refused, render

EVERY_POD = HOLDS | {"steering": {"enabled": True}}
OPENSHIFT = ["security.openshift.io/v1"]
IDS = {"runAsUser", "runAsGroup", "fsGroup"}


def fixed_ids(pod):
    contexts = [pod["securityContext"], *(each["securityContext"] for each in pod["containers"])]
    return {key: value for context in contexts for key, value in context.items() if key in IDS}


@pytest.mark.parametrize(
    ("values", "apis", "ids"),
    [
        ({}, OPENSHIFT, {}),
        ({"securityContext": {"runAsUser": 1000}}, OPENSHIFT, {}),
        ({"openShift": None}, OPENSHIFT, {}),
        ({"openShift": True}, [], {}),
        ({"podSecurityContext": {"runAsUser": 1000680001}}, OPENSHIFT, {"runAsUser": 1000680001}),
        ({"openShift": False}, OPENSHIFT, dict.fromkeys(IDS, 1000)),
        ({"namespaceOverride": "kube-system"}, OPENSHIFT, dict.fromkeys(IDS, 1000)),
        ({}, [], dict.fromkeys(IDS, 1000)),
    ],
)
def test_openshift_is_left_to_assign_every_pods_ids(values, apis, ids):
    pods = render(EVERY_POD | values, apis=apis).pods()
    assert set(pods) == {"watcher", "planner", "evictor", "nats", "certificate", "lift-holds"}
    assert all(fixed_ids(pod) == ids and pod["securityContext"]["runAsNonRoot"] for pod in pods.values())


def test_aks_is_told_to_leave_the_webhook_alone():
    [webhook] = render(EVERY_POD).all("MutatingWebhookConfiguration")
    assert webhook["metadata"]["annotations"] == {"admissions.enforcer/disabled": "true"}


def test_upstreams_values_reach_every_pod_and_workload():
    for_pods = {"schedulerName": "packer", "runtimeClassName": "gvisor", "hostUsers": False}
    chart, plain = render(EVERY_POD | for_pods | {"revisionHistoryLimit": 0}), render(EVERY_POD)

    assert all(for_pods.items() <= pod.items() for pod in chart.pods().values())
    assert [each["spec"]["revisionHistoryLimit"] for each in chart.all("Deployment", "StatefulSet")] == [0] * 5
    assert not any(key in str(plain.objects) for key in (*for_pods, "revisionHistoryLimit", "PodDisruptionBudget"))


@pytest.mark.parametrize(
    ("values", "budget", "services", "spec"),
    [
        ({}, {}, ["watcher"], {"minAvailable": 1}),
        ({"dryRun": False}, {"minAvailable": "50%"}, ["watcher", "evictor"], {"minAvailable": "50%"}),
        ({"planner": {"replicas": 2}}, {"maxUnavailable": 0}, ["watcher", "planner"], {"maxUnavailable": 0}),
        (
            {"dryRun": False, "mode": "single"},
            {"unhealthyPodEvictionPolicy": "AlwaysAllow"},
            ["run"],
            {"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
        ),
    ],
)
def test_each_service_with_replicas_gets_its_own_budget(values, budget, services, spec):
    chart = render(values | {"replicas": 2, "podDisruptionBudget": budget | {"enabled": True}})
    selectors = [chart.one("Deployment", service)["spec"]["selector"] for service in services]
    assert [each["spec"] for each in chart.all("PodDisruptionBudget")] == [spec | {"selector": s} for s in selectors]


def test_a_quoted_false_is_refused():
    with pytest.raises(Refused, match="hostUsers"):
        render({"hostUsers": "false"})

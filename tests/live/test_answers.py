"""`explain`, `status` and `pause` as a user runs them, against the real API server."""

import json

from tests.deploy.chart import CHART, Rendered, helm
from tests.live.shell import unseat
from tests.support.build import TAINTS, policy_file
from unseat_lab.processes import wait_for


def install(site, policy):
    """The chart's ConfigMap and its evictor's Deployment, with no pods. Returns the ConfigMap's path."""
    values = {"cluster": site.name, "dryRun": False, "replicas": 0, "deschedulerPolicy": policy}
    chart = Rendered(helm("template", "unseat", CHART, f"--namespace={site.name}", values=values))
    site.create(chart.one("ConfigMap", "policy"), chart.one("Deployment", "evictor"))
    return f"/api/v1/namespaces/{site.name}/configmaps/unseat-policy"


def test_a_drain_that_is_paused_for_a_while_and_then_cannot_finish(site, nats):
    site.nodes("a1")
    [web], [cache] = site.deploy("web", 1), site.deploy("cache", 1, volumes=[{"name": "tmp", "emptyDir": {}}])
    site.nodes("a2")
    config_map = install(site, policy_file({TAINTS: {}}))
    kube, bus = (f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}"), f"--nats-url={nats.url}"
    fleet = site.start({TAINTS: {}}, nats, wait=False, services=())
    fleet.start("run", f"--leader-elect-resource-namespace={site.name}")
    fleet.wait_until_ready()

    def status():
        return unseat("status", kube[1], bus).out

    def explain(what, *flags):
        return unseat("explain", what, *kube, *flags).out

    pause = json.loads(unseat("pause", *kube, "--for=1h", "--reason=an incident", "-o", "json").out)["pause"]
    user = site.client.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"]
    assert (pause["by"], pause["reason"], pause["since"] < pause["until"]) == (user["username"], "an incident", True)
    site.client.change_node("a1", unschedulable=True)
    seen = wait_for("the pods in the status", lambda: "SPARED" in (out := status()) and "WAITING" in out and out)
    assert f"Paused by {user['username']} at " in seen
    assert [f"{site.name}/Deployment/cache", "1", "local-storage", "a1"] in map(str.split, seen.splitlines())
    answer = explain("node/a1")
    assert f"The drain is held up by {site.name}/{cache}." in answer
    assert f"from ConfigMap {site.name}/unseat-policy" in answer and ": an incident" in answer
    assert "This is a forecast" in answer
    assert answer.startswith("Evictions are paused")
    assert site.evicted() == []

    assert "Before this, they were paused by" in unseat("pause", *kube, "--for=1s").out
    site.wait_for_placement("web", a2=1)
    wait_for(
        "the Event",
        lambda: f"{site.name}/{web} (Deployment/web, on a1)\n  unseat evicted it at" in explain("deploy/web"),
    )
    assert "unseat evicted it at" in explain(web, f"--policy-config-file={fleet.policy_file}")
    remedy = "adding PodsWithLocalStorage to podProtections.defaultDisabled"
    assert (remedy in explain("node/a1", bus), remedy in unseat("explain", "node/a1", kube[1], bus).out) == (
        True,
        False,
    )

    invalid = json.dumps(policy_file({TAINTS: {"noSuchArgument": 1}}))
    fleet.policy_file.write_text(invalid)
    site.client.call("PATCH", config_map, {"data": {"policy.yaml": invalid}})
    wait_for("the rejection", lambda: "An edit of the policy is rejected" in (out := status()) and "noSuchArg" in out)
    assert "The installed policy is invalid" in unseat("status", *kube).out
    assert "noSuchArgument" in unseat("explain", "node/a1", *kube, code=2).err
    fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {}})))
    wait_for("its end", lambda: "rejected" not in status())
    site.client.call("DELETE", config_map)
    without_a_chart = unseat("explain", "node/a1", *kube)
    assert "default policy" in without_a_chart.err and "No chart is installed" in without_a_chart.out
    assert f"{site.name}/{web} (Deployment/web, on a1)\n  unseat evicted it at" in without_a_chart.out
    from_the_history = explain("node/a1", bus)
    assert f"{site.name}/{cache}" in from_the_history and "To have remedies tried" in from_the_history

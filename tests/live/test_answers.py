"""`explain`, `status` and `pause` as a user runs them, against the real API server."""

import json
import subprocess

from tests.deploy.chart import CHART, Rendered, helm
from tests.live.shell import unseat
from tests.support.build import TAINTS, policy_file
from tests.support.tools import tool
from unseat_lab.manifests import manifest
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
    assert [f"{site.name}/Deployment/cache", "1", "local-storage", "never", "a1"] in map(str.split, seen.splitlines())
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


def developer(site, name, rules):
    """A kubeconfig whose account has a Role in the site's namespace, and whose context names no namespace."""
    rbac, subjects = "rbac.authorization.k8s.io/v1", [{"kind": "ServiceAccount", "name": name, "namespace": site.name}]
    site.create(
        manifest("v1", "ServiceAccount", name),
        manifest(rbac, "Role", name, rules=[{"apiGroups": [g], "resources": r, "verbs": ["list"]} for g, r in rules]),
        manifest(rbac, "RoleBinding", name, subjects=subjects, roleRef={"kind": "Role", "name": name}),
    )
    granted = site.client.call("POST", f"/api/v1/namespaces/{site.name}/serviceaccounts/{name}/token", {})
    return site.plane.write_kubeconfig(f"{site.name}-{name}", {"token": granted["status"]["token"]})


def test_a_developer_asks_about_a_replacement(site, nats):
    viewer = developer(site, "viewer", [("", ["events", "pods"]), ("apps", ["replicasets"])])
    reader = developer(site, "reader", [("events.k8s.io", ["events"])])
    site.nodes("a1")
    [old] = site.deploy("web", 1)
    site.nodes("a2")
    site.start({TAINTS: {}}, nats, services=("run",))
    site.client.change_node("a1", unschedulable=True)
    site.wait_for_placement("web", a2=1)
    [new] = (pod["metadata"]["name"] for pod in site.kubelet.ready("web"))
    origin = f"replaces {site.name}/{old}, which unseat evicted from a1 at "

    def explain(what, *flags, **options):
        return unseat("explain", what, "-n", site.name, *flags, **options)

    bus = f"--nats-url={nats.url}", f"--cluster={site.name}"
    recorded = wait_for("the outcome", lambda: f"It {origin}" in (out := explain(new, *bus).out) and out)
    assert "The objection arose when Node a1 was cordoned" in recorded
    admin = f"--kubeconfig={site.plane.kubeconfig}"
    wait_for("the Events", lambda: "unseat evicted it at" in explain("deploy/web", admin).out)
    assert f"It probably {origin}" in explain(new, admin).out

    for flags in ([], [f"--policy-config-file={site.fleet.policy_file}"]):
        answer = explain(new, f"--kubeconfig={viewer}", *flags)
        assert f"It probably {origin}" in answer.out and "only what the recent Events" in answer.out
        assert "No strategy objects" not in answer.out and answer.err == ""
    assert "unseat evicted it at" in explain(old, f"--kubeconfig={reader}").out
    assert "name it with -n" in unseat("explain", new, f"--kubeconfig={viewer}", code=1).err
    config = json.loads(viewer.read_text())
    config["contexts"][0]["context"]["namespace"] = site.name
    viewer.write_text(json.dumps(config))
    pods = json.loads(unseat("explain", "deploy/web", f"--kubeconfig={viewer}", "-o=json").out)["pods"]
    assert {each["state"]: each["replaces"] for each in pods} == {"evicted": None, "unjudged": f"{site.name}/{old}"}


def test_what_kubectl_dumps_is_planned_like_the_cluster(site, tmp_path):
    site.nodes("a1")
    pods = site.deploy("web", 2)
    site.nodes("a2")
    site.client.change_node("a1", unschedulable=True)
    (tmp_path / "policy").write_text(json.dumps(policy_file({TAINTS: {}})))
    kube = f"--kubeconfig={site.plane.kubeconfig}"

    def plan(source):
        return json.loads(unseat("plan", f"--policy-config-file={tmp_path / 'policy'}", source, "-o=json").out)

    def verdicts(source):
        return {each["pod"]: (each["verdict"], each["target"]) for each in plan(source)["decisions"]}

    live = verdicts(kube)
    assert sorted(live) == [f"{site.name}/{pod}" for pod in pods]
    for form in ("json", "yaml"):
        dump = [tool("kubectl"), kube, "cluster-info", "dump", f"--namespaces={site.name},default", f"-o={form}"]
        file, folder = tmp_path / f"dump.{form}", tmp_path / form
        file.write_bytes(subprocess.check_output(dump))
        subprocess.run([*dump, f"--output-directory={folder}"], check=True)
        assert b"==== END logs" in file.read_bytes()
        assert verdicts(f"--snapshot={file}") == verdicts(f"--snapshot={folder}") == live

import json

from tests.live.shell import unseat
from tests.support.build import TAINTS, policy_file
from unseat_lab.manifests import manifest


def test_simulate_reads_the_current_context_and_changes_nothing(site, tmp_path):
    site.nodes("a1")
    pods = site.deploy("web", 2)
    site.nodes("a2")
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps(policy_file({TAINTS: {}})))

    flags = [f"--policy-config-file={policy}", f"--kubeconfig={site.plane.kubeconfig}", "--cordon=a1", "-o=json"]
    moves = json.loads(unseat("simulate", *flags).out)["moves"]

    assert sorted((move["pod"], move["to"]) for move in moves) == [(f"{site.name}/{pod}", "a2") for pod in pods]
    assert sorted(pod["metadata"]["name"] for pod in site.kubelet.ready("web")) == pods


def test_advise_reads_the_current_context_and_builds_on_the_installed_policy(site):
    site.nodes("a1")
    pods = site.deploy("web", 1)
    site.nodes("a2")
    command = "advise", f"--kubeconfig={site.plane.kubeconfig}", "-o=json"
    advice = json.loads(unseat(*command).out)
    assert (advice["basedOn"], advice["cost"]["after"]) == (None, advice["cost"]["before"] / 2)
    assert [(each["workload"], each["unseatAvoids"]) for each in advice["risks"]["outages"]] == [
        ("Deployment/web", True)
    ]

    labels, policy = {"app.kubernetes.io/component": "policy"}, policy_file({TAINTS: {}})
    site.create(manifest("v1", "ConfigMap", "policy", {"labels": labels}, data={"policy.yaml": json.dumps(policy)}))
    try:
        advice = json.loads(unseat(*command).out)
    finally:
        site.client.call("DELETE", f"/api/v1/namespaces/{site.name}/configmaps/policy")
    assert advice["basedOn"] == f"ConfigMap {site.name}/policy"
    assert advice["policy"]["profiles"][0]["plugins"]["deschedule"]["enabled"] == [TAINTS]
    assert [pod["metadata"]["name"] for pod in site.kubelet.ready("web")] == pods

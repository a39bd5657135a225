import json

from tests.live.shell import unseat
from tests.support.build import TAINTS, policy_file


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

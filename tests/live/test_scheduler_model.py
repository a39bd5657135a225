import os

from tests.live.differential import Trial
from tests.support import build
from unseat_lab.manifests import manifest, pod_spec
from unseat_lab.processes import wait_for

EVERY_FILTER = (
    "are cordoned",
    "have the taint",
    "node selector or affinity",
    "lack cpu",
    "lack memory",
    "lack example.com/gpu",
    "no pod slot",
    "host port",
    "volume's zone",
    "cannot attach",
    "would break its spread",
    "lack the label",
    "its pod affinity",
    "pod anti-affinity",
)


def test_the_model_agrees_with_the_real_scheduler(site):
    sandbox = manifest(
        "node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead={"podFixed": {"cpu": "300m"}}
    )
    site.client.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", sandbox)

    tally = Trial(site, seed=1).run(int(os.environ.get("PLACEMENTS", 180)))

    print(
        f"{tally.placements} placements, {tally.placed} placed, {tally.contested} with a choice of nodes: "
        f"{tally.top_choice} on a top-scoring node, {tally.same_scores} with the same differences between all scores"
    )
    print(*(f"{times:4} x nodes that {refusal}" for refusal, times in tally.refusals.most_common()), sep="\n")
    assert tally.wrongly_feasible == []
    assert tally.wrongly_refused == []
    assert tally.contested > tally.placements / 3
    assert tally.top_choice >= 0.95 * tally.contested
    assert tally.same_scores >= 0.95 * tally.contested
    assert [each for each in EVERY_FILTER if not any(each in refusal for refusal in tally.refusals)] == []


def test_managed_fields_tell_who_chose_a_pods_node(site):
    site.nodes("a1")
    site.create(
        manifest("v1", "Pod", "named", spec=pod_spec(nodeName="a1")), manifest("v1", "Pod", "free", spec=pod_spec())
    )

    def placed():
        pods = [
            build.decoded(item | {"kind": "Pod"}) for item in site.client.items(f"/api/v1/namespaces/{site.name}/pods")
        ]
        return all(pod.node for pod in pods) and pods

    assert {pod.name: pod.prebound for pod in wait_for("both to have a node", placed)} == {"named": True, "free": False}

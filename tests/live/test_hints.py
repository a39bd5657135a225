"""Scale-in hints under the real ReplicaSet controller."""

from tests.live.test_admission_policy import evictor, path_of  # noqa: F401
from tests.live.test_surge import lift_holds, stop
from tests.support import build
from tests.support.build import CONSOLIDATE, sized, spread
from unseat.base.wellknown import DELETION_COST, HINT
from unseat_evictor.adapters import hints
from unseat_evictor.state.effects import WriteHint
from unseat_lab import manifests
from unseat_lab.processes import wait_for


def notes(pod):
    return pod["metadata"].get("annotations", {})


def test_a_scale_in_takes_the_hinted_pods_and_keeps_the_spread(site):
    def hinted(app):
        return {pod["metadata"]["name"] for pod in site.kubelet.ready(app) if HINT in notes(pod)}

    def all_written():
        metrics = fleet.get("run", "/metrics")[1]
        return "waiting_hints 0.0" in metrics and f"hinted_pods {len(hinted('web') | hinted('api'))}.0" in metrics

    site.nodes("a1", "a2", "b1", "b2", "c1", "c2")
    names = site.deploy("web", 9, topologySpreadConstraints=[spread("web")], **sized(500))
    site.deploy("api", 6, topologySpreadConstraints=[spread("api")], **sized(100))
    fleet = site.start({CONSOLIDATE: {}}, settings={"scaleInHints": True, "balanceSettle": "1h"})
    wait_for("the hints", lambda: len(hinted("web")) >= 6 and len(hinted("api")) >= 3)
    wait_for("the last write", all_written)
    site.catch_up()
    pods = sorted(site.kubelet.ready("web"), key=lambda pod: int(notes(pod).get(DELETION_COST, 0)))
    assert len(pods) == len(names)

    site.client.call("PATCH", f"/apis/apps/v1/namespaces/{site.name}/deployments/web", {"spec": {"replicas": 3}})
    wait_for("the scale-in", lambda: len(site.kubelet.ready("web")) == 3)
    left = site.kubelet.ready("web")
    assert {pod["metadata"]["name"] for pod in left} == {pod["metadata"]["name"] for pod in pods[6:]}
    assert sorted(pod["spec"]["nodeName"][0] for pod in left) == ["a", "b", "c"]
    wait_for("the count", lambda: "unseat_scaled_in_pods_total 0.0" not in fleet.get("run", "/metrics")[1])

    stop(site)
    site.catch_up()
    assert {f"{site.name}/{name}" for name in hinted("api")} <= set(lift_holds(site)["hintsRemoved"])
    site.catch_up()
    assert not any(notes(pod).keys() & {HINT, DELETION_COST} for pod in site.kubelet.ready("api"))
    assert site.evicted() == []


def test_the_admission_policy_lets_hints_pass_and_a_cost_of_somebody_else_stays(site, evictor):  # noqa: F811
    [pod] = site.create(manifests.manifest("v1", "Pod", "web", spec=manifests.pod_spec()))

    def write(cost):
        assert evictor.run(hints.write_hint, WriteHint(build.decoded(pod), cost), "lab").error == ""
        return notes(site.client.call("GET", path_of(pod)))

    assert write(-5) == {DELETION_COST: "-5", HINT: "lab:-5"}
    assert evictor.run(hints.remove_all_hints, "other") == []
    assert write(0) == {}
    write(-5)
    site.client.call("PATCH", path_of(pod), {"metadata": {"annotations": {DELETION_COST: "0"}}})
    assert write(-9)[DELETION_COST] == "0"
    assert evictor.run(hints.remove_all_hints, "lab") == [f"{site.name}/web"]
    assert write(-9) == {DELETION_COST: "0"}

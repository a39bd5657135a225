"""Scale-in hints under the real ReplicaSet controller."""

from tests.live.test_surge import lift_holds, stop
from tests.support.build import CONSOLIDATE, sized, spread
from unseat.base.wellknown import DELETION_COST, HINT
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

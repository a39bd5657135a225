"""Which pod replaced which, from the Events that the evictor builds."""

from msgspec.structs import replace

from tests.cli.test_explain import EVICT
from unseat.cluster.state import Cluster
from unseat.model import OwnerRef, Pod
from unseat_cli.commands.explain.events import _on_pods, with_evictions
from unseat_cli.commands.explain.stories import Story
from unseat_cli.readers.subjects import parse_subject
from unseat_evictor.adapters.events import events_for


def origins(evictions, pods, kind="ReplicaSet"):
    """The first sentence on each pod that replaces another. `pods` has each one's time of creation."""
    owner = OwnerRef(kind, "web", "owner")
    cluster = Cluster(Pod(name, name, "shop", owner=owner, created=created) for name, created in pods.items())
    events = sorted(_on_pods([event for each in evictions for event in events_for(each)]))
    stories = [Story(pod.path, pod.uid, "", "") for pod in cluster.pods.values()]
    told = with_evictions(stories, events, cluster, parse_subject(["nothing"], None))
    return {each.uid: each.sentences[0].partition(",")[0] for each in told if each.replaces}


def test_each_eviction_is_matched_to_the_nearest_new_sibling():
    evictions = [replace(EVICT, pod=f"shop/web-{c * 5}", uid=c, time=time) for c, time in (("a", 60.4), ("b", 70.4))]
    pods = {"web-older": 30, "web-first": 60, "web-after": 70, "web-later": 500, "api-other": 60}
    assert origins(evictions, pods) == {
        "web-first": "It probably replaces shop/web-aaaaa",
        "web-after": "It probably replaces shop/web-bbbbb",
    }


def test_a_surges_event_names_its_replacement():
    eviction = replace(EVICT, pod="shop/web-aaaaa", replacement="web-surge")
    assert origins([eviction], {"web-surge": 30, "web-after": 60}) == {"web-surge": "It replaces shop/web-aaaaa"}


def test_a_statefulsets_pod_keeps_its_name():
    found = origins([EVICT], {"web-1": 400, "web-2": 60}, "StatefulSet")
    assert found == {"web-1": "It probably replaces an earlier pod of this name"}


def test_the_node_does_not_depend_on_the_wording_of_the_note():
    (event,) = _on_pods([each | {"note": "Gone"} for each in events_for(replace(EVICT, node="n7"))])
    assert event.node == "n7"

"""ConsolidateNodes lowers the bill: it keeps the nodes that must stay and the cheapest, and empties the rest."""

import pytest

from tests.support import build
from tests.support.build import CONSOLIDATE, HOLDS, LOW, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import DO_NOT_DISRUPT, HOSTNAME, PRICE, ZONE
from unseat.model import NodePrice
from unseat_planner.strategies.node_choice import NodeRanking

SPOT = {"karpenter.sh/capacity-type": "spot"}
steered_only = pytest.mark.one_mode  # the scheduler knows no prices, so only steering can pick among nodes by them


def consolidating(settings=None, **args):
    return policy({CONSOLIDATE: args}, PACKING | HOLDS | (settings or {}))


def steering(settings=None, **args):
    return policy({CONSOLIDATE: args}, {"steering": True} | (settings or {}))


def priced(**prices):
    """Nodes of 4 cores, under a scheduler that packs."""
    world = World()
    world.scoring = "MostAllocated"
    for name, price in prices.items():
        world.node(name, labels={PRICE: str(price)})
    return world


def occupied(world):
    return {pod.node for pod in world.cluster.pods.values() if pod.owner_kind != "DaemonSet" and pod.active}


def reasons(world, chosen):
    return {name: (each.verdict, each.reason) for name, each in world.plan(chosen).items()}


def test_the_dearer_node_goes_however_full_it_is():
    world = priced(a1=1, a2=3)
    world.deploy("small", "a1", **sized(400))
    world.deploy("web", "a2", **sized(1800))
    world.deploy("api", "a2", **sized(1700))
    assert Simulation(world, consolidating()).run() == ["web-0", "api-0"]
    assert occupied(world) == {"a1"}


def test_of_equally_dear_nodes_the_one_with_fewer_pods_goes():
    world = priced(a1=1, a2=1.01)
    world.deploy("big", "a1", **sized(2000))
    world.deploy("web", "a2 a2 a2", **sized(100))
    assert Simulation(world, consolidating()).run() == ["big-0"]


def targets(world, chosen):
    return {name: each.target for name, each in world.plan(chosen).items()}


@steered_only
def test_a_pod_goes_where_its_workload_has_the_fewest_replicas():
    world = priced(a1=1, a2=1.1, a3=3)
    world.deploy("other", "a1 a2", **sized(2500))
    world.deploy("web", "a1 a1 a2 a3", **sized(200))
    assert targets(world, steering()) == {"web-3": "a2"}


@steered_only
def test_a_pod_joins_its_replicas_rather_than_go_to_the_node_that_would_be_emptied_next():
    world = priced(a1=1, a2=1, a3=1, a4=2, a5=3)
    world.deploy("other", "a1 a2 a3 a4", **sized(3200))
    world.deploy("web", "a1 a2 a3 a5", **sized(200))
    assert targets(world, steering())["web-3"] in ("a1", "a2", "a3")


def test_a_full_cluster_has_nothing_to_report():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1 a2", **sized(2500))
    assert world.plan(consolidating()) == {}


def test_a_node_that_must_stay_is_filled_although_it_is_dear_and_says_why_it_stays():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1", **sized(500))
    (pinned,) = world.deploy("db", "a2", **sized(500))
    world.change(pinned, annotations={DO_NOT_DISRUPT: "true"})
    assert reasons(world, consolidating()) == {"web-0": ("evict", "underused"), "db-0": ("spare", "opted-out")}
    assert Simulation(world, consolidating()).run() == ["web-0"]


@steered_only
def test_pods_go_to_a_node_that_stays_for_good_rather_than_to_the_next_that_would_go():
    world = priced(a1=1, a2=1, a3=1)
    world.deploy("bare", "a1", kind=None, **sized(500))
    world.deploy("api", "a2 a2", **sized(1700))
    world.deploy("web", "a3", **sized(500))
    assert world.plan(steering())["web-0"].target == "a1"


def test_a_node_whose_budget_allows_nothing_does_not_keep_another_from_going():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1", **sized(500))
    world.deploy("db", "a2", **sized(500))
    world.budget("db", 0)
    world.schedule()
    assert Simulation(world, consolidating()).run() == ["web-0"]


def test_when_the_dearest_nodes_pods_fit_nowhere_the_next_goes():
    world = priced(a1=1, a2=3)
    world.change(world.cluster.nodes["a2"], labels=world.cluster.nodes["a2"].labels | {"disk": "ssd"})
    world.deploy("web", "a1", **sized(500))
    world.deploy("db", "a2", nodeSelector={"disk": "ssd"}, **sized(500))
    assert reasons(world, consolidating())["db-0"] == ("spare", "no-room")
    assert Simulation(world, consolidating()).run() == ["web-0"]


def test_a_node_that_is_begun_is_finished_on_a_dearer_one_that_cannot_go():
    world = priced(a1=1, a2=3, a3=1)
    world.change(world.cluster.nodes["a2"], labels=world.cluster.nodes["a2"].labels | {"disk": "ssd"})
    world.deploy("web", "a1 a1 a1 a3", **sized(500))
    world.deploy("db", "a2", nodeSelector={"disk": "ssd"}, **sized(500))
    world.deploy("bare", "a3", kind=None, **sized(3400))
    Simulation(world, consolidating()).run(120)
    assert occupied(world) == {"a2", "a3"}


@steered_only
def test_a_node_counts_for_the_minimum_of_each_pool_that_it_is_in():
    world = priced(a1=2, a2=2, b1=1, b2=1)
    for name in world.cluster.nodes:
        world.deploy(f"on-{name}", name, **sized(500))
    pools = [{"nodeSelector": HOSTNAME, "minNodes": 2}, {"nodeSelector": f"{ZONE}=a", "minNodes": 2}]
    Simulation(world, steering({"pools": pools})).run()
    assert occupied(world) == {"a1", "a2"}


@steered_only
def test_the_price_is_weighed_against_what_the_pods_need():
    world = World()
    for name, memory in (("a1", 16), ("a2", 128)):
        node = world.node(name)
        world.change(node, allocatable=node.allocatable | {"memory": memory * 2**30})
    world.deploy("web", "a1", **build.requesting(cpu="1", memory="1Gi"))
    world.deploy("api", "a2", **build.requesting(cpu="1", memory="1Gi"))
    assert reasons(world, steering()) == {"api-0": ("evict", "underused")}
    world.deploy("cache", "a2", **build.requesting(cpu="100m", memory="60Gi"))
    assert reasons(world, steering()) == {"web-0": ("evict", "underused")}


@steered_only
@pytest.mark.parametrize(("millicores", "staying"), [(500, 1), (2500, 2), (5000, 0)])
def test_a_large_node_that_is_cheap_for_its_size_goes_if_small_ones_hold_its_pods_for_less(millicores, staying):
    world = priced(a1=1, a2=1)
    world.node("b1", cpu=32, labels={PRICE: "3"})
    world.deploy("web", "a1", **sized(1000))
    world.deploy("api", "a2", **sized(1000))
    world.deploy("big", "b1", cpu=f"{millicores}m")
    Simulation(world, steering()).run()
    assert sorted(name[0] for name in occupied(world)) == (["a"] * staying or ["b"])


def test_a_new_price_changes_which_node_goes():
    world = World("a1", "a2")
    world.scoring = "MostAllocated"
    world.deploy("web", "a1", **sized(500))
    world.deploy("api", "a2", **sized(500))
    world.put(NodePrice("a1", "a1", per_hour=2))
    simulation = Simulation(world, consolidating({"balanceSettle": "30s"}))
    simulation.run(10)
    world.put(NodePrice("a2", "a2", per_hour=5))
    assert simulation.run(90) == ["api-0"]


@steered_only
@pytest.mark.parametrize(("price", "moved"), [(0.4, ["web-0"]), (1, []), (3, [])])
def test_an_empty_node_is_taken_into_use_only_if_that_is_cheaper(price, moved):
    world = priced(a1=1)
    world.node("a2", cpu=4 if price < 3 else 64, labels={PRICE: str(price)})
    world.deploy("web", "a1", **sized(500))
    assert Simulation(world, steering()).run() == moved


@steered_only
@pytest.mark.parametrize(("spot", "on_demand"), [("always", 0), ("replicated", 1), ("never", 3)])
def test_how_many_of_a_workloads_pods_stay_on_demand(spot, on_demand):
    world = priced(a1=1, a2=1, a3=1)
    for name in ("b1", "b2"):
        world.node(name, labels=SPOT | {PRICE: "0.3"})
    world.deploy("batch", "b1 b2", **sized(100))
    world.deploy("web", "a1 a2 a3", **sized(1000))
    Simulation(world, steering(spot=spot)).run(120)
    assert world.per_zone("web").get("a", 0) == on_demand


def test_too_small_a_saving_for_each_eviction_is_not_taken():
    world = priced(a1=1, a2=1.2)
    world.deploy("web", "a1 a1 a2 a2 a2", **sized(200))
    (only,) = [each for each in world.plan(consolidating(minSavingsPerEviction=0.6)).values() if each.node == "a2"]
    assert (only.reason, "0.40 USD an hour" in only.detail) == ("small-saving", True)
    assert Simulation(world, consolidating(minSavingsPerEviction=0.6)).run() == []


def test_excluded_namespaces_keep_their_nodes():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1", **sized(500))
    world.deploy("dns", "a2", namespace="infra", **sized(500))
    assert Simulation(world, consolidating(evictableNamespaces={"exclude": ["infra"]})).run() == ["web-0"]


def with_a_new_pod_on_the_dear_node():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1", **sized(500))
    (new,) = world.deploy("api", "a2", **sized(500))
    world.change(new, created=world.now)
    return world


def test_the_pods_of_a_deploy_are_not_chased():
    world = with_a_new_pod_on_the_dear_node()
    simulation = Simulation(world, consolidating())
    assert simulation.run(880, step=20) == []
    assert simulation.last_word("api-0").reason == "move-cooldown"
    assert simulation.run(60) == ["api-0"]


def test_a_node_that_keeps_getting_new_pods_is_emptied_all_the_same():
    world = with_a_new_pod_on_the_dear_node()
    simulation = Simulation(world, consolidating())
    simulation.run(800, step=20)
    (newer,) = world.deploy("mail", "a2", **sized(100))
    world.change(newer, created=world.now)
    assert simulation.run(160, step=5) == ["api-0", "mail-0"]


def test_a_node_that_was_just_added_is_left_alone():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1 a2", **sized(500))
    world.change(world.cluster.nodes["a2"], created=world.now - 60)
    assert "node a2 is new" in world.plan(consolidating())["web-1"].detail


def just_packed(homes, **web):
    """A cluster whose node a2 has just been emptied, and the simulation that did it."""
    world = priced(a1=1, a2=1)
    world.deploy("web", homes, **web, **sized(500))
    world.deploy("mail", "a2", **sized(500))
    simulation = Simulation(world, steering({"moveCooldown": "30s"}))
    assert simulation.run(20) == ["mail-0"]
    return world, simulation


@steered_only
@pytest.mark.parametrize("millicores", [1500, 500])
def test_a_node_that_had_to_be_added_after_packing_waits_however_empty_it_is(millicores):
    world, simulation = just_packed("a1 a1")
    world.change(world.node("a3", labels={PRICE: "1"}), created=world.now)
    world.deploy("api", "a3", **sized(millicores))
    assert "api-0" not in simulation.run(100)
    assert "api-0" in simulation.run(40)


@steered_only
def test_of_many_nodes_too_many_that_were_added_after_packing_only_the_fullest_waits():
    world, simulation = just_packed("a1 a1 a1", kind=None)
    for name in ("b1", "b2", "b3"):
        world.change(world.node(name, labels={PRICE: "1"}), created=world.now)
    world.deploy("api", "b1 b2 b3 b3", **sized(200))
    assert sorted(simulation.run(100)) == ["api-0", "api-1", "mail-0"]


@steered_only
def test_after_a_node_had_to_be_added_one_that_a_budget_holds_back_waits_too():
    world, simulation = just_packed("a1 a1")
    world.change(world.node("a3", labels={PRICE: "2"}), created=world.now)
    world.deploy("api", "a3", **sized(500))
    world.budget("api", unavailable=0)
    world.budget("web", unavailable=0)
    simulation.run(60)
    assert simulation.last_word("api-0").reason == "move-cooldown"


def test_in_a_cluster_that_was_just_made_only_later_pods_count_as_new():
    world = with_a_new_pod_on_the_dear_node()
    for node in list(world.cluster.nodes.values()):
        world.change(node, created=world.now - 30)
    assert reasons(world, consolidating())["api-0"] == ("evict", "underused")
    simulation = Simulation(world, consolidating({"balanceSettle": "20s"}))
    simulation.run(5)
    (newer,) = world.deploy("mail", "a2", **sized(100))
    world.change(newer, created=world.now)
    assert simulation.run(120) == []


def test_low_and_consolidation_come_to_rest_together():
    world = priced(a1=1, a2=1, a3=2)
    world.deploy("web", "a1 a1 a1 a1 a1 a1 a2 a3", **sized(500))
    both = {CONSOLIDATE: {}, LOW: {"thresholds": {"cpu": 30}, "targetThresholds": {"cpu": 60}}}
    simulation = Simulation(world, policy(both, PACKING | HOLDS | {"moveCooldown": "10s"}))
    made = len(simulation.run(300))
    assert 0 < made == len(simulation.run(1200, step=10))


@steered_only
def test_in_a_large_cluster_the_protected_nodes_are_found_and_filled():
    names = [f"a{index}" for index in range(60)]
    world = priced(**dict.fromkeys(names[:30], 1), **dict.fromkeys(names[30:], 2))
    for index in range(18):
        world.deploy(f"app{index}", names, **sized(80))
    world.deploy("bare", names[30:], kind=None, **sized(80))
    Simulation(world, steering(build.UNPACED | {"evictionsPerSecond": 100, "maxInFlight": 100})).run(60)
    assert occupied(world) == set(names[30:])


@steered_only
def test_pods_that_could_go_anywhere_leave_a_zones_last_room_to_one_that_cannot():
    world = priced(a1=1, b1=1, a2=2, a3=3)
    world.deploy("bare", "a1", kind=None, **sized(2000))
    world.deploy("bare2", "b1", kind=None, **sized(500))
    world.deploy("web", "a2 b1", topologySpreadConstraints=[build.spread("web")], **sized(1500))
    world.deploy("api", "a3", **sized(1000))
    assert Simulation(world, steering()).run() == ["api-0", "web-0"]
    assert occupied(world) == {"a1", "b1"}


@steered_only
def test_a_small_cheap_node_is_not_given_up_for_room_that_a_dear_nodes_pods_may_need():
    world = priced(a1=1, a3=3)
    world.node("a2", cpu=1, labels={PRICE: "0.2"})
    world.deploy("web", "a1 a1", **sized(500))
    world.deploy("mail", "a2", **sized(300))
    world.deploy("api", "a3", **sized(500))
    assert set(world.plan(steering())) == {"api-0"}


@steered_only
def test_a_node_whose_last_pod_has_to_wait_does_not_stop_the_others():
    world = priced(a1=1, a2=3)
    world.deploy("bare", "a1", kind=None, **sized(100))
    world.deploy("api", "a2", **sized(500))
    world.deploy("db", "a2", **sized(100))
    simulation = Simulation(world, steering({"moveTimeout": "30s", "evictionsPerSecond": 0.2, "burst": 1}))
    assert simulation.run(2) == ["api-0"]
    world.budget("db", 0)
    simulation.run(40)
    world.node("a3", labels={PRICE: "2"})
    world.deploy("web", "a3", **sized(100))
    world.change(world.cluster.nodes["a3"], created=0)
    assert simulation.run(40) == ["api-0", "web-0"]


def test_a_lasting_reason_is_named_before_a_wait():
    world = priced(a1=1, a2=3)
    world.deploy("web", "a1", **sized(100))
    world.deploy("api", "a2", **sized(500))
    world.deploy("api-v2", "a2", workload="api", **sized(500))
    world.deploy("bare", "a2", kind=None, **sized(10))
    assert reasons(world, consolidating())["bare-0"] == ("spare", "bare-pod")


@steered_only
def test_a_gap_stays_for_a_pod_that_only_one_node_would_take():
    world = priced(a1=1, a2=1, a3=2, a4=3)
    world.deploy("bare", "a1", kind=None, **sized(3000))
    world.deploy("bare2", "a2", kind=None, **sized(1000))
    world.deploy("db", "a2 a3", affinity=build.repels("db"), **sized(100))
    world.deploy("api", "a4", **sized(1000))
    assert Simulation(world, steering()).run() == ["api-0", "db-1"]
    assert occupied(world) == {"a1", "a2"}


@steered_only
def test_with_many_nodes_to_go_the_choice_outlasts_moves_but_not_a_change_of_price(monkeypatch):
    world, choose, choices = priced(**{f"a{index}": 1 for index in range(300)}), NodeRanking.choose, []
    for index, name in enumerate(world.cluster.nodes):
        world.deploy(f"app{index}", name, **sized(400))
    monkeypatch.setattr(NodeRanking, "choose", lambda *args: choices.append(choose(*args)) or choices[-1])
    simulation = Simulation(world, steering())
    moved = len(simulation.run(1))
    assert len(choices) < moved

    simulation.paused = True
    simulation.run(30)
    dear = min(choices[-1].staying)
    world.change(node := world.cluster.nodes[dear], labels=node.labels | {PRICE: "9"})
    simulation.run(2)
    assert choices[-1].surplus[0] == dear

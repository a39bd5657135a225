"""When a brake comes on, what it stops, and who is told."""

import pytest

from tests.support.build import TAINTS, policy
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.model import CORDON_TAINT
from unseat_evictor.adapters.warnings import Warnings


def cluster(down=0, pool="web"):
    """Ten nodes, with a pod on a tainted one."""
    world = World()
    for name in ("a1", "a2"):
        world.node(name, labels={"pool": "web"})
    for index in range(8):
        world.node(f"b{index}", ready=index >= down, labels={"pool": pool})
    world.deploy("web", "a1")
    world.taint("a1")
    return world


def cordon(world, *names):
    for name in names:
        world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


@pytest.mark.parametrize(
    ("down", "pool", "brakes", "reason"),
    [
        (2, "web", {}, "taint"),
        (3, "web", {}, "brake-not-ready"),
        (3, "web", {"notReadyNodes": 3}, "taint"),
        (2, "web", {"notReadyNodes": "10%"}, "brake-not-ready"),
        (8, "batch", {}, "taint"),
    ],
)
def test_the_brake_for_the_policys_nodes_that_are_not_ready(down, pool, brakes, reason):
    rules = policy({TAINTS: {}}, {"brakes": brakes}, nodeSelector="pool=web")
    assert cluster(down, pool).plan(rules)["web-0"].reason == reason


def test_a_brake_does_not_stop_the_removal_of_finished_pods_but_a_pause_does():
    world, plugins = cluster(down=3), {TAINTS: {}, "RemoveFailedPods": {}}
    world.change(world.deploy("import", "a2", "Job")[0], phase="Failed", ready=False)
    assert Simulation(world, policy(plugins, {"paused": True})).run() == []
    assert Simulation(world, policy(plugins)).run() == ["import-0"]


@pytest.mark.parametrize(("brakes", "evicted"), [({}, 1), ({"cordonedNodes": 4}, 5)])
def test_the_cordon_brake_stops_only_evictions_for_a_cordon(brakes, evicted):
    world = cluster()
    world.deploy("api", "b0 b1 b2 b3")
    cordon(world, "b0", "b1", "b2", "b3")
    assert len(Simulation(world, policy({TAINTS: {}}, {"brakes": brakes})).run()) == evicted


@pytest.mark.parametrize(
    "left",
    [
        {"kind": "DaemonSet"},
        {"kind": None},
        {"volumes": [{"emptyDir": {}}]},
        {"tolerations": [{"operator": "Exists"}]},
        {"kind": "Operator", "labels": {"denied": "yes"}},
    ],
)
def test_an_upgrade_goes_on_in_waves_whatever_stays_on_the_drained_nodes(left):
    world = cluster()
    world.deploy("api", "b0 b1 b2 b3 b4 b5")
    staying = [world.deploy(f"left{index}", f"b{index}", **left)[0] for index in range(3)]
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {pod.name: DENIED for pod in staying}
    for wave in (("b0", "b1", "b2"), ("b3", "b4", "b5")):
        cordon(world, *wave)
        simulation.run()
        assert not world.per_node("api").keys() & set(wave)


def test_the_number_of_timeouts_is_a_setting():
    world = cluster()
    for app in "abc":
        world.deploy(app, "a1")
    world.start_seconds = 10**6
    simulation = Simulation(world, policy({TAINTS: {}}, {"maxInFlight": 1, "brakes": {"timeouts": 2}}))
    assert (len(simulation.run(2000, step=100)), simulation.core.status().brakes) == (2, ("brake-stalled",))


def test_a_brake_and_a_selector_that_matches_nothing_are_each_logged_once(caplog):
    world, rules = cluster(down=3), policy({TAINTS: {}, "DefaultEvictor": {"nodeFit": True, "nodeSelector": "a=b"}})
    simulation, warnings = Simulation(world, rules), Warnings(rules)
    told = []
    simulation.run(900, step=300, each=lambda: told.extend(warnings.check(simulation.core.status(), world.cluster)))
    selector, brake = caplog.messages
    assert "nodeSelector" in selector
    assert told == [brake]
    assert brake.endswith("3 of 10 nodes are not ready; mend or delete them, or raise unseat.brakes.notReadyNodes")


@pytest.mark.parametrize("steering", [False, True])
def test_pods_beyond_the_look_ahead_say_what_stops_them_for_as_long_as_it_does(steering):
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * 14, cpu="10m")
    world.start_seconds = 1000
    cordon(world, "a1")
    simulation = Simulation(world, policy({TAINTS: {}}, {"steering": steering}))

    def last_words():
        return [simulation.last_word(pod.name) for pod in world.cluster.on_node["a1"] if not pod.terminating]

    simulation.paused = True
    simulation.run(10)
    assert {each.detail for each in last_words()} == {"node a1 is cordoned, but evictions are paused by `unseat pause`"}
    simulation.paused = False
    simulation.run(10)
    reasons = {each.reason for each in last_words()}
    assert "queued" in reasons and "paused" not in reasons
